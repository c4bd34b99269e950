"""Which running jobs a claimant may displace, and what each would cost it."""

import heapq
import math
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from placement.model.pods import Preemptible
from placement.model.resources import NOTHING, Resources, total
from placement.packing.amounts import Mask
from placement.planning.plan import Plan
from placement.planning.preemption import loss
from placement.queue.accounts import WHOLE_SHARE, Account, Divisors
from placement.queue.entry import Entry, Status


class Ground(Enum):
    PRIORITY = auto()
    """Its owner, the claimant's too, has said that it matters less."""
    BACKFILLED = auto()
    """It went ahead of the head."""
    FAIR_SHARE = auto()
    """Its owner has their share without it."""


class Victim(NamedTuple):
    """They sort cheapest first."""

    cost: float
    """What the claimant must pay for. Nothing, if someone has stated that it comes first."""
    loss: float
    newest_first: int
    id: str
    job: Entry
    ground: Ground


class Displaceable:
    """For one plan. What is worked out for one claimant serves the next."""

    def __init__(self, plan: Plan) -> None:
        self.steps = 0
        """Tasks weighed so far."""
        self._plan = plan
        self._supply = plan.fleet.supply()
        self._by_hosts: dict[bytes, _Shares] = {}
        self._coming: dict[Account, Resources] = {}
        self._counted: set[Entry] = set()

    def backfilled(self, head: Entry, hosts: Mask | None) -> list[Victim]:
        plan, backfilled = self._plan, self._plan.pool.queue.backfilled
        due_for_upgrade = {*takewhile(lambda job: job is not head, plan.ranked())}
        jobs = backfilled if hosts is None else [j for j in self._jobs_on(hosts) if j in backfilled]
        weight = head.fronted_at is None
        jobs = [job for job in jobs if job.job.preemptible is Preemptible.YES]
        staying = (job for job in jobs if job not in due_for_upgrade and not job.tasks[0].dying)
        return sorted(self._victim(job, weight, Ground.BACKFILLED) for job in staying)

    def less_urgent(self, claimant: Entry) -> list[Victim]:
        own = self._plan.pool.queue.running.get(claimant.account, ())
        lower = [job for job in own if job.priority < claimant.priority]
        lower = [job for job in lower if job.job.preemptible is not Preemptible.NO]
        if not lower:
            return []
        return sorted(self._in_order_of_going((job, 0) for job in _first_to_go(lower)))

    def beyond_share(self, claimant: Entry, hosts: Mask | None) -> tuple[float, Iterator[Victim]]:
        """The claimant's DRU with this job, and the victims. Shares are those of these hosts."""
        plan, account = self._plan, claimant.account
        key = b"" if hosts is None else hosts.tobytes()
        if key not in self._by_hosts:
            self._by_hosts[key] = self._shares_on(hosts)
        shares = self._by_hosts[key]
        owners = len(plan.pool.queue.accounts.active)
        if hosts is not None:
            owners = len(shares.used) + (account not in shares.used)
        used = total((shares.used.get(account, NOTHING), self._coming_for(account), claimant.total))
        ours = self._share_of(account, shares, owners).dru(used)
        if ours * WHOLE_SHARE > 1:
            return ours, iter(())
        if owners not in shares.victims:
            shares.victims[owners] = self._beyond(shares, owners)
        return ours, (
            victim._replace(cost=victim.cost * ours)
            for victim, theirs in shares.victims[owners]
            if theirs >= ours * WHOLE_SHARE and victim.job.account is not account
        )

    def _shares_on(self, hosts: Mask | None) -> "_Shares":
        fleet, jobs = self._plan.fleet, self._plan.pool.queue.running
        if hosts is None:
            return _Shares(self._supply, {account: account.used for account in jobs}, {**jobs}, {})
        shares = _Shares(fleet.supply_of(hosts), {}, {}, {})
        there: dict[Account, list[Entry]] = {}
        for job, held in self._jobs_on(hosts).items():
            shares.used[job.account] = shares.used.get(job.account, NOTHING).plus(held)
            there.setdefault(job.account, []).append(job)
        shares.jobs.update(there)
        return shares

    def _beyond(self, shares: "_Shares", owners: int) -> list[tuple[Victim, float]]:
        """Each with its owner's DRU without it, by which its cost is divided."""
        found: list[tuple[Victim, float]] = []
        safe = self._plan.pool.settings.rebalancer.safe_dru_threshold * WHOLE_SHARE
        for account, used in shares.used.items():
            share = self._share_of(account, shares, owners)
            if share.dru(used) <= safe:
                continue
            jobs, theirs = [*shares.jobs[account]], {}
            self.steps += len(jobs)
            used = used.minus(total(job.total for job in jobs if job.tasks[0].dying))
            for job in _first_to_go(jobs):
                dru = share.dru(without := used.minus(job.total))
                spared = (
                    job.job.preemptible is not Preemptible.YES or job.record.attempts[-1].protected
                )
                if dru >= safe and dru > 0 and not spared:
                    used, theirs[job] = without, dru
            victims = self._in_order_of_going((job, 1 / dru) for job, dru in theirs.items())
            found += zip(victims, theirs.values(), strict=True)
        return sorted(found)

    def _share_of(self, account: Account, shares: "_Shares", owners: int) -> Divisors:
        return self._plan.pool.queue.accounts.share_of_part(
            account, shares.supply, self._supply, owners
        )

    def _in_order_of_going(self, weighted: Iterable[tuple[Entry, float]]) -> Iterator[Victim]:
        """One owner's jobs. None comes cheaper than one that its owner would lose first."""
        kind, floor, dearest = None, (0.0, 0.0), (0.0, 0.0)
        for job, weight in weighted:
            if (job.status, job.priority) != kind:
                kind, floor = (job.status, job.priority), dearest
            victim = self._victim(job, weight, Ground.FAIR_SHARE if weight else Ground.PRIORITY)
            if victim[:2] <= floor:
                victim = victim._replace(cost=floor[0], loss=math.nextafter(floor[1], math.inf))
            dearest = max(dearest, victim[:2])
            yield victim

    def _victim(self, job: Entry, weight: float, ground: Ground) -> Victim:
        lost = loss(job, self._supply, self._plan.now)
        return Victim(lost * weight, lost, -job.number, job.id, job, ground)

    def _jobs_on(self, hosts: Mask) -> dict[Entry, Resources]:
        """With what each holds there."""
        plan, found = self._plan, dict[Entry, Resources]()
        for row in np.flatnonzero(hosts).tolist():
            for task in plan.fleet.agents[row].tasks:
                if task.job.pool == plan.pool.name:
                    job = plan.pool.jobs[task.job.id]
                    found[job] = found[job].plus(task.held) if job in found else task.held
        self.steps += len(found)
        return found

    def _coming_for(self, account: Account) -> Resources:
        """What the plan has placed for it, and what is claimed for it."""
        plan = self._plan
        for job in {*plan.placements, *plan.claimants, *plan.clearings} - self._counted:
            self._counted.add(job)
            self._coming[job.account] = self._coming.get(job.account, NOTHING).plus(job.total)
        return self._coming.get(account, NOTHING)


class _Shares(NamedTuple):
    """Of some hosts."""

    supply: Resources
    used: dict[Account, Resources]
    jobs: dict[Account, Iterable[Entry]]
    victims: dict[int, list[tuple[Victim, float]]]
    """By the number of owners among whom the hosts are split."""


def cheapest_first(*lists: Iterable[Victim]) -> Iterator[Victim]:
    """Each job once, on its cheapest ground."""
    seen: set[Entry] = set()
    for victim in heapq.merge(*lists, key=lambda victim: victim[:4]):
        if victim.job not in seen:
            seen.add(victim.job)
            yield victim


def _first_to_go(jobs: Iterable[Entry]) -> list[Entry]:
    """Of one owner's, given oldest first: the backfilled, then the least urgent and youngest."""
    staying = [job for job in jobs if not job.tasks[0].dying][::-1]
    return sorted(
        staying,
        key=lambda job: (
            job.status is not Status.BACKFILLED,
            job.priority,
            -job.tasks[0].launched_at,
        ),
    )
