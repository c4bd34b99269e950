"""What the report shows of one run. Its size is bounded, however many jobs there are."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from placement.model.jobs import DEFAULT_POOL
from simulations.report import users
from simulations.report.levels import (
    BINS,
    Intervals,
    Level,
    Steps,
    bin_of,
    fraction,
    level_of_steps,
)
from simulations.report.lookup import Lookup, lookup
from simulations.report.timeline import HostsPicture, timeline
from simulations.results.columns import Columns, Floats, amounts, floats
from simulations.results.run import Run
from simulations.results.summary import CHARTED, Summary

_CPUS = CHARTED.index("cpus")
"""Lost work is counted in these."""
_MAX_SAMPLED_HOSTS = 2000


class WindowHistory(NamedTuple):
    pool: str
    size: Level
    """Its mean over a bin is the geometric one."""
    heads_placed: Level


@dataclass(frozen=True, slots=True)
class Digest:
    label: str
    summary: Summary
    hosts: int
    utilization: dict[str, Level]
    """The scarce resource first."""
    queue: Level
    window: WindowHistory
    backfilled: Level
    lost: Level
    stranded: dict[str, Level]
    waits_by_size: list[users.WaitsRow]
    waits_by_user: list[users.WaitsRow]
    waits_by_team: list[users.WaitsRow]
    usage: list[users.UsageLines]
    """Of teams, if any has waits."""
    timeline: HostsPicture
    lookup: Lookup


def digest(label: str, run: Run, summary: Summary) -> Digest:
    columns = Columns(run)
    supply, scarce = _supply(run, columns.span), CHARTED.index(summary.scarce)
    present = [scarce, *(r for r in range(len(CHARTED)) if r != scarce and supply[r].values.any())]
    running = Intervals(columns.start, columns.end, columns.span)

    def filled(resource: int, weights: Floats | float = 1.0) -> Level:
        return running.part_of(supply[resource], columns.size[:, resource] * weights)

    queued = Intervals(columns.queued_at[columns.leads], columns.start[columns.leads], columns.span)
    picture = timeline(run, columns)
    waits_by_team = users.waits_by_team(columns, scarce, run.settings)
    usage = users.team_usage if waits_by_team else users.usage
    drawn = (task.job for lane in picture.lanes for task in lane.tasks or ())
    return Digest(
        label=label,
        summary=summary,
        hosts=len(run.hosts),
        utilization={CHARTED[resource]: filled(resource) for resource in present},
        queue=queued.level(),
        window=_window(run, columns.span),
        backfilled=filled(_CPUS, columns.backfilled.astype(float)),
        lost=filled(_CPUS, columns.preempted.astype(float)),
        stranded=_stranded(columns, present),
        waits_by_size=users.waits_by_size(columns, scarce),
        waits_by_user=users.waits_by_user(columns, scarce),
        waits_by_team=waits_by_team,
        usage=usage(columns, scarce, supply, run),
        timeline=picture,
        lookup=lookup(run, columns, drawn),
    )


def _supply(run: Run, span: float) -> list[Steps]:
    """The cluster's size, by resource."""
    since = floats(time for time, _ in run.supply) - run.start
    sizes = Intervals(since, np.append(since[1:], span), span)
    return [sizes.steps(part) for part in amounts(size for _, size in run.supply).T]


def _window(run: Run, span: float) -> WindowHistory:
    """Of the pool with the most cycles."""
    [(pool, _)] = Counter(map(attrgetter("pool"), run.cycles)).most_common(1) or [(DEFAULT_POOL, 0)]
    cycles = [cycle for cycle in run.cycles if cycle.pool == pool]
    times, windows, placed = (
        floats(map(attrgetter(name), cycles)) for name in ("time", "next_window", "head_placed")
    )
    times = (times - run.start).clip(0, span)
    logs = np.log(np.append(run.settings.for_pool(pool).window.max, windows))
    size = level_of_steps(np.append(0, times), logs, span)
    heads = np.bincount(bin_of(times, span), placed, BINS).astype(float)
    size = size._replace(mean=np.exp(size.mean), high=np.exp(size.high))
    return WindowHistory(pool, size, Level.of_bins(heads, span))


def _stranded(columns: Columns, present: list[int]) -> dict[str, Level]:
    """What is free on hosts that lack the median job's cpus or memory, other than itself."""
    if not len(columns.size):
        return {}
    stride = -(-len(columns.host_size) // _MAX_SAMPLED_HOSTS)
    size = columns.host_size[::stride]
    rows = columns.host % stride == 0
    cells = len(size) * (BINS + 1)
    moments = np.linspace(0, columns.span, BINS, endpoint=False)
    began, ended = (
        np.searchsorted(moments, times[rows]) * len(size) + columns.host[rows] // stride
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
        CHARTED[r]: Level.of_bins(
            fraction((free[r] * blocked[r]).sum(axis=1).clip(0), size[:, r].sum()), columns.span
        )
        for r in present
    }
