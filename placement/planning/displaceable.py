"""Which running jobs a claimant may displace, and what each would cost it."""

import heapq
import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from copy import copy
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile, tee
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from placement.model.devices import charged
from placement.model.pods import Preemptible
from placement.model.resources import NOTHING, Resources, total
from placement.packing.amounts import Mask
from placement.planning.guarantees import guaranteed
from placement.planning.plan import Plan
from placement.planning.preemption import loss
from placement.queue.accounts import Account
from placement.queue.entry import Entry, Status
from placement.queue.shares import Shares
from placement.queue.usage import WHOLE_SHARE, Divisors


class Ground(Enum):
    GUARANTEE = auto()
    """It runs on room that the claimant's team was promised."""
    PRIORITY = auto()
    """Its owner, the claimant's too, has said that it matters less."""
    BACKFILLED = auto()
    """It went ahead of the head."""
    FAIR_SHARE = auto()
    """Its owner or team has their share without it."""


class Victim(NamedTuple):
    """They sort cheapest first."""

    cost: float
    """What the claimant must pay for. Nothing, if someone has stated that it comes first."""
    loss: float
    newest_first: int
    id: str
    job: Entry
    ground: Ground


_Excess = tuple[Victim, float, Account]
"""A job beyond a share, its account's DRU without it, and that account."""


class _Hosts(NamedTuple):
    """Who has what on some hosts."""

    supply: Resources | None
    jobs: Mapping[Account, Collection[Entry]]
    used: dict[Account, Resources]
    """For teams too."""
    beyond_share: dict[tuple[Account, Divisors], Iterator[_Excess]]
    """By parent and split. Each claimant reads a copy."""


