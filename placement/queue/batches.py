"""Batches: like jobs that came together. They say more about each other than earlier jobs do."""

import math
from collections.abc import Hashable

_TOGETHER = 10.0
"""Seconds between one job and the next."""
_MOST_UNTRIED = 4
"""Of one kind in a row. A plan weighs each batch apart, so later jobs join the last of these."""
_REMEMBERED = 100
"""About so many runs make up the mean. A steady stream is one endless batch, and may change."""


class Batch:
    __slots__ = ("_busy_since", "_finished", "_running", "came_at", "jobs", "mean_run", "untried")

    def __init__(self, untried: int) -> None:
        self.jobs = 0
        self.came_at = -math.inf
        self.untried = untried
        """Its place in a row of batches of which no job has started. 0 once one of its own has."""
        self.mean_run: float | None = None
        self._finished = self._running = 0
        self._busy_since = math.inf

    def start(self, now: float) -> None:
        if not self._running:
            self._busy_since, self.untried = now, 0
        self._running += 1

    def stop(self) -> None:
        self._running -= 1

    def learn(self, seconds: float) -> None:
        self._finished = min(self._finished + 1, _REMEMBERED)
        mean = self.mean_run or 0.0
        self.mean_run = mean + (seconds - mean) / self._finished

    def run_time(self, now: float) -> float:
        """Until one has finished, twice as long as they have been running, which may be 0."""
        if self.mean_run is not None:
            return self.mean_run
        return 2 * (now - self._busy_since) if self._running else 0.0


class Batches:
    def __init__(self) -> None:
        self._latest: dict[Hashable, Batch] = {}
        """By kind."""

    def join(self, kind: Hashable, submitted_at: float) -> Batch:
        batch = self._latest.get(kind)
        if batch is None:
            batch = self._latest[kind] = Batch(1)
        elif abs(submitted_at - batch.came_at) > _TOGETHER and batch.untried < _MOST_UNTRIED:
            batch = self._latest[kind] = Batch(batch.untried + 1)
        batch.jobs += 1
        batch.came_at = submitted_at
        return batch

    def leave(self, kind: Hashable, batch: Batch) -> None:
        batch.jobs -= 1
        if not batch.jobs and self._latest.get(kind) is batch:
            del self._latest[kind]
