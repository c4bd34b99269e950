"""What the service measures of itself."""

from bisect import bisect_left
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf

from framework.broker.queue import QueueFigures
from framework.service.backlog import BacklogFigures
from placement.actions import ReportCycle

_CYCLES_KEPT = 2000
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, inf)


class Histogram:
    """Of durations in seconds."""

    def __init__(self) -> None:
        self._counts = [0] * len(_BOUNDS)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(_BOUNDS, seconds)] += 1
        self.sum += seconds

    @property
    def buckets(self) -> list[tuple[float, int]]:
        """Each upper bound, with how many durations were at most that."""
        return list(zip(_BOUNDS, accumulate(self._counts), strict=True))


@dataclass(slots=True)
class Measurements:
    """Kept for the life of the process, across terms as leader."""

    store_commits: int = 0
    store_failures: int = 0
    engine_faults: int = 0
    cycle_seconds: Histogram = field(default_factory=Histogram)
    cycles: deque[ReportCycle] = field(default_factory=lambda: deque(maxlen=_CYCLES_KEPT))


@dataclass(frozen=True, slots=True)
class Figures:
    leading: bool
    connected: bool
    store_healthy: bool
    store_commits: int
    store_failures: int
    engine_faults: int
    cycle_seconds: Histogram
    backlog: BacklogFigures
    broker: Mapping[str, QueueFigures]
    """By kind of work."""
