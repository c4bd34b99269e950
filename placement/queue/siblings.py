"""The lines under one parent. Where they are many, a merge starts only those that it reaches."""

import heapq
import math
from collections.abc import Callable, Iterator

from sortedcontainers import SortedList

from placement.queue.accounts import Account
from placement.queue.rank import Ranked
from placement.queue.usage import Divisors

_FEW = 16
_SLACK, _BOUNDS_LAST = 1.02, 1800.0
"""Bounds hold while shares grow by no more than the slack, and for so many seconds."""

Bound = tuple[float, float, int, str, bool, Account]
"""A class, due time and number that no job of the account ranks before, and what breaks ties."""


class Siblings:
    def __init__(self) -> None:
        self.accounts: dict[Account, Bound | None] = {}
        self.changed: dict[Account, None] = {}
        self._bounds: SortedList[Bound] = SortedList()
        self._split: Divisors | None = None
        self._since = self._until = -math.inf

    def add(self, account: Account) -> None:
        if account not in self.accounts:
            self.accounts[account] = self.changed[account] = None

    def remove(self, account: Account) -> int:
        """Returns how many are left."""
        if bound := self.accounts.pop(account):
            self._bounds.remove(bound)
        self.changed.pop(account, None)
        return len(self.accounts)

    def are_worth_bounding(self) -> bool:
        if len(self.accounts) > 2 * len(self.changed) + _FEW:
            return True
        self._split = None
        self.changed.clear()
        return False

    def update_bounds(
        self, split: Divisors, now: float, bound: Callable[[Account, Divisors, float, float], Bound]
    ) -> None:
        if self._split is None or not self.bounds_hold(split, now):
            self._split, self._until = Divisors(*(n * _SLACK for n in split)), now + _BOUNDS_LAST
            self.accounts, self.changed = dict.fromkeys(self.accounts), dict.fromkeys(self.accounts)
            self._bounds.clear()
        new = []
        for account in self.changed:
            if old := self.accounts[account]:
                self._bounds.remove(old)
            new.append(bound(account, self._split, now, self._until))
            self.accounts[account] = new[-1]
        self._bounds.update(new)
        self._since = now
        self.changed.clear()

    def bounds_hold(self, split: Divisors, now: float) -> bool:
        if self._split is None or not self._since <= now <= self._until:
            return False
        return all(n <= most <= n * _SLACK**2 for n, most in zip(split, self._split, strict=True))

    def merge(self, ranked: Callable[[Account], Iterator[Ranked]]) -> Iterator[Ranked]:
        heap: list[tuple[Ranked, Iterator[Ranked]]] = []
        bounds = iter(self._bounds)
        bound = next(bounds, None)
        while heap or bound:
            if bound and (not heap or bound[:3] <= heap[0][0][:3]):
                jobs, bound = ranked(bound[5]), next(bounds, None)
            else:
                first, jobs = heapq.heappop(heap)
                yield first
            if following := next(jobs, None):
                heapq.heappush(heap, (following, jobs))
