"""Claims: a job that does not fit has room cleared for it, if that passes the test."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from typing import NamedTuple

import numpy as np

from placement.model.records import Stop, StopCause
from placement.model.resources import total
from placement.model.units import MINUTE
from placement.packing.amounts import Mask
from placement.planning.displaceable import Displaceable, Ground, Victim, cheapest_first
from placement.planning.guards import Guards
from placement.planning.plan import Clearing, Plan
from placement.planning.preemption import Weighing, gain, price, work_done
from placement.planning.timeline import LATE
from placement.planning.victims import Eviction, cheapest_eviction, spare_if_needless
from placement.queue.accounts import WHOLE_SHARE, Account
from placement.queue.entry import Entry
from placement.queue.ranking import DruRanking
from placement.rules.eligibility import lasting
from placement.rules.filters import EXTENDERS, MAINTENANCE, are_peers
from placement.rules.request import Moment

_MAX_STEPS = 300_000
"""Tasks that one plan may weigh in all, so that hopeless claims cannot stall the engine."""
_LONGEST_PAUSE = 15 * MINUTE
"""Before a refused claim is weighed again, since waiting adds to its gain."""


class Claim(NamedTuple):
    eviction: Eviction
    weighing: Weighing
    dru: float
    """Of the claimant's owner, with it."""


