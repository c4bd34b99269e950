"""What the report shows of one run. Its size does not grow with the number of jobs."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from placement.model.hosts import Host
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.resources import NOTHING, Resources
from simulations.capacity import Advice, advise
from simulations.report import users
from simulations.report.columns import BINS, SHOWN, Columns, Floats, floats, fraction
from simulations.report.timeline import Timeline, timeline
from simulations.results.run import Run
from simulations.results.summary import Summary

_MAX_SAMPLED_HOSTS = 2000
_MAX_POOLS = 6


class WindowHistory(NamedTuple):
    pool: str
    mean: Floats
    """The geometric mean over each bin."""
    heads_placed: Floats


@dataclass(frozen=True, slots=True)
class Digest:
    """Arrays hold one value for each of `BINS` equal parts of `span`."""

    label: str
    summary: Summary
    hosts: int
    span: float
    utilization: dict[str, Floats]
    queue: Floats
    window: WindowHistory
    backfilled: Floats
    lost: Floats
    stranded: dict[str, Floats]
    waits_by_size: list[users.Waits]
    waits_by_user: list[users.Waits]
    usage: list[users.Usage]
    timeline: Timeline
    peak: float
    """When the most jobs waited."""
    advice: dict[str, Advice]
    """By pool, for that moment."""


def digest(label: str, run: Run, summary: Summary) -> Digest:
    columns = Columns(run)
    present = [index for index in range(len(SHOWN)) if columns.supply[index].any()]
    peak = _peak(columns)
    return Digest(
        label=label,
        summary=summary,
        hosts=len(run.hosts),
        span=columns.span,
        utilization={SHOWN[resource]: columns.filled(resource) for resource in present},
        queue=columns.level(columns.queued_at, columns.start),
        window=_window(run, columns),
        backfilled=columns.filled(0, columns.backfilled),
        lost=columns.filled(0, columns.preempted),
        stranded=_stranded(columns, present),
        waits_by_size=users.waits_by_size(columns),
        waits_by_user=users.waits_by_user(columns),
        usage=users.usage(columns, run.settings),
        timeline=timeline(run, columns),
        peak=peak,
        advice=_advice(run, columns, peak),
    )


def _window(run: Run, columns: Columns) -> WindowHistory:
    """Of the pool with the most cycles."""
    [(pool, _)] = Counter(map(attrgetter("pool"), run.cycles)).most_common(1) or [(DEFAULT_POOL, 0)]
    cycles = [cycle for cycle in run.cycles if cycle.pool == pool]
    times = floats(map(attrgetter("time"), cycles)) - run.start
    windows = np.append(
        run.settings.for_pool(pool).window.max, floats(map(attrgetter("next_window"), cycles))
    )
    mean = np.exp(columns.level(np.append(0, times), np.append(times, np.inf), np.log(windows)))
    placed = np.bincount(columns.bin_of(times), floats(c.head_placed for c in cycles), BINS)
    return WindowHistory(pool, mean, placed.astype(np.float64))


def _stranded(columns: Columns, present: list[int]) -> dict[str, Floats]:
    """What is free on hosts that lack the median job's cpus or memory, other than itself."""
    if not len(columns.size):
        return {}
    stride = -(-len(columns.host_size) // _MAX_SAMPLED_HOSTS)
    size = columns.host_size[::stride]
    rows = columns.host % stride == 0
    cells = len(size) * (BINS + 1)
    began, ended = (
        np.searchsorted(columns.edges[:-1], times[rows]) * len(size) + columns.host[rows] // stride
        for times in (columns.start, columns.end)
    )
    free = {}
    for resource in {0, 1, *present}:
        amount = columns.size[rows, resource]
        steps = np.bincount(began, amount, cells) - np.bincount(ended, amount, cells)
        free[resource] = size[:, resource] - steps.reshape(BINS + 1, -1).cumsum(axis=0)[:-1]
    median = np.sort(columns.size, axis=0)[len(columns.size) // 2]
    no_cpus, no_memory = (free[resource] < median[resource] - 1e-6 for resource in (0, 1))
    blocked = (no_memory, no_cpus, no_cpus | no_memory)
    return {
        SHOWN[r]: fraction((free[r] * blocked[r]).sum(axis=1).clip(0), size[:, r].sum())
        for r in present
    }


def _peak(columns: Columns) -> float:
    joined = np.sort(columns.queued_at)
    waiting = np.arange(1, len(joined) + 1) - np.searchsorted(
        np.sort(columns.start), joined, "right"
    )
    return float(joined[np.argmax(waiting)]) if len(joined) else 0.0


def _advice(run: Run, columns: Columns, moment: float) -> dict[str, Advice]:
    used: dict[str, Resources] = {}
    for row in np.flatnonzero((columns.start <= moment) & (moment < columns.end)).tolist():
        job, host = run.stints[row].job, run.stints[row].attempt.host
        used[host] = used.get(host, NOTHING).plus(job.resources)
    hosts: dict[str, list[Host]] = {}
    for known in run.hosts:
        pool = next(iter(known.values(run.settings.pool_attribute)), DEFAULT_POOL)
        hosts.setdefault(pool, []).append(known._replace(used=used.get(known.name, NOTHING)))
    queued = np.flatnonzero((columns.queued_at <= moment) & (moment < columns.start))
    jobs = [run.stints[row].job for row in queued.tolist()]
    stuck = (run.records[job_id] for job_id in run.unplaceable if job_id in run.records)
    jobs += [record.job for record in stuck if record.ended_at is None and not record.awaiting]
    waiting: dict[str, list[Job]] = {pool: [] for pool in hosts}
    for job in jobs:
        waiting.setdefault(job.pool, []).append(job)
    fullest = sorted(waiting, key=lambda pool: -len(waiting[pool]))[:_MAX_POOLS]
    return {pool: advise(hosts.get(pool, ()), waiting[pool]) for pool in fullest}
