"""Who is beyond their share, and which of their jobs may yield to a claimant."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Set
from itertools import chain, filterfalse, takewhile, tee
from operator import attrgetter, indexOf
from typing import NamedTuple

from placement.model.resources import NOTHING, Resources, total
from placement.planning.plan import Plan
from placement.planning.victims import Scales
from placement.queue.accounts import Account, Divisors
from placement.queue.entry import SPARED_AFTER, Entry, Status

_PRIORITY, _TOTAL = attrgetter("priority"), attrgetter("total")
_ROUNDING = 1e-9
_FAR_BEYOND = 2.0
"""The DRU from which not even a job that was preempted often is spared, if a newcomer waits."""

_Ranked = tuple[float, Entry]
"""A job, and its DRU."""


class Standing(NamedTuple):
    """One user's running jobs, from the safest to the first to go. Backfilled ones count last."""

    share: Divisors
    in_turn: tuple[Entry, ...]
    """By priority, then age. Includes the waiting jobs that room has been made for."""
    backfilled: tuple[Entry, ...]
    in_turn_usage: Resources
    usage: Resources
    promised: Resources = NOTHING
    """The part of both that waiting jobs make up."""

    @classmethod
    def of(cls, account: Account, share: Divisors, odd: Set[Entry]) -> Standing:
        """`odd` are those of the user's jobs that are backfilled or being killed."""
        jobs = sorted(account.tasks, key=_PRIORITY, reverse=True)
        if not odd:
            return cls(share, tuple(jobs), (), account.used, account.used)
        backfilled = [job for job in filter(odd.__contains__, jobs) if not job.tasks[0].dying]
        usage = account.used.minus(total(job.total for job in odd if job.tasks[0].dying))
        in_turn = tuple(filterfalse(odd.__contains__, jobs))
        in_turn_usage = usage.minus(total(map(_TOTAL, backfilled)))
        return cls(share, in_turn, tuple(backfilled), in_turn_usage, usage)

    @property
    def dru(self) -> float:
        return self.share.dru(self.usage)

    def dru_of(self, waiting: Entry) -> float:
        """With all the owner's jobs that are at least as urgent, backfilled or not."""
        behind = [*self.in_turn[self._ahead_of(waiting) :]]
        if self.backfilled and self.backfilled[-1].priority < waiting.priority:
            behind += (job for job in self.backfilled if job.priority < waiting.priority)
        ahead = self.usage.minus(total(job.total for job in behind)) if behind else self.usage
        return self.share.dru(ahead.plus(waiting.total))

    def by_descending_dru(self, *, backfilled: bool) -> Iterator[_Ranked]:
        jobs = self.backfilled if backfilled else self.in_turn
        usage = self.usage if backfilled else self.in_turn_usage
        for job in reversed(jobs):
            yield self.share.dru(usage), job
            usage = usage.minus(job.total)

    def beyond(self, floor: float, safe: float) -> Iterator[_Ranked]:
        """Those in turn with a DRU above `floor`. Jobs yet to start push no task past `safe`."""
        running = self.in_turn_usage.minus(self.promised)
        for dru, job in self.by_descending_dru(backfilled=False):
            if dru <= floor or self.share.dru(running) <= safe:
                return
            if job.tasks:
                yield dru, job
                running = running.minus(job.total)

    def beyond_since(self, safe: float) -> float:
        """The number of the event since which the tasks that still run have been beyond `safe`."""
        usage, jobs = NOTHING, (job for job in self.in_turn + self.backfilled if job.tasks)
        for job in sorted(jobs, key=lambda job: job.started_in):
            usage = usage.plus(job.total)
            if self.share.dru(usage) > safe:
                return job.started_in
        return math.inf

    def gaining(self, claimant: Entry) -> Standing:
        index = self._ahead_of(claimant)
        return self._replace(
            in_turn=(*self.in_turn[:index], claimant, *self.in_turn[index:]),
            in_turn_usage=self.in_turn_usage.plus(claimant.total),
            usage=self.usage.plus(claimant.total),
            promised=self.promised.plus(claimant.total),
        )

    def losing(self, victim: Entry) -> Standing:
        usage = self.usage.minus(victim.total)
        if victim.status is Status.BACKFILLED:
            return self._replace(backfilled=_without(self.backfilled, victim), usage=usage)
        return self._replace(
            in_turn=_without(self.in_turn, victim),
            in_turn_usage=self.in_turn_usage.minus(victim.total),
            usage=usage,
        )

    def outranked_by(self, waiting: Entry) -> bool:
        lowest = (jobs[-1] for jobs in (self.in_turn, self.backfilled) if jobs)
        return any(job.priority < waiting.priority for job in lowest)

    def has_quota_for(self, waiting: Entry) -> bool:
        if not waiting.account.capped:
            return True
        tasks = sum(job.job.gang for job in (*self.in_turn, *self.backfilled, waiting))
        return not waiting.account.excess(self.usage.plus(waiting.total), tasks)

    def _ahead_of(self, waiting: Entry) -> int:
        return bisect_right(self.in_turn, -waiting.priority, key=lambda job: -job.priority)


