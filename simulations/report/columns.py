"""A run as numpy columns, so that a million jobs are summed up in moments."""

from collections.abc import Hashable, Iterable
from itertools import chain
from operator import attrgetter
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from placement.model.lifecycle import AttemptState
from placement.model.resources import MILLI, Resources
from simulations.results.run import Run

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Key = TypeVar("Key", bound=Hashable)

BINS = 240
SHOWN = ("cpus", "mem", "gpus")
"""The resources that have a column, in order."""


class Columns:
    """One row for each attempt. Times count from the first submission."""

    def __init__(self, run: Run) -> None:
        stints = run.stints
        self.span = max(run.end - run.start, 1e-6)
        self.edges: Floats = np.linspace(0, self.span, BINS + 1, dtype=np.float64)
        self.submit, self.start, self.end = (
            floats(map(attrgetter(name), stints)) - run.start for name in ("submit", "start", "end")
        )
        self.last = floats(map(attrgetter("last"), stints)) > 0
        self.backfilled = floats(map(attrgetter("attempt.backfilled"), stints)) > 0
        self.preempted = floats(s.outcome is AttemptState.PREEMPTED for s in stints) > 0
        self.users, self.user = _numbered(map(attrgetter("job.user"), stints))
        hostnames = (host.name for host in run.hosts)
        _, host = _numbered(chain(hostnames, map(attrgetter("attempt.host"), stints)))
        self.host = host[len(run.hosts) :]
        sizes, size = _numbered(map(attrgetter("job.resources"), stints))
        self.size = amounts(sizes)[size]
        self.host_size = amounts(host.resources for host in run.hosts)
        retry = floats(map(attrgetter("number"), stints)) > 1
        self.queued_at: Floats = np.where(retry, np.roll(self.end, 1), self.submit)
        since = floats(time for time, _ in run.supply) - run.start
        until = np.append(since[1:], self.span)
        supply = amounts(size for _, size in run.supply)
        self.supply = np.array([self.level(since, until, column) for column in supply.T])
        """The cluster's size by resource and bin."""

    def level(self, starts: Floats, ends: Floats, weights: Floats | float = 1.0) -> Floats:
        """For each bin, the mean over time of the total weight of the intervals under way."""
        area = self._ramp(starts, weights) - self._ramp(ends, weights)
        return np.maximum(np.diff(area) * (BINS / self.span), 0)

    def held(self, resource: int, rows: Mask | slice = slice(None)) -> Floats:
        return self.level(self.start[rows], self.end[rows], self.size[rows, resource])

    def filled(self, resource: int, rows: Mask | slice = slice(None)) -> Floats:
        return fraction(self.held(resource, rows), self.supply[resource])

    def bin_of(self, times: Floats) -> Indices:
        return np.clip(times * (BINS / self.span), 0, BINS - 1).astype(np.intp)

    def _ramp(self, times: Floats, weights: Floats | float) -> Floats:
        """At each edge, the sum of weight times the time since, over all that began before it."""
        times = np.clip(times, 0, self.span)
        after = self.bin_of(times) + 1
        weight = np.bincount(after, np.broadcast_to(weights, times.shape), BINS + 1).cumsum()
        moment = np.bincount(after, weights * times, BINS + 1).cumsum()
        return np.asarray(self.edges * weight - moment)


def floats(values: Iterable[float]) -> Floats:
    return np.fromiter(values, np.float64)


def amounts(sizes: Iterable[Resources]) -> Floats:
    """One row for each size, in everyday units."""
    rows = map(attrgetter(*SHOWN), sizes)
    return floats(chain.from_iterable(rows)).reshape(-1, len(SHOWN)) / MILLI


def fraction(part: Floats, whole: Floats) -> Floats:
    return np.asarray(np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 1e-9))


def _numbered(keys: Iterable[Key]) -> tuple[list[Key], Indices]:
    numbers: dict[Key, int] = {}
    codes = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.intp)
    return list(numbers), codes
