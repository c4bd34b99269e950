"""Agents coming, changing and going."""

import math

from placement.actions import AnswerInverseOffer
from placement.alarms import Alarm
from placement.cluster.agent import Agent
from placement.cluster.fleet import most
from placement.events import AgentLost, AgentsReported, InverseOfferReceived
from placement.lifecycle.reconciliation import confirm
from placement.lifecycle.state import State
from placement.lifecycle.supply import decline_all, drop_all
from placement.model.hosts import Attributes
from placement.model.jobs import DEFAULT_POOL
from placement.model.resources import Resources
from placement.planning.pool import Pool
from placement.plugins import ChangeKind
from placement.queue.hints import announce


def on_agents_reported(state: State, event: AgentsReported) -> None:
    for agent_id, host in event.agents.items():
        agent = locate(state, agent_id, host.name, host.attributes)
        # Not offered plus used: an offer may hold what a task freed, before the news of its end.
        size = most(state.fleets[agent.pool].for_tasks(host.resources), agent.offered)
        describe(state, agent, host.attributes, size, reported=True)
        state.unlisted.discard(agent_id)
    for agent_id, held in event.others.items():
        if known := state.agents.get(agent_id):
            state.fleets[known.pool].set_others(known, held)
    if event.complete:
        state.closed.clear()
        state.unlisted = state.agents.keys() - event.agents
        for agent in [a for a in state.agents.values() if a.id in state.unlisted]:
            forget_if_gone(state, agent)
    for agent_id, closed in event.closed.items():
        if closed:
            state.closed[agent_id] = closed
        else:
            state.closed.pop(agent_id, None)


def on_agent_lost(state: State, event: AgentLost) -> None:
    if agent := state.agents.get(event.agent_id):
        drop_all(state, agent, "rescinded")
        _withdraw(state, agent)
        forget_if_gone(state, agent)
        confirm(state, agent.tasks)


def on_inverse_offer(state: State, event: InverseOfferReceived) -> None:
    agent = state.agents.get(event.agent_id)
    tasks = agent.tasks if agent else ()
    in_time = all(task.ends_by <= event.unavailable_at for task in tasks)
    state.emit(AnswerInverseOffer(event.offer_id, in_time))
    if agent:
        plan_maintenance(state, agent, event.unavailable_at, event.unavailable_until)


def locate(state: State, agent_id: str, hostname: str, attributes: Attributes) -> Agent:
    """The agent with this id, in the pool that its attributes name."""
    agent = state.agents.get(agent_id)
    if agent is not None and agent.present and agent.attributes == attributes:
        return agent
    pool = state.pool(pool_named_by(state, attributes))
    if agent is None:
        return register(state, agent_id, hostname, pool)
    if agent.pool != pool.name:
        decline_all(state, agent, 0)
        _withdraw(state, agent)
        state.fleets[agent.pool].remove(agent)
        pool.fleet.add(agent)
    return agent


def pool_named_by(state: State, attributes: Attributes) -> str:
    named = (value for name, value in attributes if name == state.settings.pool_attribute)
    return next(named, "") or DEFAULT_POOL


def register(state: State, agent_id: str, hostname: str, pool: Pool) -> Agent:
    agent = state.agents[agent_id] = Agent(agent_id, hostname, pool.name, hostname in state.cordons)
    pool.fleet.add(agent)
    return agent


def describe(
    state: State, agent: Agent, attributes: Attributes, size: Resources, *, reported: bool = False
) -> None:
    """Record what a present agent is, and tell the parked jobs if that is news."""
    kind = ChangeKind.HOST_CHANGED if agent.present else ChangeKind.HOST_ADDED
    if state.fleets[agent.pool].describe(agent, attributes, size, reported=reported):
        announce_host(state, agent, kind)


def announce_host(state: State, agent: Agent, kind: ChangeKind) -> None:
    announce(state.pools[agent.pool].queue, kind, agent)


def plan_maintenance(state: State, agent: Agent, start: float, end: float) -> None:
    if end <= state.now:
        start = end = math.inf
    if (start, end) != (agent.unavailable_at, agent.unavailable_until):
        state.fleets[agent.pool].plan_maintenance(agent, start, end)
        announce_host(state, agent, ChangeKind.HOST_CHANGED)


def on_maintenance_over(state: State, agent: Agent) -> None:
    plan_maintenance(state, agent, math.inf, math.inf)


def forget_if_gone(state: State, agent: Agent) -> None:
    """A lost or unlisted agent is kept until the last of our tasks on it is accounted for."""
    if agent.tasks or state.agents.get(agent.id) is not agent:
        return
    if agent.present and agent.id in state.unlisted and not agent.offers:
        _withdraw(state, agent)
    if not agent.present:
        del state.agents[agent.id]
        state.unlisted.discard(agent.id)
        state.failures.pop(agent, None)
        state.fleets[agent.pool].remove(agent)
        state.alarms.cancel(Alarm.MAINTENANCE_OVER, agent)


def _withdraw(state: State, agent: Agent) -> None:
    state.fleets[agent.pool].withdraw(agent)
    announce_host(state, agent, ChangeKind.HOST_REMOVED)
