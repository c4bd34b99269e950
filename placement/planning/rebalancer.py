"""The rebalancer: preempts for users who are far below their share, and for urgent jobs."""

import heapq
import math
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, islice
from typing import NamedTuple

from placement.cluster.agent import Agent
from placement.model.records import Stop, StopCause
from placement.packing.amounts import Mask
from placement.planning.forecast import Forecast
from placement.planning.guards import soonest_guard
from placement.planning.plan import Clearing, Plan
from placement.planning.snapshot import Snapshot, Standing
from placement.planning.victims import Scales, Way, clearable, find_way, needed
from placement.queue.accounts import Account
from placement.queue.dru import DruRanking
from placement.queue.entry import SPARED_AFTER, Entry, Status

_ROUNDING = 1e-9
_MAX_STEPS = 300_000
"""Tasks that one pass may weigh in all, so that hopeless claims cannot stall the engine."""
_FAR_BEYOND = 2.0
"""The DRU from which not even a job that was preempted often is spared, if a newcomer waits."""


class Decision(NamedTuple):
    claimant: Entry
    way: Way
    reason: str


def plan_rebalance(plan: Plan) -> None:
    rebalancer = Rebalancer(plan)
    decisions = list(rebalancer.decide())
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
    """One pass. `snapshot` and the users' standings move on with each decision."""

    def __init__(self, plan: Plan) -> None:
        self.snapshot = Snapshot.of(plan)
        self._plan = plan
        self._rules = plan.pool.settings.rebalancer
        self._safe = self._rules.safe_dru_threshold + _ROUNDING
        self._accounts = accounts = plan.pool.queue.accounts
        self._split = accounts.equal_split(plan.fleet.supply())
        self._standings: dict[Account, Standing] = {}
        self._peaks = {
            account: accounts.divisors(account, self._split).dru(account.used)
            for account in accounts.running
        }
        """Each user's DRU, or more for one whose standing has not been worked out."""
        self._unbooked: list[Entry] = []
        """Jobs that have room already, which the forecast must not give away again."""
        for job_id, claim in plan.fleet.claims.items():
            if not claim.launched:
                self._gain(plan.pool.jobs[job_id])
                self._unbooked.append(plan.pool.jobs[job_id])
        for task in plan.fleet.dying:
            self.standing(plan.pool.jobs[task.job.id].account)
        self._highest = heapq.nlargest(2, self._peaks, key=self._peaks.__getitem__)
        self._scales = Scales(plan)
        self._forecast = Forecast(plan, _MAX_STEPS // 10)
        self._steps_left = _MAX_STEPS
        self._first_beyond: float | None = None
        self._cleared: dict[Agent, None] = {}

    def decide(self) -> Iterator[Decision]:
        plan, victims_left, served = self._plan, self._rules.max_victims, set()
        decided: set[Entry] = set()
        waiting: set[object] = set()
        for claimant in chain(self._below_share(), self._urgent()):
            if not victims_left or self._steps_left <= 0:
                plan.review_at = plan.now
                return
            if claimant.claim_after > plan.now:
                plan.review_at = min(plan.review_at, claimant.claim_after)
                continue
            # Members of a group constrain each other, so each waits until the last has started.
            group = claimant.job.group if claimant.rules else None
            if group in served or claimant in decided or plan.is_claiming(claimant):
                continue
            decided.add(claimant)
            alike = claimant.account, claimant.priority, claimant.shape()
            if alike in waiting:
                continue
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

    def standing(self, account: Account) -> Standing:
        if account not in self._standings:
            share = self._accounts.divisors(account, self._split)
            self._set(account, Standing.of(account, share))
        return self._standings[account]

    def apply(self, claimant: Entry, way: Way) -> None:
        self.snapshot = self.snapshot.without(way.victims).taking(claimant, way.agents)
        for victim in way.victims:
            self._set(victim.account, self.standing(victim.account).losing(victim))
            self._cleared |= dict.fromkeys(task.agent for task in victim.tasks)
        self._gain(claimant)
        self._highest = heapq.nlargest(2, self._peaks, key=self._peaks.__getitem__)

    def for_fair_share(self, claimant: Entry) -> Decision | None:
        plan, standing = self._plan, self.standing(claimant.account)
        if claimant.account.capped and self._excess(claimant, standing):
            return None
        dru = standing.dru_of(claimant)
        floor = self._floor(claimant, dru)
        may_claim = any(self._peaks[u] > floor for u in self._highest if u is not claimant.account)
        may_claim = may_claim or (standing.dru > floor and _outranks(claimant, standing))
        if not (may_claim or self._cleared):
            return None
        hosts = self._hosts_for(claimant)
        way = None
        if not may_claim:
            # What victims free beyond the need that they died for goes to the next jobs in rank.
            way = find_way(
                self.snapshot, claimant, hosts & plan.fleet.mask(self._cleared), (), self._scales
            )
        else:
            for among, desperate in self._tries(claimant, standing, hosts):
                candidates = self._candidates(claimant, floor, desperate=desperate)
                if way := find_way(self.snapshot, claimant, among, candidates, self._scales):
                    way = self._spare_the_urgent(claimant, way, floor)
                    break
        reason = (
            f"fair share: with that job, {claimant.account.user} is at {dru:.0%} of their share"
        )
        return way and Decision(claimant, way, reason)

    def _below_share(self) -> Iterator[Entry]:
        if any(peak > self._safe for peak in self._peaks.values()):
            yield from islice(self._plan.walk.unplaced(), self._rules.max_claimants)

    def _urgent(self) -> Iterator[Entry]:
        """Jobs that outrank a task of their owner. A quota may have kept them out of the queue."""
        plan, ranking = self._plan, self._plan.pool.queue.ranking
        assert isinstance(ranking, DruRanking)
        for account in [account for account in self._accounts.running if account.queued]:
            waiting = (job for job in ranking.lanes[account].entries if not job.tasks)
            lowest = min(job.priority for job in account.tasks)
            for job in islice(waiting, self._rules.max_victims):
                if job.priority <= lowest:
                    break
                if plan.walk.has_a_host(job):
                    yield job

    def _for_priority(self, claimant: Entry) -> Decision | None:
        standing = self.standing(claimant.account)
        if not _outranks(claimant, standing):
            return None
        lower = [
            job
            for job in (*standing.backfilled, *standing.in_turn)
            if job.tasks and job.priority < claimant.priority and job.preemptions < SPARED_AFTER
        ]
        lower.reverse()
        lower.sort(key=lambda job: (job.status is not Status.BACKFILLED, job.priority))
        self._steps_left -= len(lower)
        way = find_way(self.snapshot, claimant, self._hosts_for(claimant), lower, self._scales)
        if way is None:
            return None
        for victim in way.victims:
            standing = standing.losing(victim)
        if claimant.account.capped:
            rest = [job for job in lower if job not in way.victims]
            if self._excess(claimant, standing := reduce(Standing.losing, rest, standing)):
                return None
            # With all of them gone the quota has room, so spare those that it can do without.
            for job in reversed(rest):
                if self._excess(claimant, spared := standing.gaining(job)):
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
            plan.review_at = min(plan.review_at, claimant.queued_at + rules.patience)
            return False
        own = all(victim.account is claimant.account for victim in victims)
        newcomer = not own and self._is_newcomer(claimant)
        if newcomer and rules.waste and not claimant.queue.runtimes.knows(claimant.account.user):
            return True  # What was lost for others is not held against someone's first jobs.
        if (own or newcomer) and plan.pool.waste.affords(claimant.account, plan.now):
            return True
        if self._scales.size(claimant) * saved >= rules.payoff * loss:
            return True
        plan.review_at = min(plan.review_at, plan.now + saved + rules.interval)
        return False

    def _is_newcomer(self, claimant: Entry) -> bool:
        """Within its share, and some other user was beyond theirs before it began to wait."""
        if self.standing(claimant.account).dru_of(claimant) > 1 + _ROUNDING:
            return False
        if self._first_beyond is None:
            over = [user for user, peak in self._peaks.items() if peak > self._safe]
            events = (self.standing(user).beyond_since(self._safe) for user in over)
            self._first_beyond = min(events, default=math.inf)
        return self._first_beyond < claimant.account.waits_since

    def _hosts_for(self, claimant: Entry) -> Mask:
        """Not those that gather for a starved head, or small claims would keep eating that."""
        plan, head = self._plan, self._plan.pool.queue.head
        hosts = clearable(plan, claimant)
        waits = head and head.status is Status.QUEUED and not plan.is_claiming(head)
        if head and waits and head is not claimant and head.promoted_at is not None:
            if not plan.guards:
                plan.guards += filter(None, [soonest_guard(plan, head)])
            for guard in plan.guards:
                far_off = guard.begins > plan.now + plan.pool.settings.queue.starve_after
                if not (far_off and self._is_newcomer(claimant)):
                    hosts[guard.rows] = False
        return hosts

    def _tries(
        self, claimant: Entry, standing: Standing, hosts: Mask
    ) -> Iterator[tuple[Mask, bool]]:
        if claimant.failed_on:
            yield hosts & ~self._plan.fleet.named(claimant.failed_on), False
        yield hosts, False
        if (
            not (standing.in_turn or standing.backfilled)
            and self._peaks[self._highest[0]] >= _FAR_BEYOND
        ):
            yield hosts, True

    def _candidates(self, claimant: Entry, floor: float, *, desperate: bool) -> Iterator[Entry]:
        """Backfilled jobs whatever their DRU, then the others down to `floor`. Least loss first."""
        users = dict.fromkeys(job.account for job in self._plan.pool.queue.backfilled)
        backfilled = [self.standing(u).by_descending_dru(backfilled=True) for u in users]
        over = [user for user, peak in self._peaks.items() if peak > floor]
        if not claimant.need.gpus and self._plan.pool.settings.dru_mode != "gpu":
            # Gpus that would only stand idle are no reason to stop their job.
            over = [user for user in over if self._dru_without_gpus(user) > floor]
        beyond = (self.standing(user).beyond(floor, self._safe) for user in over)
        spared = _made_way_for(claimant)
        for dru, job in chain(self._merged(backfilled), self._merged(beyond)):
            self._steps_left -= 1
            often = job.preemptions >= SPARED_AFTER and not (desperate and dru >= _FAR_BEYOND)
            if often or job.record.attempts[-1].protected or job.id in spared:
                continue
            if job.account is not claimant.account or job.priority < claimant.priority:
                yield job

    def _dru_without_gpus(self, user: Account) -> float:
        standing = self.standing(user)
        return standing.share.dru(standing.usage._replace(gpus=0))

    def _merged(
        self, lanes: Iterable[Iterator[tuple[float, Entry]]]
    ) -> Iterator[tuple[float, Entry]]:
        loss = self._scales.loss
        yield from heapq.merge(*lanes, key=lambda item: (loss(item[1]), -item[0], -item[1].number))

    def _spare_the_urgent(self, claimant: Entry, way: Way, floor: float) -> Way:
        """Swap a backfilled victim for a less urgent job of its owner, where that would do."""
        spared, victims = _made_way_for(claimant), way.victims
        for victim in [job for job in victims if job.status is Status.BACKFILLED]:
            others = [job for job in victims if job is not victim]
            for _, job in self.standing(victim.account).beyond(floor, self._safe):
                if job.priority >= victim.priority or victim not in victims:
                    break
                safe = job.record.attempts[-1].protected or job.preemptions >= SPARED_AFTER
                if (
                    safe
                    or job.id in spared
                    or job in others
                    or job.tasks[0].agent not in way.agents
                ):
                    continue
                if swapped := needed(self.snapshot, claimant, way.agents, [*others, job]):
                    victims = swapped
                    break
        return way._replace(victims=victims)

    def _floor(self, claimant: Entry, dru: float) -> float:
        """Only a task whose DRU is above this may yield to a claimant with this DRU."""
        floor = dru + self._rules.min_dru_diff
        if dru <= 1 and (claimant.promoted_at is not None or self._is_newcomer(claimant)):
            # Only these may take from anyone who is beyond their share. Among users who waited
            # side by side, that would only undo what the queue has just decided.
            floor = min(floor, 1)
        return max(floor + _ROUNDING, self._safe)

    def _excess(self, claimant: Entry, standing: Standing) -> str | None:
        jobs = (*standing.in_turn, *standing.backfilled, claimant)
        tasks = sum(job.job.gang for job in jobs)
        return claimant.account.excess(standing.usage.plus(claimant.total), tasks)

    def _gain(self, claimant: Entry) -> None:
        self._set(claimant.account, self.standing(claimant.account).gaining(claimant))

    def _set(self, account: Account, standing: Standing) -> None:
        self._standings[account] = standing
        if standing.usage.cpus or account in self._peaks:
            self._peaks[account] = standing.dru


def _outranks(claimant: Entry, standing: Standing) -> bool:
    lowest = (jobs[-1] for jobs in (standing.in_turn, standing.backfilled) if jobs)
    return any(job.priority < claimant.priority for job in lowest)


def _made_way_for(claimant: Entry) -> set[str | None]:
    """The jobs that it may not preempt in return, or two jobs could kill each other in turn.

    One that has starved may, since nothing then preempts it again.
    """
    attempts = claimant.record.attempts if claimant.promoted_at is None else ()
    return {attempt.stop.for_job for attempt in attempts if attempt.stop}
