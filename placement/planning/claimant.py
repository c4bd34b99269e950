"""One job's claim: whom it may displace, where, and whether that passes the test."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, takewhile
from typing import NamedTuple

import numpy as np

from placement.model.units import MINUTE
from placement.packing.amounts import Mask
from placement.planning.displaceable import Displaceable, Ground, Victim, cheapest_first
from placement.planning.exchange import Exchange, by_host
from placement.planning.guards import Guards
from placement.planning.plan import Plan
from placement.planning.preemption import Weighing, gain, price, work_done
from placement.planning.timeline import LATE
from placement.planning.victims import Eviction, cheapest_eviction
from placement.queue.accounts import Account
from placement.queue.entry import Entry
from placement.queue.usage import WHOLE_SHARE
from placement.rules.eligibility import lasting
from placement.rules.filters import EXTENDERS, MAINTENANCE, are_peers
from placement.rules.pods import NODES
from placement.rules.request import Moment

_GUARANTEE_PATIENCE = MINUTE / 2
"""A job within a guarantee waits so long for room that should come by itself."""
_LONGEST_PAUSE = 15 * MINUTE
"""Before a refused claim is weighed again, since waiting adds to its gain."""


class Proposal(NamedTuple):
    """A claim that could be made, if it pays."""

    eviction: Eviction
    weighing: Weighing
    reason: str
    """The grounds and the test, in words that suit both the victims and the claimant."""


class Claimant:
    def __init__(
        self, entry: Entry, plan: Plan, guards: Guards, displaceable: Displaceable
    ) -> None:
        self.again_at = math.inf
        """When time alone may change the answer."""
        self._entry, self._plan, self._now = entry, plan, plan.now
        self._guards, self._displaceable = guards, displaceable
        self._grounds: dict[Ground, str] = {}

    def by_guarantee(self, team: Account) -> Proposal | None:
        if not self._has_waited(0):
            return None
        # Siblings that borrow may have filled the quota of a team above.
        if (for_quota := self._to_meet_quota(self._displaceable.borrowing(team))) is None:
            return None
        saved = self._time_saved(for_quota)
        latest = self._entry.queued_at + _GUARANTEE_PATIENCE
        if self._now + saved <= latest > self._now:
            self.again_at = latest
            return None if for_quota else self._left_by_others(saved)
        self._grounds[Ground.GUARANTEE] = f"team {team.name} takes back its guarantee"
        with self._as_if_gone(for_quota):
            eviction = self._take_back(team)
        if eviction is None:
            return None
        agents, victims = eviction
        elsewhere = [it for it in for_quota if all(t.agent not in agents for t in it.job.tasks)]
        victims += [each for each in for_quota if each not in elsewhere]
        victims += self._to_meet_quota(elsewhere, beside=victims) or ()
        return self._propose(Eviction(agents, victims), Weighing(saved, 0, 1, 0))

    def by_the_test(
        self, *, reclaims: bool, rebalances: bool, at_any_cost: bool = False
    ) -> Proposal | None:
        """None if it may displace nobody, or nobody yet, or nobody that it could pay for."""
        lists = self._candidates(reclaims=reclaims, rebalances=rebalances)
        if not lists:
            return None
        if (for_quota := self._to_meet_quota(self._displaceable.less_urgent(self._entry))) is None:
            return None
        with self._as_if_gone(for_quota):
            return self._weigh(self._staying(lists), for_quota, at_any_cost=at_any_cost)

    def _take_back(self, team: Account) -> Eviction | None:
        entry, displaceable, hosts = self._entry, self._displaceable, self._clearable()
        if (kind := (team, entry.shape())) not in displaceable.by_host:
            if eviction := self._evict(self._staying([displaceable.borrowing(team)]), hosts):
                return eviction
            displaceable.by_host[kind] = by_host([*displaceable.of_other_teams(team)], entry)
        eviction = Exchange(self._plan, team).eviction(
            lambda: self._staying([displaceable.by_host[kind]]), partial(self._evict, hosts=hosts)
        )
        if eviction:
            displaceable.cover_anew()
        return eviction

    @contextmanager
    def _as_if_gone(self, victims: list[Victim]) -> Iterator[None]:
        tasks = [task for each in victims for task in each.job.tasks if not task.dying]
        self._plan.timeline.evict(tasks)
        yield
        self._plan.timeline.spare(tasks)

    def _candidates(self, *, reclaims: bool, rebalances: bool) -> list[Iterable[Victim]]:
        entry, settings, hosts = self._entry, self._plan.pool.settings, self._usable()
        lists: list[Iterable[Victim]] = []
        if rebalances:
            for account, dru, victims in self._displaceable.beyond_share(entry, hosts):
                lists.append(victims)
                words = (
                    f"{account.title} gets {dru:.0%} of their fair share, from those beyond theirs"
                )
                self._grounds.setdefault(Ground.FAIR_SHARE, words)
            if less_urgent := [*self._displaceable.less_urgent(entry)]:
                lists.append(less_urgent)
                words = (
                    f"{entry.job.user}'s tasks make way for their job of priority {entry.priority}"
                )
                self._grounds[Ground.PRIORITY] = words
            if lists and not self._has_waited(settings.rebalancer.patience):
                lists.clear()
        fronted = entry.fronted_at is not None
        if reclaims and self._has_waited(0 if fronted else settings.backfill.reclaim_after):
            lists.append(self._displaceable.backfilled(entry, hosts))
            head = "an operator put first" if fronted else "heads the queue"
            self._grounds[Ground.BACKFILLED] = f"backfilled tasks make way for the job that {head}"
        return lists

    def _has_waited(self, seconds: float) -> bool:
        due = max(self._entry.queued_at + seconds, self._entry.claim_after)
        if self._now < due:
            self.again_at = min(self.again_at, due)
        return self._now >= due

    def _to_meet_quota(
        self, candidates: Iterable[Victim], beside: Iterable[Victim] = ()
    ) -> list[Victim] | None:
        """The cheapest that must go, with those `beside`, before every quota admits it."""
        entry, plan = self._entry, self._plan
        if plan.allowance.admits(entry):
            return []

        def is_enough(victims: list[Victim]) -> bool:
            return plan.allowance.admits(entry, [*(each.job for each in victims), *leaving])

        tasks = (task for tasks in plan.timeline.leaving.values() for task in tasks)
        leaving = {plan.pool.jobs[task.job.id] for task in tasks} | {each.job for each in beside}
        top = entry.account.path[-1]
        kin = self._staying([(each for each in candidates if each.job.account.path[-1] is top)])
        victims: list[Victim] = []
        while not is_enough(victims):  # Twice as many each time, and then the needless are spared.
            if not (more := [*islice(kin, len(victims) + 1)]):
                return None
            victims += more
        for victim in victims[::-1]:
            if is_enough(rest := [each for each in victims if each is not victim]):
                victims = rest
        return victims

    def _weigh(
        self, candidates: Iterator[Victim], for_quota: list[Victim], *, at_any_cost: bool
    ) -> Proposal | None:
        entry, pool, now = self._entry, self._plan.pool, self._now
        rules, supply = pool.settings.rebalancer, pool.fleet.supply()
        cheapest = self._with_enough_cpus(candidates)
        if cheapest is None:
            return None
        saved = self._time_saved(for_quota)
        # Its room may not come on time. The longer it has waited, the less a moment matters.
        pause = min(max(saved + LATE, (now - entry.queued_at) / 10), _LONGEST_PAUSE)
        self.again_at = min(self.again_at, now + pause)
        if saved <= rules.patience:
            return None if for_quota else self._left_by_others(saved)
        gained = gain(entry, supply, saved, now)
        lately = pool.lost_work.lately(now) + self._plan.lost
        budget = gained / price(lately, rules.waste) if rules.waste else 0
        if at_any_cost:
            budget = math.inf
        elif cheapest and cheapest[-1].cost > budget:
            return None
        affordable = takewhile(lambda victim: victim.cost <= budget, chain(cheapest, candidates))
        eviction = self._evict(affordable, self._unguarded(self._clearable()))
        if eviction is None or not (victims := for_quota + eviction.victims):
            return None
        lost = sum(work_done(each.job, supply, now) for each in victims)
        weighing = Weighing(saved, gained, price(lately + lost, rules.waste), eviction.cost[0])
        return self._propose(Eviction(eviction.agents, victims), weighing)

    def _with_enough_cpus(self, candidates: Iterator[Victim]) -> list[Victim] | None:
        """The first that, with all the idle cpus, would cover its need. Most claims fail here."""
        plan, taken = self._plan, list[Victim]()
        lack = self._entry.total.cpus - plan.fleet.spare_cpus()
        lack -= sum(task.held.cpus for tasks in plan.timeline.leaving.values() for task in tasks)
        while lack > 0:
            if (victim := next(candidates, None)) is None:
                return None
            taken.append(victim)
            lack -= victim.job.total.cpus
        return taken

    def _time_saved(self, for_quota: list[Victim]) -> float:
        entry, plan, now = self._entry, self._plan, self._now
        start = plan.timeline.soonest(entry, plan.runnable.rows_of(entry))
        ends = (each.job.tasks[0].end(now, by_limit=not plan.pool.reclaims) for each in for_quota)
        return max([start.at if start else math.inf, *ends]) - now

    def _left_by_others(self, saved: float) -> Proposal | None:
        """What victims free beyond the need that they die for goes to the next claimant."""
        if (unclaimed := self._plan.unclaimed) is None:
            return None
        eviction = self._evict((), self._unguarded(self._clearable()) & ~unclaimed)
        return self._propose(eviction, Weighing(saved, 0, 1, 0)) if eviction else None

    def _evict(self, candidates: Iterable[Victim], hosts: Mask) -> Eviction | None:
        entry, plan = self._entry, self._plan
        if not hosts.any():
            return None
        if entry.failed_on:
            candidates, elsewhere = [*candidates], hosts & ~plan.fleet.named(entry.failed_on)
            if eviction := cheapest_eviction(plan, entry, elsewhere, candidates):
                return eviction
        return cheapest_eviction(plan, entry, hosts, candidates)

    def _propose(self, eviction: Eviction, weighing: Weighing) -> Proposal:
        used = {each.ground for each in eviction.victims}
        words = [text for ground, text in self._grounds.items() if ground in used]
        return Proposal(eviction, weighing, "; ".join([*words, str(weighing)]))

    def _staying(self, lists: list[Iterable[Victim]]) -> Iterator[Victim]:
        for victim in cheapest_first(lists):
            self._displaceable.steps += 1
            if not self._is_leaving(victim.job):
                yield victim

    def _is_leaving(self, job: Entry) -> bool:
        task = job.tasks[0]
        return task in self._plan.timeline.leaving.get(task.agent, ())

    def _usable(self) -> Mask | None:
        """The hosts on which shares are measured for the job. None stands for all."""
        entry, plan, fleet = self._entry, self._plan, self._plan.fleet
        if entry.filters or entry.extenders:
            hosts = plan.runnable.hosts_of(entry) & ~fleet.mask(entry.vetoed_on)
        elif NODES not in entry.rules and fleet.suits_all(entry.need, entry.job.constraints):
            return None
        else:
            hosts = lasting(entry, plan.moment)
        return None if np.count_nonzero(hosts) == len(fleet.by_id) else hosts

    def _clearable(self) -> Mask:
        """The hosts on which it makes sense to preempt for the job."""
        entry, plan = self._entry, self._plan
        fleet, settings = plan.fleet, plan.pool.settings
        hosts, others = plan.runnable.hosts_of(entry), chain(plan.claimants, plan.clearings)
        if entry.rules and any(are_peers(entry, other.job) for other in others):
            hosts[:] = False  # Where that peer starts decides where this job may.
        if fleet.any_maintenance:
            after_grace = Moment(fleet, self._now + settings.preemption.grace)
            hosts &= MAINTENANCE.mask(entry, after_grace, hosts)
        if EXTENDERS in entry.rules:
            judged = EXTENDERS.judged(entry, plan.moment, hosts, settings.rebalancer.interval)
            if (judged != hosts).any():
                plan.questions[entry] = None
            hosts = judged
        if fleet.resting or entry.vetoed_on:
            hosts &= ~fleet.mask((*fleet.resting, *entry.vetoed_on))
        return hosts

    def _unguarded(self, hosts: Mask) -> Mask:
        """Earlier guards are respected, but for those of owners beyond their share."""
        own, shares = self._entry.account.path, self._displaceable.shares
        for guard in self._guards.current():
            theirs = guard.entry.account.path
            rival = next((each for each in reversed(theirs) if each not in own), theirs[0])
            if shares.dru(rival) * WHOLE_SHARE <= 1:
                hosts[[*guard.slack]] = False
        return hosts
