"""A picture of the hosts: their load over the whole run, and each task as a box for a stretch."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from placement.model.resources import MILLI
from simulations.report.levels import Intervals, fraction
from simulations.results.columns import Columns, Floats, Indices
from simulations.results.run import Run
from simulations.results.summary import CHARTED, COMMON

_MAX_HOSTS = 1000
_FINE_HOSTS = 250
"""With more than this, their loads come in wider bins."""
_MAX_TASKS = 5000


class DrawnTask(NamedTuple):
    job: str
    user: str
    start: float
    end: float
    kind: str
    """`in-turn`, `backfilled`, `preempted` or `failed`."""
    boxes: list[tuple[float, float]]
    """From and to, as fractions of the host."""


class HostLane(NamedTuple):
    host: str
    resource: str
    """What heights measure."""
    is_further: bool
    """Whether it has those tasks of the host above that hold none of that lane's resource."""
    load: Floats
    """The greatest fraction in use in each bin, which is never 0 while a task runs."""
    tasks: list[DrawnTask] | None
    """All that run in the stretch. None if they are too many to draw."""


class HostsPicture(NamedTuple):
    span: float
    start: float
    end: float
    """Of the stretch."""
    lanes: list[HostLane]


def timeline(run: Run, columns: Columns) -> HostsPicture:
    """Preemption, failure and backfill decide the order of the hosts, and pick the stretch."""
    interest = 1 + 3.0 * columns.backfilled + 30.0 * ~columns.finished
    by_host = np.bincount(columns.host, interest, len(run.hosts))
    hosts = np.argsort(-by_host, kind="stable")[:_MAX_HOSTS]
    rows = np.flatnonzero(np.isin(columns.host, hosts))
    rows = rows[np.argsort(columns.start[rows], kind="stable")]
    start, end = 0.0, columns.span
    if len(rows) > _MAX_TASKS:
        running_total = interest[rows].cumsum()
        first = int(np.argmax(running_total[_MAX_TASKS:] - running_total[:-_MAX_TASKS]))
        start, end = columns.start[rows[[first, first + _MAX_TASKS]]].tolist()
        end = max(end, start + 1)
    in_stretch = (columns.end >= start) & (columns.start <= end)
    lanes, room = [], 3 * _MAX_TASKS // 2
    rows = rows[np.argsort(columns.host[rows], kind="stable")]
    firsts = np.searchsorted(columns.host[rows], np.arange(len(run.hosts) + 1))
    for host in hosts.tolist():
        groups = _by_resource(columns, rows[firsts[host] : firsts[host + 1]], host)
        for number, (resource, own) in enumerate(groups):
            running = Intervals(columns.start[own], columns.end[own], columns.span)
            held = running.level(columns.size[own, resource])
            size = max(columns.host_size[host, resource], held.peak, 1 / MILLI)
            load = np.maximum(held.high / size, 0.01 * (running.level().high > 0))
            load = load.reshape(-1, 1 if len(hosts) <= _FINE_HOSTS else 4).max(axis=1)
            drawn, tasks = own[in_stretch[own]], None
            if len(drawn) <= room and columns.size[own, resource].all():
                tasks, room = _stack(run, columns, drawn, resource, size), room - len(drawn)
            lanes.append(HostLane(run.hosts[host].name, CHARTED[resource], number > 0, load, tasks))
    return HostsPicture(columns.span, start, end, lanes)


def _by_resource(columns: Columns, rows: Indices, host: int) -> Iterator[tuple[int, Indices]]:
    """A host's tasks under the resource that fills it most, then those that hold none of that."""
    while True:
        sizes = columns.size[rows]
        work = (columns.end - columns.start + 1)[rows] @ sizes
        holders = np.count_nonzero(sizes, axis=0)
        common = holders >= COMMON * holders.max()
        resource = int((common * fraction(work, columns.host_size[host])).argmax())
        holds = sizes[:, resource] > 0 if sizes[:, resource].any() else np.ones(len(rows), bool)
        yield resource, rows[holds]
        if not len(rows := rows[~holds]):
            return


def _stack(
    run: Run, columns: Columns, rows: Indices, resource: int, size: float
) -> list[DrawnTask]:
    """Give each task the lowest free part of the host, in several boxes if that is scattered."""
    top = round(size * MILLI)
    free = [(0, top)]
    busy: list[tuple[float, int, int]] = []
    tasks = []
    kinds = np.select(
        [columns.preempted[rows], ~columns.finished[rows], columns.backfilled[rows]],
        ["preempted", "failed", "backfilled"],
        "in-turn",
    )
    for row, kind in zip(rows.tolist(), kinds.tolist(), strict=True):
        job, start, end = run.stints[row].job, float(columns.start[row]), float(columns.end[row])
        while busy and busy[0][0] <= start:
            heappush(free, heappop(busy)[1:])
        need, boxes = getattr(job.resources, CHARTED[resource]), []
        while need and free:
            low, high = heappop(free)
            while free and free[0][0] == high:
                high = heappop(free)[1]
            if high > low + need:
                heappush(free, (low + need, high))
                high = low + need
            need -= high - low
            heappush(busy, (end, low, high))
            boxes.append((low / top, high / top))
        tasks.append(DrawnTask(job.id, job.user, start, end, kind, boxes))
    return tasks
