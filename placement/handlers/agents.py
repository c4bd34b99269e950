"""Agents coming, changing and going."""

import math

from placement.actions import AnswerInverseOffer
from placement.events import AgentLost, AgentsReported, InverseOfferReceived
from placement.handlers.reconciliation import confirm
from placement.model.hosts import Attributes
from placement.model.jobs import DEFAULT_POOL
from placement.model.resources import Resources
from placement.plugins import ChangeKind
from placement.preemption.holds import release_hold
from placement.queueing.hints import announce
from placement.scheduling.holding import decline_all, drop_all, less_headroom
from placement.state.agent import Agent
from placement.state.alarms import Alarm
from placement.state.pool import Pool
from placement.state.state import State


def on_agents_reported(state: State, event: AgentsReported) -> None:
    for agent_id, host in event.agents.items():
        agent = locate(state, agent_id, host.name, host.attributes)
        agent.reported = True
        # Not offered plus used: an offer may hold what a task freed, before the news of its end.
        size = less_headroom(agent.pool, host.resources).most(agent.offered)
        describe(state, agent, host.attributes, size)
    if event.complete:
        for agent in [a for a in state.agents.values() if a.id not in event.agents]:
            if not agent.tasks and not agent.lots:
                _lose(state, agent)


def on_agent_lost(state: State, event: AgentLost) -> None:
    if agent := state.agents.get(event.agent_id):
        _lose(state, agent)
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
    named = (value for name, value in attributes if name == state.settings.pool_attribute)
    pool = state.pool(next(named, "") or DEFAULT_POOL)
    if agent is None:
        return register(state, agent_id, hostname, pool)
    if agent.pool is not pool:
        decline_all(state, agent, 0)
        _withdraw(state, agent)
        agent.pool.fleet.remove(agent)
        agent.pool = pool
        pool.fleet.add(agent)
    return agent


def register(state: State, agent_id: str, hostname: str, pool: Pool) -> Agent:
    agent = state.agents[agent_id] = Agent(agent_id, hostname, pool)
    agent.cordoned = hostname in state.cordons
    pool.fleet.add(agent)
    return agent


def describe(state: State, agent: Agent, attributes: Attributes, size: Resources) -> None:
    """Record what a present agent is, and tell the parked jobs if that is news."""
    if not agent.present or agent.attributes != attributes or agent.size != size:
        kind = ChangeKind.HOST_CHANGED if agent.present else ChangeKind.HOST_ADDED
        agent.present, agent.attributes, agent.size = True, attributes, size
        publish(state, agent, kind)


def publish(state: State, agent: Agent, kind: ChangeKind) -> None:
    agent.pool.fleet.update(agent)
    agent.pool.touch()
    announce(state, agent.pool, kind, agent)


def plan_maintenance(state: State, agent: Agent, start: float, end: float) -> None:
    if end <= state.now:
        start = end = math.inf
    if (start, end) != (agent.unavailable_at, agent.unavailable_until):
        agent.unavailable_at, agent.unavailable_until = start, end
        state.alarms.set(Alarm.MAINTENANCE_OVER, agent, end)
        publish(state, agent, ChangeKind.HOST_CHANGED)


def on_maintenance_over(state: State, agent: Agent) -> None:
    plan_maintenance(state, agent, math.inf, math.inf)


def forget_if_gone(state: State, agent: Agent) -> None:
    """A lost agent is kept until the last of our tasks on it is accounted for."""
    if not agent.present and not agent.tasks and state.agents.get(agent.id) is agent:
        del state.agents[agent.id]
        agent.pool.fleet.remove(agent)
        state.alarms.cancel(Alarm.MAINTENANCE_OVER, agent)


def _lose(state: State, agent: Agent) -> None:
    drop_all(state, agent, "rescinded")
    _withdraw(state, agent)
    forget_if_gone(state, agent)


def _withdraw(state: State, agent: Agent) -> None:
    for claimant in list(agent.held_for):
        release_hold(state, claimant)
    agent.present = False
    agent.resting_until = None
    agent.pool.resting.pop(agent, None)
    state.alarms.cancel(Alarm.REST_OVER, agent)
    publish(state, agent, ChangeKind.HOST_REMOVED)
