"""Ranking by dominant resource usage (DRU).

A job's DRU is how much of their share its owner would use with it and all of their jobs that
come before it. Each user's jobs are kept in order, and the queue is a lazy merge of those lanes,
so a cycle pays for the jobs that it looks at, not for all that wait.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter

from sortedcontainers import SortedKeyList, SortedList

from placement.cluster.fleet import Fleet
from placement.model.resources import NOTHING, Resources, total
from placement.queue.accounts import Account, Accounts, Allowance, Divisors
from placement.queue.entry import RANKED, Entry, OwnOrder, Status, own_order

Scored = tuple[float, int, str, Entry]
"""The DRU, then what breaks ties: the older submission goes first."""
_Start = tuple[float, int, str, str, Account]
_AT_ONCE = -1.0, 0, ""
_FEW_USERS = 8


class Lane:
    """One user's queued and backfilled jobs."""

    def __init__(self, account: Account, first: Resources) -> None:
        self.entries: SortedKeyList[Entry, OwnOrder] = SortedKeyList(key=own_order)
        self.went_ahead: Entry | None = None
        """The job that last went to the front because the first gives way there."""
        self._account = account
        self._smallest = first

    def add(self, entry: Entry) -> None:
        self.entries.add(entry)
        if not entry.total.covers(self._smallest):
            self._smallest = self._smallest.least(entry.total)

    def eligible(self, allowance: Allowance) -> Iterable[Entry]:
        return self._within_quota(allowance) if self._account.capped else self.entries

    def _within_quota(self, allowance: Allowance) -> Iterator[Entry]:
        account, passed_over = self._account, False
        for entry in self.entries:
            if entry.tasks or entry in allowance.started or allowance.admits(entry):
                yield entry
            elif not allowance.excess(account, self._smallest):
                passed_over = True
            else:
                # Not even the smallest would pass, so only backfilled jobs are left to find.
                backfilled = (task for task in account.tasks if task.status is Status.BACKFILLED)
                later = (task for task in backfilled if own_order(task) > own_order(entry))
                yield from sorted(later, key=own_order)
                return
        if passed_over:
            needs = [entry.total[:5] for entry in self.entries if not entry.tasks]
            if needs:
                self._smallest = Resources(*map(min, zip(*needs, strict=True)))


class DruRanking:
    own_order = staticmethod(own_order)

    def __init__(self, accounts: Accounts, fleet: Fleet) -> None:
        self.lanes: dict[Account, Lane] = {}
        self.moved: dict[Account, None] = {}
        """Users whose first queued job may have changed."""
        self.firsts: dict[Account, tuple[Entry, float]] = {}
        """Each user's first queued job and since when it has been, oldest first."""
        self._stale: dict[Account, None] = {}
        self._by_first: SortedList[_Start] = SortedList()
        """The lanes by their first job, so that a merge starts only those that it reaches."""
        self._filed: dict[Account, _Start] = {}
        self._filed_for: Divisors | None = None
        self._running: dict[Account, dict[int, Resources]] = {}
        self._accounts = accounts
        self._fleet = fleet

    def order(self, allowance: Allowance) -> Iterator[Entry]:
        if len(self.lanes) == 1:
            return iter(next(iter(self.lanes.values())).eligible(allowance))
        # It begins only once asked, since many a plan gets no further than the promoted jobs.
        scored = chain.from_iterable(map(self.scored, [allowance] if self.lanes else []))
        return map(itemgetter(3), scored)

    def scored(self, allowance: Allowance) -> Iterator[Scored]:
        """The queue by ascending DRU, or a fixed multiple of it, without the promoted jobs."""
        accounts, stale = self._accounts, self._stale
        scale = accounts.scale(self._fleet.supply())

        def lane(account: Account) -> Iterator[Scored]:
            return self._score(account, accounts.divisors(account, scale), allowance)

        if len(self.lanes) <= 2 * len(stale) + _FEW_USERS:
            self._filed_for = None
            stale.clear()
            return heapq.merge(*map(lane, self.lanes))
        if scale != self._filed_for:
            self._by_first.clear()
            self._filed, self._filed_for, stale = {}, scale, dict.fromkeys(self.lanes)
        for account in stale:
            if account in self._filed:
                self._by_first.remove(self._filed.pop(account))
            # What a quota lets through changes within a plan, so such a lane is always started.
            if account in self.lanes and (
                first := _AT_ONCE if account.capped else next(lane(account), None)
            ):
                self._filed[account] = first[0], first[1], first[2], account.user, account
                self._by_first.add(self._filed[account])
        self._stale.clear()
        return _merge(iter(self._by_first), lane)

    def usage_rank(self) -> Callable[[Account, Resources], float]:
        """Ranks a user by their DRU, once `more` of theirs has started."""
        accounts = self._accounts
        scale = accounts.scale(self._fleet.supply())

        def rank(account: Account, more: Resources) -> float:
            return accounts.divisors(account, scale).dru(account.used.plus(more))

        return rank

    def terms_changed(self) -> None:
        self.moved |= dict.fromkeys(self.lanes)
        self._filed_for = None

    def running(self, account: Account) -> Resources:
        """What the user's tasks hold, apart from backfilled ones."""
        return total(self._running.get(account, {}).values())

    def move(self, entry: Entry, old: Status, new: Status) -> None:
        account = entry.account
        self.moved[account] = self._stale[account] = None
        if new in RANKED and old not in RANKED:
            if account not in self.lanes:
                self.lanes[account] = Lane(account, entry.total)
            self.lanes[account].add(entry)
        elif old in RANKED and new not in RANKED:
            self.lanes[account].entries.remove(entry)
            if not self.lanes[account].entries:
                del self.lanes[account]
        if (new is Status.RUNNING) != (old is Status.RUNNING):
            by_priority = self._running.setdefault(account, {})
            usage = by_priority.pop(entry.priority, NOTHING)
            usage = usage.plus(entry.total) if new is Status.RUNNING else usage.minus(entry.total)
            if usage != NOTHING:
                by_priority[entry.priority] = usage
            elif not by_priority:
                del self._running[account]

    def _score(self, account: Account, share: Divisors, allowance: Allowance) -> Iterator[Scored]:
        running = sorted(self._running.get(account, {}).items())
        share_cpus, share_mem, share_gpus = share
        cpus = mem = gpus = 0
        for entry in self.lanes[account].eligible(allowance):
            # At equal priority, what runs comes before what waits.
            while running and running[-1][0] >= entry.priority:
                usage = running.pop()[1]
                cpus, mem, gpus = cpus + usage.cpus, mem + usage.mem, gpus + usage.gpus
            need = entry.total
            cpus, mem, gpus = cpus + need.cpus, mem + need.mem, gpus + need.gpus
            if entry.promoted_at is None:
                dru = max(cpus / share_cpus, mem / share_mem, gpus / share_gpus)
                yield dru, entry.number, entry.id, entry


def _merge(
    starts: Iterator[_Start], lane: Callable[[Account], Iterator[Scored]]
) -> Iterator[Scored]:
    heap: list[tuple[Scored, Iterator[Scored]]] = []
    start = next(starts, None)
    while heap or start:
        if start and (not heap or start[:3] <= heap[0][0][:3]):
            jobs, start = lane(start[4]), next(starts, None)
        else:
            scored, jobs = heapq.heappop(heap)
            yield scored
        if following := next(jobs, None):
            heapq.heappush(heap, (following, jobs))
