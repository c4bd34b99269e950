"""When the rebalancer runs, and whether it looks at every job or only at new ones."""

import math

from placement.alarms import doubled
from placement.queue.queue import Queue

_RAREST = 900.0


class Passes:
    """A new job gets a pass soon. Passes for all grow rarer while they find nothing."""

    def __init__(self, queue: Queue) -> None:
        self.full_at = math.inf
        """When the next pass for all is due."""
        self._queue = queue
        self._idle = 0
        """Those in a row that preempted nothing."""
        self._terms: tuple[int, int, int] | None = None
        self._turnover = -1

    def schedule(self, now: float) -> float:
        """Returns when the next pass is due, given what has changed since the last."""
        queue, interval = self._queue, self._queue.settings.rebalancer.interval
        if self._terms != self._current_terms():
            wait = interval
        elif self._turnover == queue.fleet.turnover:
            wait = _RAREST
        else:
            wait = doubled(interval, 2 * self._idle, _RAREST)
        self.full_at = min(self.full_at, now + max(wait, interval))
        return min(self.full_at, now + interval) if queue.news else self.full_at

    def ran(self, now: float, *, for_all: bool, preempted: bool, retry_at: float) -> None:
        again_at = max(retry_at, now + self._queue.settings.rebalancer.interval)
        if for_all:
            self._terms, self._turnover = self._current_terms(), self._queue.fleet.turnover
            self._idle += 1
            self.full_at = math.inf
        if preempted:
            self._idle = 0
        self.full_at = min(self.full_at, again_at)
        self._queue.clear_news()

    def call_off(self) -> None:
        """A pass was due, but could not run. The next one makes up for it."""
        self.full_at, self._terms = math.inf, None

    def _current_terms(self) -> tuple[int, int, int]:
        queue = self._queue
        return queue.terms_version, queue.fleet.version, len(queue.fleet.resting)
