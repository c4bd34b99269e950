"""The queue as a lazy merge of its users' lines, so that a cycle pays only for what it reads."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter

from sortedcontainers import SortedList

from placement.cluster.fleet import Fleet
from placement.queue.accounts import WHOLE_SHARE, Account, Accounts, Divisors
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry, own_order
from placement.queue.line import Line
from placement.queue.rank import (
    Ranked,
    Usage,
    by_rank,
    clock,
    delay_for_length,
    delay_for_usage,
    with_dru,
)

_FEW_LINES = 16
_SLACK = 1.02
_BOUNDS_LAST = 1800.0
"""Bounds hold for so many seconds, and while shares grow by no more than the slack."""
_JOB = itemgetter(4)

_Bound = tuple[bool, float, int, str, Account]
"""No job of the account ranks before this."""


class DruRanking:
    own_order = staticmethod(own_order)

    def __init__(
        self, accounts: Accounts, fleet: Fleet, running: Mapping[Account, Iterable[Entry]]
    ) -> None:
        self.lines: dict[Account, Line] = {}
        self._changed: dict[Account, None] = {}
        """Since the last `refresh`."""
        self._bounds: SortedList[_Bound] = SortedList()
        """With many users, a merge starts only the lines that it reaches."""
        self._bound_of: dict[Account, _Bound] = {}
        self._bounded_for: Divisors | None = None
        self._bounded_at = self._refreshed_at = -math.inf
        self._accounts = accounts
        self._fleet = fleet
        self._running = running

    def add(self, entry: Entry) -> None:
        account = entry.account
        if account not in self.lines:
            self.lines[account] = Line(account, self._running)
        self.lines[account].add(entry)
        self._changed[account] = None

    def remove(self, entry: Entry) -> None:
        line = self.lines[entry.account]
        line.remove(entry)
        if not line.entries:
            del self.lines[entry.account]
        self._changed[entry.account] = None

    def usage_changed(self, entry: Entry) -> None:
        """Its task began or ended, which may also have taught how long its owner's jobs run."""
        if line := self.lines.get(entry.account):
            line.expect(entry.runs.shortest_mean())
            self._changed[entry.account] = None

    def reload_shares_and_quotas(self) -> None:
        self._bounded_for = None
        for line in self.lines.values():
            line.reload_quota()

    def refresh(self, now: float, became_first: Callable[[Entry], float]) -> None:
        """Before a cycle. Only this and the changes above write, so that asking changes nothing."""
        self._refreshed_at = now
        for account in self._changed:
            if line := self.lines.get(account):
                line.find_shortest()
                for entry in line.within_quota(Allowance()) if account.queued else ():
                    if not entry.tasks:
                        if entry.first_since == math.inf:
                            entry.first_since = became_first(entry)
                        break
        if len(self.lines) > 2 * len(self._changed) + _FEW_LINES:
            self._update_bounds(now)
        else:
            self._bounded_for = None
        self._changed.clear()

    def order(
        self,
        now: float,
        allowance: Allowance,
        among: Mapping[Account, Iterable[Entry]] | None = None,
    ) -> Iterator[Entry]:
        """`among` stands in for the lines, as if no other job were queued."""
        if not self.lines:
            return iter(())
        split, lookahead = self._split(), self._accounts.settings.window.max

        def ranked(account: Account) -> Iterator[Ranked]:
            line, usage = self.lines[account], self._usage(account, split, now)
            jobs = line.within_quota(allowance) if among is None else among[account]
            return by_rank(jobs, usage, now, line.shortest, lookahead)

        if among is None and not self._changed and self._bounds_hold(split, now):
            return map(_JOB, _merge(iter(self._bounds), ranked))
        lines = [*map(ranked, self.lines if among is None else among)]
        return map(_JOB, lines[0] if len(lines) == 1 else heapq.merge(*lines))

    def line_of(self, account: Account, now: float) -> Iterator[Entry]:
        """By rank, with the jobs that a quota keeps out."""
        return self.order(now, Allowance(), {account: self.lines[account].entries})

    def explain(self, entry: Entry, now: float, most: int) -> tuple[float, float] | None:
        """Its DRU and its owner's remembered DRU, if it is among the first `most` of their line."""
        usage = self._usage(entry.account, self._split(), now)
        line = self.lines[entry.account].within_quota(Allowance())
        found = zip(range(most), with_dru(line, usage), strict=False)
        return next(((dru, usage.remembered) for _, (job, dru) in found if job is entry), None)

    def _split(self) -> Divisors:
        return self._accounts.equal_split(self._fleet.supply())

    def _usage(self, account: Account, split: Divisors, now: float) -> Usage:
        share = self._accounts.divisors(account, split)
        return Usage(account.used, account.remembered.dru(now, account.used, share), share)

    def _bounds_hold(self, split: Divisors, now: float) -> bool:
        return (
            self._bounded_for is not None
            and self._refreshed_at <= now <= self._bounded_at + _BOUNDS_LAST
            and all(
                share <= generous <= share * _SLACK**2
                for share, generous in zip(split, self._bounded_for, strict=True)
            )
        )

    def _update_bounds(self, now: float) -> None:
        split = self._split()
        if self._bounded_for is None or not self._bounds_hold(split, now):
            self._bounded_for, self._bounded_at = Divisors(*(each * _SLACK for each in split)), now
            self._bound_of = {
                each: self._bound(each, self._bounded_for, now) for each in self.lines
            }
            self._bounds = SortedList(self._bound_of.values())
            return
        for account in self._changed:
            if account in self._bound_of:
                self._bounds.remove(self._bound_of.pop(account))
            if account in self.lines:
                self._bound_of[account] = self._bound(account, self._bounded_for, now)
                self._bounds.add(self._bound_of[account])

    def _bound(self, account: Account, split: Divisors, now: float) -> _Bound:
        if account.capped:  # Its first job may be left out, and a less urgent one may be older.
            return False, -math.inf, 0, account.user, account
        line, usage = self.lines[account], self._usage(account, split, now)
        later = self._usage(account, split, self._bounded_at + _BOUNDS_LAST)
        first, dru = next(with_dru(line.entries, usage))
        due = clock(first, now) + delay_for_usage(dru, min(usage.remembered, later.remembered))
        due += delay_for_length(line.shortest)
        return dru >= WHOLE_SHARE, due, first.number, account.user, account


def _merge(
    bounds: Iterator[_Bound], ranked: Callable[[Account], Iterator[Ranked]]
) -> Iterator[Ranked]:
    heap: list[tuple[Ranked, Iterator[Ranked]]] = []
    bound = next(bounds, None)
    while heap or bound:
        if bound and (not heap or bound[:3] <= heap[0][0][:3]):
            jobs, bound = ranked(bound[4]), next(bounds, None)
        else:
            first, jobs = heapq.heappop(heap)
            yield first
        if following := next(jobs, None):
            heapq.heappush(heap, (following, jobs))
