"""The rebalancer: preempts for users who are far below their share, and for urgent jobs."""

from collections.abc import Iterable, Iterator, Set
from functools import reduce
from itertools import chain, islice
from typing import NamedTuple

from placement.cluster.agent import Agent
from placement.model.records import Stop, StopCause
from placement.packing.amounts import Mask
from placement.planning.fairness import Fairness, Standing
from placement.planning.forecast import Forecast
from placement.planning.guards import soonest_guard
from placement.planning.overdue import OverdueBatches
from placement.planning.plan import Clearing, Plan
from placement.planning.snapshot import Snapshot
from placement.planning.victims import Scales, Way, clearable, find_way, needed
from placement.queue.dru import DruRanking
from placement.queue.entry import SPARED_AFTER, Entry, Status

_MAX_STEPS = 300_000
"""Tasks that one pass may weigh in all, so that hopeless claims cannot stall the engine."""


class Decision(NamedTuple):
    claimant: Entry
    way: Way
    reason: str


def plan_rebalance(plan: Plan, only_for: Set[Entry] | None = None) -> None:
    rebalancer = Rebalancer(plan)
    decisions = list(rebalancer.decide(only_for))
    snapshot = rebalancer.snapshot
    # A large victim of a later claim may free enough for an earlier one on that host too.
    for claimant, way, _ in reversed(decisions):
        for victim in way.victims[::-1] if not claimant.account.capped else ():
            spared = snapshot.sparing(victim)
            if not any(spared.is_overbooked(task.agent) for task in victim.tasks):
                snapshot = spared
                way.victims.remove(victim)
    cleared = {t.agent for _, way, _ in decisions for victim in way.victims for t in victim.tasks}
    for claimant, (agents, victims), reason in decisions:
        # Room that is there already needs no claim, unless the host is being cleared: its victims
        # were chosen as though this job had started there.
        if victims or any(agent in cleared or agent.claims for agent in agents):
            stop = Stop(StopCause.REBALANCE, reason, claimant.id, claimant.account.user)
            plan.clear(Clearing(claimant, agents, victims, stop))


