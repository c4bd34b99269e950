"""The rebalancer: preempts users who are beyond their share, for those who are far below."""

import math
from collections.abc import Iterator
from itertools import islice

from placement.cluster.agent import Agent
from placement.model.records import Stop, StopCause
from placement.planning.lookahead import nearest_host
from placement.planning.plan import Clearing, Plan
from placement.planning.pool import Pool
from placement.planning.room import Room
from placement.planning.victims import Decision, Search, clearable
from placement.queue.entry import Entry


def plan_rebalance(plan: Plan) -> float:
    """Returns when to look again, should nothing else happen first."""
    if not _anyone_beyond_threshold(plan.pool):
        return math.inf
    postponed: list[Entry] = []
    decisions = list(decide(plan, postponed))
    _spare_the_needless(decisions)
    cleared = {decision.agent for decision in decisions if decision.victims}
    for claimant, dru, agent, victims in decisions:
        # Room that is there already needs no claim, unless the host is being cleared: its victims
        # were chosen as though this job had started there.
        if agent in cleared or agent.claims:
            reason = (
                f"fair share: with that job, {claimant.account.user} is at {dru:.0%} of their share"
            )
            stop = Stop(StopCause.REBALANCE, reason, claimant.id, claimant.account.user)
            plan.clear(Clearing(claimant, (agent,), victims, stop))
    return plan.now + plan.pool.settings.rebalancer.interval if postponed else math.inf


def decide(plan: Plan, postponed: list[Entry]) -> Iterator[Decision]:
    rules, search = plan.pool.settings.rebalancer, Search(plan.pool)
    victims_left, gathering = rules.max_victims, _gathering_for_starved_head(plan)
    served_groups = set()
    waiting = (job for job in plan.walk.unplaced() if not plan.is_claiming(job))
    for claimant in islice(waiting, rules.max_claimants):
        if not victims_left or search.steps_left <= 0:
            return
        if claimant.claim_after > plan.now:
            postponed.append(claimant)
            continue
        # Members of a group constrain each other, so each waits until the last has started.
        group = claimant.job.group if claimant.rules else None
        if group in served_groups or not _within_quota(search, claimant):
            continue
        decision = _decide(plan, search, claimant, gathering)
        if decision and len(decision.victims) <= victims_left:
            victims_left -= len(decision.victims)
            search.apply(decision)
            if group:
                served_groups.add(group)
            yield decision


def _decide(
    plan: Plan, search: Search, claimant: Entry, gathering: Agent | None
) -> Decision | None:
    may_claim = search.may_claim(claimant)
    if not may_claim and not search.cleared:
        return None
    hosts = clearable(plan, claimant)
    if gathering and claimant is not claimant.queue.head:
        hosts[gathering.row] = False
    if not may_claim:
        return search.left_over_for(claimant, hosts)
    if claimant.failed_on:
        decision = search.decide(claimant, hosts & ~plan.fleet.named(claimant.failed_on))
        if decision:
            return decision
    return search.decide(claimant, hosts)


def _spare_the_needless(decisions: list[Decision]) -> None:
    """A large victim of a later claim may free enough for an earlier one on that host too."""
    left: dict[Agent, Room] = {}
    for claimant, _, agent, victims in decisions:
        left[agent] = (
            (left.get(agent) or Room.of(agent)).without(victims).taking(claimant.job, claimant.need)
        )
    for _, _, agent, victims in reversed(decisions):
        for victim in victims[::-1]:
            if left[agent].fits(victim):
                left[agent] = left[agent].taking(victim.job, victim.need)
                victims.remove(victim)


def _anyone_beyond_threshold(pool: Pool) -> bool:
    accounts, threshold = pool.queue.accounts, pool.settings.rebalancer.safe_dru_threshold
    split = accounts.equal_split(pool.fleet.supply())
    return any(
        accounts.divisors(account, split).dru(account.used) > threshold
        for account in accounts.by_user.values()
    )


def _gathering_for_starved_head(plan: Plan) -> Agent | None:
    """Small claims would otherwise keep eating what is freed there."""
    head = plan.pool.queue.head
    if head is None or head.promoted_at is None or head.tasks or plan.is_claiming(head):
        return None
    return plan.guarded or nearest_host(plan, head)


def _within_quota(search: Search, claimant: Entry) -> bool:
    standing = search.snapshot.standings[claimant.account]
    tasks = len(standing.in_turn) + len(standing.backfilled) + 1
    return not claimant.account.excess(standing.usage.plus(claimant.need), tasks)
