"""The rebalancer: preempts users who are beyond their share, for those who are far below."""

from collections.abc import Iterator
from itertools import islice

from placement.matching.preferences import failed_hosts
from placement.model.records import Stop, StopCause
from placement.preemption.room import Room
from placement.preemption.stopping import clear_host, clearable
from placement.preemption.victims import Decision, Search
from placement.scheduling.line import Line
from placement.scheduling.lookahead import nearest_host
from placement.state.agent import Agent
from placement.state.alarms import Alarm
from placement.state.entry import Entry
from placement.state.pool import Pool
from placement.state.state import State


def rebalance(state: State, pool: Pool) -> None:
    if not state.connected or pool.paused or not pool.queued:
        return
    pool.fleet.forget_stale_spare(state.now, state.revived_at)
    if not _anyone_beyond_threshold(pool):
        return
    decisions = list(plan(state, pool))
    _spare_the_needless(decisions)
    cleared = {decision.agent for decision in decisions if decision.victims}
    for claimant, dru, agent, victims in decisions:
        # Room that is there already needs no hold, unless the host is being cleared: its victims
        # were chosen as though this job had started there.
        if agent in cleared or agent.held_for:
            reason = (
                f"fair share: with that job, {claimant.account.user} is at {dru:.0%} of their share"
            )
            stop = Stop(StopCause.REBALANCE, reason, claimant.id, claimant.account.user)
            clear_host(state, claimant, agent, victims, stop)


def plan(state: State, pool: Pool) -> Iterator[Decision]:
    rules, search = pool.settings.rebalancer, Search(pool)
    victims_left, gathering = rules.max_victims, _gathering_for_starved_head(state, pool)
    served_groups = set()
    waiting = (job for job in Line(state, pool) if job.agent is None and job.held_host is None)
    for claimant in islice(waiting, rules.max_claimants):
        if not victims_left or search.steps_left <= 0:
            return
        if claimant.claim_after > state.now:
            state.alarms.ensure(Alarm.REBALANCE, pool, state.now + rules.interval)
            continue
        # Members of a group constrain each other, so each waits until the last has started.
        group = claimant.record.job.group if claimant.rules else None
        if group in served_groups or not _within_quota(search, claimant):
            continue
        decision = _decide(state, search, claimant, gathering)
        if decision and len(decision.victims) <= victims_left:
            victims_left -= len(decision.victims)
            search.apply(decision)
            if group:
                served_groups.add(group)
            yield decision


def _decide(
    state: State, search: Search, claimant: Entry, gathering: Agent | None
) -> Decision | None:
    wronged = search.is_wronged(claimant)
    if not wronged and not search.cleared:
        return None
    hosts = clearable(state, claimant)
    if gathering and claimant is not claimant.pool.head:
        hosts[gathering.row] = False
    if not wronged:
        return search.left_over_for(claimant, hosts)
    if claimant.failed_on:
        decision = search.decide(claimant, hosts & ~failed_hosts(state, claimant))
        if decision:
            return decision
    return search.decide(claimant, hosts)


def _spare_the_needless(decisions: list[Decision]) -> None:
    """A large victim of a later claim may free enough for an earlier one on that host too."""
    left: dict[Agent, Room] = {}
    for claimant, _, agent, victims in decisions:
        left[agent] = (left.get(agent) or Room.of(agent)).without(victims).taking(claimant)
    for _, _, agent, victims in reversed(decisions):
        for victim in victims[::-1]:
            if left[agent].fits(victim):
                left[agent] = left[agent].taking(victim)
                victims.remove(victim)


def _anyone_beyond_threshold(pool: Pool) -> bool:
    accounts, threshold = pool.accounts, pool.settings.rebalancer.safe_dru_threshold
    split = accounts.equal_split(pool.fleet.supply())
    return any(
        accounts.divisors(account, split).dru(account.used) > threshold
        for account in accounts.by_user.values()
    )


def _gathering_for_starved_head(state: State, pool: Pool) -> Agent | None:
    """Small claims would otherwise keep eating what is freed there."""
    head = pool.head
    if head is None or head.promoted_at is None or head.agent or head.held_host:
        return None
    return pool.guarded or nearest_host(state, head)


def _within_quota(search: Search, claimant: Entry) -> bool:
    holding = search.snapshot.holdings[claimant.account]
    tasks = len(holding.in_turn) + len(holding.backfilled) + 1
    return not claimant.account.excess(holding.usage.plus(claimant.need), tasks)