class Claims:
    """Those of one plan. Each owner's jobs may claim in turn, until one is refused."""

    def __init__(self, plan: Plan, guards: Guards, *, rebalancing: bool) -> None:
        self.plan = plan
        self.rebalancing = rebalancing
        self._guards = guards
        self._displaceable: Displaceable | None = None
        self._refused: set[Account] = set()
        self._victims = 0
        self._lost = 0.0

    def weigh(self, entry: Entry, *, is_head: bool = False) -> bool:
        """Returns whether room is being cleared for it."""
        plan = self.plan
        if plan.is_claiming(entry):
            return True
        reclaims = is_head and plan.pool.reclaims and bool(plan.pool.queue.backfilled)
        if not (reclaims or self.rebalancing) or entry.account in self._refused:
            return False
        claim = self.best_claim(entry, reclaims=reclaims)
        if claim and claim.weighing.pays:
            self._make(entry, claim)
            return True
        self._refused.add(entry.account)
        return False

    def conclude(self) -> None:
        """Give the owners further back their turn, and spare whom later victims made needless."""
        plan = self.plan
        for line in self._other_lines() if self.rebalancing else ():
            for entry in line:
                if not (self.rebalancing and self.weigh(entry)):
                    break
        for claimant, _, victims, _ in reversed(plan.clearings.values()):
            if len(plan.clearings) > 1 and not claimant.account.capped:
                victims[:] = [job for job in victims[::-1] if not spare_if_needless(plan, job)]

    def best_claim(
        self, entry: Entry, *, reclaims: bool, at_any_cost: bool = False
    ) -> Claim | None:
        """None if it may displace nobody, or nobody yet, or nobody that it could pay for."""
        plan, rules = self.plan, self.plan.pool.settings.rebalancer
        if self._displaceable is None:
            self._displaceable = Displaceable(plan)
        if self._victims >= rules.max_victims or self._displaceable.steps > _MAX_STEPS:
            self.rebalancing, plan.rebalance_at = False, plan.now
            return None
        dru, lists = self._candidates(self._displaceable, entry, reclaims=reclaims)
        if not (lists and entry.job.preempts):
            return None
        for_quota = self._to_meet_quota(entry, self._displaceable)
        if for_quota is None:
            return None
        tasks = [task for each in for_quota for task in each.job.tasks if not task.dying]
        plan.timeline.evict(tasks)
        claim = self._search(entry, dru, lists, for_quota, at_any_cost=at_any_cost)
        plan.timeline.spare(tasks)
        return claim

    def _candidates(
        self, displaceable: Displaceable, entry: Entry, *, reclaims: bool
    ) -> tuple[float, list[Iterable[Victim]]]:
        plan, settings, dru = self.plan, self.plan.pool.settings, math.inf
        hosts = self._usable(entry)
        lists: list[Iterable[Victim]] = []
        if reclaims:
            since = entry.queued_at if entry.fronted_at is None else -math.inf
            due = max(since + settings.backfill.reclaim_after, entry.claim_after)
            if plan.now < due:
                plan.reclaim_at = due
            elif backfilled := displaceable.backfilled(entry, hosts):
                lists.append(backfilled)
        if self.rebalancing:
            dru, beyond = displaceable.beyond_share(entry, hosts)
            first, less_urgent = [*islice(beyond, 1)], displaceable.less_urgent(entry)
            due = max(entry.queued_at + settings.rebalancer.patience, entry.claim_after)
            if (first or less_urgent) and plan.now < due:
                plan.rebalance_at = min(plan.rebalance_at, due)
            elif first or less_urgent:
                lists += less_urgent, chain(first, beyond)
        return dru, lists

    def _usable(self, entry: Entry) -> Mask | None:
        """The hosts on which shares are measured for the job. None stands for all."""
        plan, fleet = self.plan, self.plan.fleet
        if entry.filters or entry.extenders:
            hosts = plan.runnable.hosts_of(entry) & ~fleet.mask(entry.vetoed_on)
        elif fleet.suits_all(entry.need, entry.job.constraints):
            return None
        else:
            hosts = lasting(entry, plan.moment)
        return None if np.count_nonzero(hosts) == len(fleet.by_id) else hosts

    def _to_meet_quota(self, entry: Entry, displaceable: Displaceable) -> list[Victim] | None:
        """Its owner's less urgent jobs that must go before the quota admits it."""
        plan = self.plan
        if plan.allowance.admits(entry):
            return []

        def is_enough(victims: list[Victim]) -> bool:
            jobs = [*(each.job for each in victims), *leaving]
            need = entry.total.minus(total(job.total for job in jobs))
            members = entry.job.gang - sum(job.job.gang for job in jobs)
            return not plan.allowance.excess(entry.account, need, members)

        leaving = [
            job for job in plan.pool.queue.running.get(entry.account, ()) if self._is_leaving(job)
        ]
        victims = [v for v in displaceable.less_urgent(entry) if not self._is_leaving(v.job)]
        if not is_enough(victims):
            return None
        for victim in victims[::-1]:
            if is_enough(rest := [each for each in victims if each is not victim]):
                victims = rest
        return victims

    def _search(
        self,
        entry: Entry,
        dru: float,
        lists: list[Iterable[Victim]],
        for_quota: list[Victim],
        *,
        at_any_cost: bool,
    ) -> Claim | None:
        plan, now, supply = self.plan, self.plan.now, self.plan.fleet.supply()
        start = plan.timeline.soonest(entry, plan.runnable.rows_of(entry))
        ends = (each.job.tasks[0].end(now, by_limit=not plan.pool.reclaims) for each in for_quota)
        saved = max([start.at if start else math.inf, *ends]) - now
        self._weigh_again(entry, saved)
        if saved <= plan.pool.settings.rebalancer.patience:
            if plan.unclaimed is not None and not for_quota:
                # What victims free beyond the need that they die for goes to the next claimant.
                left = cheapest_eviction(plan, entry, self._hosts_for(entry) & ~plan.unclaimed, ())
                if left:
                    return Claim(left, Weighing(saved, 0, 1, 0), dru)
            return None
        gained, lately = (
            gain(entry, supply, saved, now),
            plan.pool.lost_work.lately(now) + self._lost,
        )
        waste = plan.pool.settings.rebalancer.waste
        most = math.inf if at_any_cost else gained / price(lately, waste) if waste else 0
        candidates = takewhile(lambda victim: victim.cost <= most, self._staying(lists))
        first = [*islice(candidates, 1)]
        if not (first or for_quota):
            return None
        eviction = self._evict(entry, chain(first, candidates))
        if eviction is None or not (victims := for_quota + eviction.victims):
            return None
        lost = sum(work_done(each.job, supply, now) for each in victims)
        weighing = Weighing(saved, gained, price(lately + lost, waste), eviction.cost[0])
        return Claim(eviction._replace(victims=victims), weighing, dru)

    def _evict(self, entry: Entry, candidates: Iterable[Victim]) -> Eviction | None:
        plan, hosts = self.plan, self._hosts_for(entry)
        if not hosts.any():
            return None
        if entry.failed_on:
            candidates = [*candidates]
            elsewhere = hosts & ~plan.fleet.named(entry.failed_on)
            if eviction := cheapest_eviction(plan, entry, elsewhere, candidates):
                return eviction
        return cheapest_eviction(plan, entry, hosts, candidates)

    def _staying(self, lists: list[Iterable[Victim]]) -> Iterator[Victim]:
        assert self._displaceable
        for victim in cheapest_first(*lists):
            self._displaceable.steps += 1
            if not self._is_leaving(victim.job):
                yield victim

    def _is_leaving(self, job: Entry) -> bool:
        task = job.tasks[0]
        return task in self.plan.timeline.leaving.get(task.agent, ())

    def _hosts_for(self, entry: Entry) -> Mask:
        """Where it makes sense to preempt for the job, and no earlier guard forbids it."""
        plan, fleet, settings = self.plan, self.plan.fleet, self.plan.pool.settings
        hosts = plan.runnable.hosts_of(entry)
        if entry.rules and any(
            are_peers(entry, job.job) for job in (*plan.claimants, *plan.clearings)
        ):
            hosts[:] = False  # Where that peer starts decides where this job may.
        if fleet.any_maintenance:
            hosts &= MAINTENANCE.mask(
                entry, Moment(fleet, plan.now + settings.preemption.grace), hosts
            )
        if EXTENDERS in entry.rules:
            judged = EXTENDERS.judged(entry, plan.moment, hosts, settings.rebalancer.interval)
            if (judged != hosts).any():
                plan.questions[entry] = None
            hosts = judged
        if fleet.resting or entry.vetoed_on:
            hosts &= ~fleet.mask((*fleet.resting, *entry.vetoed_on))
        accounts = plan.pool.queue.accounts
        for guard in self._guards.current():
            if accounts.dru(guard.entry.account, fleet.supply()) * WHOLE_SHARE <= 1:
                hosts[[*guard.slack]] = False
        return hosts

    def _weigh_again(self, entry: Entry, saved: float) -> None:
        """Its room may not come on time. The longer it has waited, the less a moment matters."""
        plan = self.plan
        pause = min(max(saved + LATE, (plan.now - entry.queued_at) / 10), _LONGEST_PAUSE)
        if self.rebalancing:
            plan.rebalance_at = min(plan.rebalance_at, plan.now + pause)
        else:
            plan.reclaim_at = plan.now + pause

    def _make(self, entry: Entry, claim: Claim) -> None:
        plan, (agents, victims) = self.plan, claim.eviction
        jobs, grounds = [each.job for each in victims], {each.ground for each in victims}
        cause = StopCause.RECLAIM if grounds == {Ground.BACKFILLED} else StopCause.REBALANCE
        stop = Stop(cause, describe(entry, claim), entry.id, entry.job.user)
        self._victims += len(jobs)
        self._lost += sum(work_done(job, plan.fleet.supply(), plan.now) for job in jobs)
        plan.clear(Clearing(entry, agents, jobs, stop))

    def _other_lines(self) -> Iterator[Iterable[Entry]]:
        """Of many owners, each pass takes the next few."""
        plan, queue = self.plan, self.plan.pool.queue
        assert isinstance(queue.ranking, DruRanking)
        owners, most = queue.ranking.lines, plan.pool.settings.rebalancer.max_claimants
        skip = plan.pool.rebalancings * most % len(owners) if len(owners) > most else 0
        for account in islice(chain(islice(owners, skip, None), owners), min(most, len(owners))):
            if account.queued and account not in self._refused and self.rebalancing:
                ranked = queue.ranking.line_of(account, plan.now)
                waiting = (job for job in ranked if not (job.tasks or job in plan.placements))
                yield filter(plan.runnable.has_a_host, islice(waiting, plan.pool.window.max))


def describe(claimant: Entry, claim: Claim) -> str:
    """The grounds and the test, in words that suit both the victims and the claimant."""
    owner, grounds = claimant.job.user, {each.ground for each in claim.eviction.victims}
    head = "an operator put first" if claimant.fronted_at is not None else "heads the queue"
    words = {
        Ground.PRIORITY: f"{owner} gave that job the higher priority of {claimant.priority}",
        Ground.BACKFILLED: f"backfilled tasks make way for the job that {head}",
        Ground.FAIR_SHARE: f"with that job, {owner} is at {claim.dru:.0%} of their fair share",
    }
    return "; ".join(
        [*(words[ground] for ground in Ground if ground in grounds), str(claim.weighing)]
    )