class Fairness:
    """Every user's standing, as the decisions of one pass move it on."""

    def __init__(self, plan: Plan, scales: Scales) -> None:
        self._plan = plan
        self._loss = scales.loss
        self._rules = plan.pool.settings.rebalancer
        self._safe = self._rules.safe_dru_threshold + _ROUNDING
        self._accounts = accounts = plan.pool.queue.accounts
        self._split = accounts.equal_split(plan.fleet.supply())
        self._standings: dict[Account, Standing] = {}
        self._drus = {
            account: accounts.divisors(account, self._split).dru(account.used)
            for account in accounts.running
        }
        self.passed_over_spared = False
        self._highest: list[Account] = []
        self._odd: dict[Account, set[Entry]] = {}
        for job in plan.pool.queue.backfilled:
            self._odd.setdefault(job.account, set()).add(job)
        self._backfilling = [*self._odd]
        self._backfilled: Iterator[_Ranked] | None = None
        """In the order in which they yield, which is the same for all until the next decision."""
        dying = [plan.pool.jobs[task.job.id] for task in plan.fleet.dying]
        for job in dying:
            if job.tasks[0].dying:
                self._odd.setdefault(job.account, set()).add(job)
        for job in dying:
            self.standing(job.account)
        self.move_on(plan.claimants, ())
        self._unasked = [user for user, dru in self._drus.items() if dru > self._safe]
        self._first_beyond = math.inf
        """The first event since which some user is beyond their share, of those asked so far."""

    @property
    def anyone_beyond(self) -> bool:
        return bool(self._highest) and self._drus[self._highest[0]] > self._safe

    def standing(self, account: Account) -> Standing:
        if account not in self._standings:
            share = self._accounts.divisors(account, self._split)
            self._set(account, Standing.of(account, share, self._odd.get(account, frozenset())))
        return self._standings[account]

    def move_on(self, claimants: Iterable[Entry], victims: Iterable[Entry]) -> None:
        for victim in victims:
            self._set(victim.account, self.standing(victim.account).losing(victim))
        for claimant in claimants:
            self._set(claimant.account, self.standing(claimant.account).gaining(claimant))
        self._backfilled = None
        self._highest = heapq.nlargest(2, self._drus, key=self._drus.__getitem__)

    def floor(self, claimant: Entry) -> float:
        """Only a task whose DRU is above this may yield to the claimant."""
        dru = self.standing(claimant.account).dru_of(claimant)
        floor = dru + self._rules.min_dru_diff
        if dru <= 1 and (claimant.promoted_at is not None or self.is_newcomer(claimant)):
            # Only these may take from anyone who is beyond their share. Among users who waited
            # side by side, that would only undo what the queue has just decided.
            floor = min(floor, 1)
        return max(floor + _ROUNDING, self._safe)

    def may_claim(self, claimant: Entry, floor: float) -> bool:
        if any(self._drus[user] > floor for user in self._highest if user is not claimant.account):
            return True
        own = self.standing(claimant.account)
        return own.dru > floor and own.outranked_by(claimant)

    def is_newcomer(self, claimant: Entry) -> bool:
        """Within its share, and some other user was beyond theirs before it began to wait."""
        if self.standing(claimant.account).dru_of(claimant) > 1 + _ROUNDING:
            return False
        waits_since = claimant.account.waits_since
        while self._first_beyond >= waits_since and self._unasked:
            since = self.standing(self._unasked.pop()).beyond_since(self._safe)
            self._first_beyond = min(self._first_beyond, since)
        return self._first_beyond < waits_since

    def is_shut_out(self, claimant: Entry) -> bool:
        """Its owner runs nothing, while someone is far beyond their share."""
        own = self.standing(claimant.account)
        return not (own.in_turn or own.backfilled) and self._drus[self._highest[0]] >= _FAR_BEYOND

    def candidates(self, claimant: Entry, floor: float, *, shut_out: bool) -> Iterator[Entry]:
        """Backfilled jobs whatever their DRU, then the others down to `floor`. Least loss first."""
        if self._backfilled is None:
            lanes = (self.standing(u).by_descending_dru(backfilled=True) for u in self._backfilling)
            self._backfilled = self._merged(lanes)
        self._backfilled, backfilled = tee(self._backfilled)
        beyond = (self.standing(u).beyond(floor, self._safe) for u in self._over(claimant, floor))
        return self._yielding(claimant, chain(backfilled, self._merged(beyond)), shut_out=shut_out)

    def less_urgent(self, victim: Entry, claimant: Entry, floor: float) -> Iterator[Entry]:
        """The candidates in turn that the victim's owner cares less about."""
        beyond = self.standing(victim.account).beyond(floor, self._safe)
        lower = takewhile(lambda ranked: ranked[1].priority < victim.priority, beyond)
        return self._yielding(claimant, lower, shut_out=False)

    def _over(self, claimant: Entry, floor: float) -> Iterator[Account]:
        # Gpus that would only stand idle are no reason to stop their job.
        by_gpus = claimant.need.gpus or self._plan.pool.settings.dru_mode == "gpu"
        for user in [user for user, dru in self._drus.items() if dru > floor]:
            standing = self.standing(user)
            usage = standing.usage
            if by_gpus or not usage.gpus or standing.share.dru(usage._replace(gpus=0)) > floor:
                yield user

    def _merged(self, lanes: Iterable[Iterator[_Ranked]]) -> Iterator[_Ranked]:
        loss = self._loss
        yield from heapq.merge(*lanes, key=lambda item: (loss(item[1]), -item[0], -item[1].number))

    def _yielding(
        self, claimant: Entry, ranked: Iterable[_Ranked], *, shut_out: bool
    ) -> Iterator[Entry]:
        # It may not preempt in return a job that it made way for, or the two could go on for ever.
        # One that has starved may, since nothing then preempts it again.
        attempts = claimant.record.attempts if claimant.promoted_at is None else ()
        made_way_for = {attempt.stop.for_job for attempt in attempts if attempt.stop}
        for dru, job in ranked:
            often = job.preemptions >= SPARED_AFTER and not (shut_out and dru >= _FAR_BEYOND)
            self.passed_over_spared |= often
            if often or job.record.attempts[-1].protected or job.id in made_way_for:
                continue
            if job.account is not claimant.account or job.priority < claimant.priority:
                yield job

    def _set(self, account: Account, standing: Standing) -> None:
        self._standings[account] = standing
        if standing.usage.cpus or account in self._drus:
            self._drus[account] = standing.dru


def _without(jobs: tuple[Entry, ...], job: Entry) -> tuple[Entry, ...]:
    index = len(jobs) - 1 - indexOf(reversed(jobs), job)  # Victims are near the end.
    return jobs[:index] + jobs[index + 1 :]
