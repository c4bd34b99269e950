"""One user's queued and backfilled jobs, by priority and then by age."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from sortedcontainers import SortedKeyList

from placement.model.resources import Resources
from placement.queue.accounts import Account
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry, OwnOrder, Status, own_order

_JOBS_PER_CHANGE = 16
"""A long line is searched for its shortest job once in so many changes."""


class Line:
    def __init__(self, account: Account, running: Mapping[Account, Iterable[Entry]]) -> None:
        self.account = account
        self.entries: SortedKeyList[Entry, OwnOrder] = SortedKeyList(key=own_order)
        self.shortest = math.inf
        """No job here is expected to run less."""
        self._running = running
        self._changes = 0
        self._sizes: Counter[Resources] = Counter()
        """Kept only under a quota."""

    def add(self, entry: Entry) -> None:
        self.entries.add(entry)
        self.expect(entry.expected_runtime())
        if self.account.capped:
            self._sizes[entry.total] += 1

    def remove(self, entry: Entry) -> None:
        self.entries.remove(entry)
        self._changes += 1
        if self.account.capped:
            self._sizes[entry.total] -= 1
            if not self._sizes[entry.total]:
                del self._sizes[entry.total]

    def expect(self, seconds: float) -> None:
        """Some job here may now be expected to run that long."""
        self._changes += 1
        if seconds < self.shortest:
            self.shortest = seconds

    def refresh(self, became_first: Callable[[Entry], float]) -> None:
        if self._changes * _JOBS_PER_CHANGE > len(self.entries):
            self.shortest, self._changes = self._find_shortest(), 0
        for entry in self.within_quota(Allowance()) if self.account.queued else ():
            if not entry.tasks:
                if entry.first_since == math.inf:
                    entry.first_since = became_first(entry)
                return

    def reload_quota(self) -> None:
        self._sizes = Counter(entry.total for entry in self.entries if self.account.capped)

    def within_quota(self, allowance: Allowance) -> Iterable[Entry]:
        return self._within_quota(allowance) if self.account.capped else self.entries

    def _find_shortest(self) -> float:
        least = math.inf
        for seconds in map(Entry.expected_runtime, self.entries):
            if seconds <= self.shortest:
                return seconds
            if seconds < least:
                least = seconds
        return least

    def _within_quota(self, allowance: Allowance) -> Iterator[Entry]:
        account, smallest = self.account, None
        for entry in self.entries:
            if entry.tasks or entry in allowance.started or allowance.admits(entry):
                yield entry
                continue
            smallest = smallest or Resources(
                *map(min, zip(*(s[:5] for s in self._sizes), strict=True))
            )
            if allowance.excess(account, smallest):  # So only backfilled jobs are left to find.
                backfilled = (
                    task
                    for task in self._running.get(account, ())
                    if task.status is Status.BACKFILLED
                )
                later = (task for task in backfilled if own_order(task) > own_order(entry))
                yield from sorted(later, key=own_order)
                return