class Rebalancer:
    """One pass. `snapshot` and `fairness` move on with each decision."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._rules = plan.pool.settings.rebalancer
        self._scales = Scales(plan)
        self.snapshot = Snapshot.of(plan)
        self.fairness = Fairness(plan, self._scales)
        self._forecast = Forecast(plan, _MAX_STEPS // 10)
        self._overdue = OverdueBatches(plan)
        self._unbooked = [*plan.claimants]
        """Jobs that have room already, which the forecast must not give away again."""
        self._steps_left = _MAX_STEPS
        self._cleared: dict[Agent, None] = {}

    def decide(self, only_for: Set[Entry] | None = None) -> Iterator[Decision]:
        plan, victims_left, served = self._plan, self._rules.max_victims, set()
        decided: set[Entry] = set()
        waiting: set[object] = set()
        for claimant in self._claimants(only_for):
            alike = claimant.account, claimant.priority, claimant.shape()
            if alike in waiting:
                continue
            if not victims_left or self._steps_left <= 0:
                plan.retry_at = plan.now
                return
            if claimant.claim_after > plan.now:
                plan.retry_at = min(plan.retry_at, claimant.claim_after)
                continue
            # Members of a group constrain each other, so each waits until the last has started.
            group = claimant.job.group if claimant.rules else None
            if group in served or claimant in decided or plan.is_claiming(claimant):
                continue
            decided.add(claimant)
            decision = self.for_fair_share(claimant) or self._for_priority(claimant)
            if (
                decision
                and len(decision.way.victims) <= victims_left
                and self._is_worth_it(decision)
            ):
                victims_left -= len(decision.way.victims)
                self.apply(claimant, decision.way)
                served |= {group} - {None}
                yield decision
            elif not claimant.record.attempts:
                waiting.add(alike)

    def apply(self, claimant: Entry, way: Way) -> None:
        self.snapshot = self.snapshot.without(way.victims).taking(claimant, way.agents)
        self.fairness.move_on([claimant], way.victims)
        self._cleared |= {task.agent: None for victim in way.victims for task in victim.tasks}

    def for_fair_share(self, claimant: Entry) -> Decision | None:
        fairness, standing = self.fairness, self.fairness.standing(claimant.account)
        if not standing.has_quota_for(claimant):
            return None
        floor, way = fairness.floor(claimant), None
        if fairness.may_claim(claimant, floor):
            for hosts, shut_out in self._tries(claimant):
                candidates = fairness.candidates(claimant, floor, shut_out=shut_out)
                if way := self._find_way(claimant, hosts, candidates):
                    way = self._spare_the_urgent(claimant, way, floor)
                    break
        elif self._cleared:
            # What victims free beyond the need that they died for goes to the next jobs in rank.
            hosts = self._hosts_for(claimant) & self._plan.fleet.mask(self._cleared)
            way = self._find_way(claimant, hosts, ())
        if way is None:
            return None
        owner, dru = claimant.account.user, standing.dru_of(claimant)
        return Decision(
            claimant, way, f"fair share: with that job, {owner} is at {dru:.0%} of their share"
        )

    def _claimants(self, only_for: Set[Entry] | None) -> Iterable[Entry]:
        most = self._rules.max_claimants if self.fairness.anyone_beyond else 0
        in_rank, urgent = islice(self._plan.unplaced(), most), self._urgent()
        if only_for is None:
            return chain(in_rank, urgent)
        is_wanted = only_for.__contains__
        return chain(islice(filter(is_wanted, in_rank), len(only_for)), filter(is_wanted, urgent))

    def _urgent(self) -> Iterator[Entry]:
        """Jobs that outrank a task of their owner. A quota may have kept them out of the queue."""
        plan, ranking = self._plan, self._plan.pool.queue.ranking
        assert isinstance(ranking, DruRanking)
        for account in [account for account in plan.pool.queue.accounts.running if account.queued]:
            waiting = (job for job in ranking.lanes[account].entries if not job.tasks)
            lowest = min(job.priority for job in account.tasks)
            for job in islice(waiting, self._rules.max_victims):
                if job.priority <= lowest:
                    break
                if plan.vetting.has_a_host(job):
                    yield job

    def _for_priority(self, claimant: Entry) -> Decision | None:
        standing = self.fairness.standing(claimant.account)
        if not standing.outranked_by(claimant):
            return None
        lower = [
            job
            for job in (*standing.backfilled, *standing.in_turn)
            if job.tasks and job.priority < claimant.priority and job.preemptions < SPARED_AFTER
        ]
        lower.reverse()
        lower.sort(key=lambda job: (job.status is not Status.BACKFILLED, job.priority))
        way = self._find_way(claimant, self._hosts_for(claimant), lower)
        if way is None:
            return None
        for victim in way.victims:
            standing = standing.losing(victim)
        if claimant.account.capped:
            rest = [job for job in lower if job not in way.victims]
            standing = reduce(Standing.losing, rest, standing)
            if not standing.has_quota_for(claimant):
                return None
            # With all of them gone the quota has room, so spare those that it can do without.
            for job in reversed(rest):
                if not (spared := standing.gaining(job)).has_quota_for(claimant):
                    way.victims.append(job)
                else:
                    standing = spared
        return Decision(
            claimant, way, f"its owner has a job of priority {claimant.priority} waiting"
        )

    def _is_worth_it(self, decision: Decision) -> bool:
        """Weighs the work that the victims lose against the wait that this saves."""
        claimant, (_, victims), _ = decision
        plan, rules = self._plan, self._rules
        if not victims:
            self._unbooked.append(claimant)
            return True
        while self._unbooked:
            self._forecast.book(self._unbooked.pop(0))
        saved = self._forecast.book(claimant) - plan.now
        if not plan.allowance.admits(claimant):  # It waits for its owner's quota too.
            ends = (job.tasks[0].end_as_of(plan.now) for job in victims)
            saved = max(saved, max(ends) - plan.now)
        waited, loss = plan.now - claimant.queued_at, self._scales.losses(victims)
        if saved + waited <= rules.patience:
            plan.retry_at = min(plan.retry_at, claimant.queued_at + rules.patience)
            return False
        own = all(victim.account is claimant.account for victim in victims)
        newcomer = not own and self.fairness.is_newcomer(claimant)
        if newcomer and rules.waste and not claimant.queue.runtimes.knows(claimant.account.user):
            return True  # What was lost for others is not held against someone's first jobs.
        if (own or newcomer) and plan.pool.waste.affords(claimant.account, plan.now):
            return True
        if self._scales.size(claimant) * saved >= rules.payoff * loss:
            return True
        # Its room may not come when expected. The longer it has waited, the less a moment matters.
        plan.retry_at = min(plan.retry_at, plan.now + max(saved, waited / 10) + rules.interval)
        return False

    def _hosts_for(self, claimant: Entry) -> Mask:
        """Not those that gather for a starved head or an overdue batch: claims would eat that."""
        plan, head = self._plan, self._plan.pool.queue.head
        hosts = clearable(plan, claimant)
        if overdue := self._overdue.ahead_of(claimant, plan.pool.guards.values()):
            hosts &= self._overdue.open_to(claimant, overdue)
        waits = head and head.status is Status.QUEUED and not plan.is_claiming(head)
        if head and waits and head is not claimant and head.promoted_at is not None:
            if not plan.guards:
                plan.guards += filter(None, [soonest_guard(plan, head)])
            for guard in plan.guards:
                far_off = guard.begins > plan.now + plan.pool.settings.queue.starve_after
                if not (far_off and self.fairness.is_newcomer(claimant)):
                    hosts[guard.rows] = False
        return hosts

    def _tries(self, claimant: Entry) -> Iterator[tuple[Mask, bool]]:
        """The hosts to search, and whether even jobs that were preempted often may yield."""
        hosts = self._hosts_for(claimant)
        if claimant.failed_on:
            yield hosts & ~self._plan.fleet.named(claimant.failed_on), False
        yield hosts, False
        if self.fairness.passed_over_spared and self.fairness.is_shut_out(claimant):
            yield hosts, True

    def _find_way(self, claimant: Entry, hosts: Mask, candidates: Iterable[Entry]) -> Way | None:
        def counted() -> Iterator[Entry]:
            for candidate in candidates:
                self._steps_left -= 1
                yield candidate

        return find_way(self.snapshot, claimant, hosts, counted(), self._scales)

    def _spare_the_urgent(self, claimant: Entry, way: Way, floor: float) -> Way:
        """Swap a backfilled victim for a less urgent job of its owner, where that would do."""
        victims = way.victims
        for victim in [job for job in victims if job.status is Status.BACKFILLED]:
            others = [job for job in victims if job is not victim]
            for job in (
                self.fairness.less_urgent(victim, claimant, floor) if victim in victims else ()
            ):
                if job not in others and job.tasks[0].agent in way.agents:
                    swapped = needed(self.snapshot, claimant, way.agents, [*others, job])
                    if swapped:
                        victims = swapped
                        break
        return way._replace(victims=victims)