class Displaceable:
    """For one plan. What is worked out for one claimant serves the next."""

    def __init__(self, plan: Plan) -> None:
        self.steps = 0
        """Tasks weighed so far."""
        self._plan, self._queue = plan, plan.pool.queue
        self._supply = plan.fleet.supply()
        self.shares = Shares(self._queue.accounts, self._supply)
        self._safe_dru = self._queue.settings.rebalancer.safe_dru_threshold * WHOLE_SHARE
        self._by_hosts: dict[bytes, _Hosts] = {}
        self.by_host: dict[Hashable, list[Victim]] = {}
        """For the teams and shapes that have found borrowed room too scattered."""

    def borrowing(self, team: Account) -> Iterator[Victim]:
        return (each for each in self.of_other_teams(team) if self._yields_to(team, each.job))

    def of_other_teams(self, team: Account) -> Iterator[Victim]:
        """Within their guarantees too."""
        return (victim for victim in self._all_by_loss if team not in victim.job.account.path)

    def cover_anew(self) -> None:
        """A job that a guarantee covered is to go, so that will cover another."""
        vars(self).pop("_guaranteed", None)
        self._by_hosts.clear()

    def less_urgent(self, claimant: Entry) -> Iterator[Victim]:
        own = self._queue.running.get(claimant.account, ())
        lower = (job for job in own if job.priority < claimant.priority)
        going = (job for job in _first_to_go(lower) if job.job.preemptible is not Preemptible.NO)
        yield from sorted(self._in_order_of_going(((job, 0) for job in going), Ground.PRIORITY))

    def backfilled(self, head: Entry, hosts: Mask | None) -> Iterator[Victim]:
        """Lazily, since most claims save too little to be worth a look at their victims."""
        ahead = takewhile(lambda job: job is not head, self._plan.ranked())
        due_for_upgrade = {
            job for job in ahead if job.tasks and not self._plan.has_passed(job, head)
        }
        jobs: Iterable[Entry] = self._queue.backfilled
        if hosts is not None:
            jobs = filter(self._queue.backfilled.__contains__, self._held_on(hosts))
        yield from sorted(
            self._victim(job, head.fronted_at is None, Ground.BACKFILLED)
            for job in jobs
            if job.job.preemptible is Preemptible.YES and not job.tasks[0].dying
            if job not in due_for_upgrade and self._yields_to(head.account, job)
        )

    def beyond_share(
        self, claimant: Entry, hosts: Mask | None
    ) -> Iterator[tuple[Account, float, Iterator[Victim]]]:
        """Its owner, and each team above, that stays within its share of these hosts with it.

        Each comes with that DRU, and with what it may take from its siblings.
        """
        there, shares, path = self._on(hosts), self.shares, claimant.account.path
        if there.supply:
            wanting = {**there.used, **dict.fromkeys(path)}

            def weight_under(parent: Account) -> float:
                return sum(each.weight for each in wanting if each.parent is parent)

            shares = Shares(self._queue.accounts, self._supply, there.supply, weight_under)
        for account in path:
            used = there.used.get(account, NOTHING).plus(self._plan.allowance.coming(account))
            ours = shares.of(account).dru(used.plus(claimant.total))
            if 0 < ours * WHOLE_SHARE <= 1:  # At 0 no share counts it, and victims would be free.
                key = account.parent, shares.split(account.parent)
                if key not in there.beyond_share:
                    [there.beyond_share[key]] = tee(self._beyond(there, account.parent, shares), 1)
                if any(copy(there.beyond_share[key])):
                    yield account, ours, _priced(copy(there.beyond_share[key]), account, ours)

    def _beyond(self, there: _Hosts, parent: Account, shares: Shares) -> Iterator[_Excess]:
        rivals = (
            account
            for account, used in there.used.items()
            if account.parent is parent and shares.of(account).dru(used) > self._safe_dru
        )
        return iter(heapq.merge(*(self._excess_of(each, there, shares) for each in rivals)))

    def _excess_of(self, account: Account, there: _Hosts, shares: Shares) -> Iterator[_Excess]:
        """Cheapest first. The DRU only falls, so it reads on only while one could cost less."""
        users = (
            [user for user in there.jobs if account in user.path] if account.is_team else [account]
        )
        jobs = [job for user in users for job in there.jobs[user]]
        least = min(loss(job, self._supply, self._plan.now) for job in jobs)
        used = there.used[account].minus(total(job.total for job in jobs if job.tasks[0].dying))
        share, drus, read = shares.of(account), dict[Entry, float](), list[_Excess]()

        def not_needed(used: Resources) -> Iterator[tuple[Entry, float]]:
            for job in self._most_used_first(there, users, shares):
                self.steps += 1
                dru = share.dru(without := used.minus(job.total))
                if dru >= self._safe_dru and dru > 0 and self._may_go(job, account.parent):
                    used, drus[job] = without, dru
                    yield job, 1 / dru

        for victim in self._in_order_of_going(not_needed(used), Ground.FAIR_SHARE):
            heapq.heappush(read, (victim, dru := drus[victim.job], account))
            while read and read[0][0].cost < least * (1 / dru):
                yield heapq.heappop(read)
        yield from sorted(read)

    def _may_go(self, job: Entry, under: Account) -> bool:
        protected = job.job.preemptible is not Preemptible.YES or job.record.attempts[-1].protected
        return not protected and self._yields_to(under, job)

    def _most_used_first(
        self, there: _Hosts, users: list[Account], shares: Shares
    ) -> Iterable[Entry]:
        """A team loses the tasks of those members first who have the most."""

        def descending(user: Account) -> Iterator[tuple[float, Entry]]:
            used, share = there.used[user], shares.of(user)
            for job in _first_to_go(there.jobs[user]):
                yield -share.dru(used), job
                used = used.minus(job.total)

        if len(users) == 1:
            return _first_to_go(there.jobs[users[0]])
        return map(itemgetter(1), heapq.merge(*map(descending, users), key=itemgetter(0)))

    def _in_order_of_going(
        self, weighted: Iterable[tuple[Entry, float]], ground: Ground
    ) -> Iterator[Victim]:
        """None comes cheaper than one that its owner would lose first."""
        seen: dict[Account, tuple[object, tuple[float, float], tuple[float, float]]] = {}
        for job, weight in weighted:
            kind, floor, dearest = seen.get(job.account, (None, (0.0, 0.0), (0.0, 0.0)))
            if (job.status, job.priority) != kind:
                kind, floor = (job.status, job.priority), dearest
            victim = self._victim(job, weight, ground)
            if victim[:2] <= floor:
                victim = victim._replace(cost=floor[0], loss=math.nextafter(floor[1], math.inf))
            seen[job.account] = kind, floor, max(dearest, victim[:2])
            yield victim

    def _victim(self, job: Entry, weight: float, ground: Ground) -> Victim:
        lost = loss(job, self._supply, self._plan.now)
        return Victim(lost * weight, lost, -job.number, job.id, job, ground)

    def _yields_to(self, account: Account, job: Entry) -> bool:
        """Work within a guarantee is never preempted for another team."""
        if not self._queue.accounts.any_guarantee:
            return True
        team = self._guaranteed.get(job)
        return team is None or team in account.path

    @cached_property
    def _guaranteed(self) -> dict[Entry, Account]:
        going = {job for clearing in self._plan.clearings.values() for job in clearing.victims}
        return guaranteed(self._queue.accounts, self._queue.running, going)

    @cached_property
    def _all_by_loss(self) -> list[Victim]:
        jobs = (job for jobs in self._queue.running.values() for job in jobs if job.job.borrow)
        going = (job for job in jobs if job.job.preemptible is not Preemptible.NO)
        return sorted(
            self._victim(job, 0, Ground.GUARANTEE) for job in going if not job.tasks[0].dying
        )

    def _on(self, hosts: Mask | None) -> _Hosts:
        key, running = b"" if hosts is None else hosts.tobytes(), self._queue.running
        if key in self._by_hosts:
            return self._by_hosts[key]
        if hosts is None:
            there = _Hosts(
                None, running, {each: each.used for user in running for each in user.path}, {}
            )
        else:
            jobs: dict[Account, list[Entry]] = {}
            there = _Hosts(self._plan.fleet.supply_of(hosts), jobs, {}, {})
            for job, held in self._held_on(hosts).items():
                jobs.setdefault(job.account, []).append(job)
                for account in job.account.path:
                    there.used[account] = there.used.get(account, NOTHING).plus(charged(held))
        self._by_hosts[key] = there
        return there

    def _held_on(self, hosts: Mask) -> dict[Entry, Resources]:
        plan, found = self._plan, dict[Entry, Resources]()
        for row in np.flatnonzero(hosts).tolist():
            for task in plan.fleet.agents[row].tasks:
                if task.job.pool == plan.pool.name:
                    job = plan.pool.jobs[task.job.id]
                    found[job] = found[job].plus(task.held) if job in found else task.held
        self.steps += len(found)
        return found


def _priced(victims: Iterable[_Excess], own: Account, ours: float) -> Iterator[Victim]:
    for victim, theirs, account in victims:
        if account is not own and theirs >= ours * WHOLE_SHARE:
            yield Victim(victim.cost * ours, *victim[1:])


def cheapest_first(lists: Iterable[Iterable[Victim]]) -> Iterator[Victim]:
    """Each job once, on its cheapest ground."""
    seen: set[Entry] = set()
    for victim in heapq.merge(*lists, key=itemgetter(0, 1, 2, 3)):
        if victim.job not in seen:
            seen.add(victim.job)
            yield victim


def _first_to_go(jobs: Iterable[Entry]) -> list[Entry]:
    """Of one owner's: the backfilled, and then the least urgent and youngest."""
    return sorted(
        (job for job in jobs if not job.tasks[0].dying),
        key=lambda job: (
            job.status is not Status.BACKFILLED,
            job.priority,
            -job.tasks[0].launched_at,
            -job.number,
        ),
    )
