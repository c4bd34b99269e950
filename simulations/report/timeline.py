"""A picture of a few hosts over a short stretch: each task a box, as tall as its cpus."""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from simulations.report.columns import Columns, Indices
from simulations.results.run import Run

_MAX_HOSTS = 10
_TASKS_PER_HOST = 150
_MAX_BOXES_PER_HOST = 400


class Box(NamedTuple):
    start: float
    end: float
    low: float
    high: float
    """Both are fractions of the host's cpus."""
    kind: str
    """`in-turn`, `backfilled` or `preempted`."""
    job: str
    user: str


class Timeline(NamedTuple):
    start: float
    end: float
    lanes: dict[str, list[Box]]


def timeline(run: Run, columns: Columns) -> Timeline:
    """Shows the hosts, and the stretch, with the most preemption and backfill."""
    interest = 1 + 3.0 * columns.backfilled + 30.0 * columns.preempted
    by_host = np.bincount(columns.host, interest, len(run.hosts))
    hosts = np.sort(np.argsort(-by_host, kind="stable")[:_MAX_HOSTS])
    rows = np.flatnonzero(np.isin(columns.host, hosts))
    rows = rows[np.argsort(columns.start[rows], kind="stable")]
    start, end, room = 0.0, columns.span, _TASKS_PER_HOST * len(hosts)
    if len(rows) > room:
        running_total = interest[rows].cumsum()
        first = int(np.argmax(running_total[room:] - running_total[:-room]))
        start, end = columns.start[rows[[first, first + room]]].tolist()
        if end <= start:
            end = max(float(columns.end[rows[first : first + room]].max()), start + 1)
        rows = rows[(columns.end[rows] > start) & (columns.start[rows] < end)]
    lanes = {
        run.hosts[host].name: _stack(run, columns, rows[columns.host[rows] == host], host)
        for host in hosts.tolist()
    }
    return Timeline(start, end, lanes)


def _stack(run: Run, columns: Columns, rows: Indices, host: int) -> list[Box]:
    """Give each task the lowest free cpus, in several boxes if they are scattered."""
    size = run.hosts[host].resources.cpus
    free = [(0, size)] if size else []
    busy: list[tuple[float, int, int]] = []
    boxes: list[Box] = []
    for row in rows[:_MAX_BOXES_PER_HOST].tolist():
        job, start, end = run.stints[row].job, float(columns.start[row]), float(columns.end[row])
        while busy and busy[0][0] <= start:
            heappush(free, heappop(busy)[1:])
        kind = "backfilled" if columns.backfilled[row] else "in-turn"
        kind = "preempted" if columns.preempted[row] else kind
        need = job.resources.cpus
        while need and free:
            low, high = heappop(free)
            while free and free[0][0] == high:
                high = heappop(free)[1]
            if high > low + need:
                heappush(free, (low + need, high))
                high = low + need
            need -= high - low
            heappush(busy, (end, low, high))
            boxes.append(Box(start, end, low / size, high / size, kind, job.id, job.user))
    return boxes[:_MAX_BOXES_PER_HOST]
