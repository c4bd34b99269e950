"""What operators set while the engine runs: shares, quotas, teams, cordons, pauses and settings."""

from typing import TypeVar

from placement.cluster.agent import Agent, LiveTask
from placement.events import HostCordoned, PoolPaused, QuotaSet, SettingsChanged, ShareSet, TeamSet
from placement.lifecycle.accounts import reload_accounts
from placement.lifecycle.agents import announce_host
from placement.lifecycle.state import State
from placement.lifecycle.stopping import preempt
from placement.lifecycle.supply import UNWANTED_SECONDS, decline_all, revive
from placement.model.records import Stop, StopCause
from placement.plugins import ChangeKind
from placement.queue.hints import announce
from placement.settings import FIXED, PoolSettings
from placement.teams import with_order

_Settings = TypeVar("_Settings", bound=PoolSettings)


def on_share(state: State, event: ShareSet) -> None:
    state.shares.pop((event.pool, event.user), None)
    if event.share is not None:
        state.shares[event.pool, event.user] = event.share
    reload_accounts(state)


def on_quota(state: State, event: QuotaSet) -> None:
    state.quotas.pop((event.pool, event.user), None)
    if event.quota is not None:
        state.quotas[event.pool, event.user] = event.quota
    reload_accounts(state)
    for pool in state.pools.values():
        announce(pool.queue, ChangeKind.QUOTA_CHANGED)


def on_team(state: State, event: TeamSet) -> None:
    state.team_orders = with_order(state.team_orders, event)
    reload_accounts(state)
    for pool in state.pools.values():
        announce(pool.queue, ChangeKind.QUOTA_CHANGED)


def on_cordon(state: State, event: HostCordoned) -> None:
    if event.cordoned:
        state.cordons[event.hostname] = event
    else:
        state.cordons.pop(event.hostname, None)
    for agent in [agent for agent in state.agents.values() if agent.hostname == event.hostname]:
        state.fleets[agent.pool].cordon(agent, event.cordoned)
        announce_host(
            state, agent, ChangeKind.HOST_CHANGED if agent.cordoned else ChangeKind.HOST_ADDED
        )
        if agent.cordoned:
            decline_all(state, agent, UNWANTED_SECONDS)
            state.fleets[agent.pool].release_all(agent)
            if event.drain:
                drain(state, agent, list(agent.tasks))
        else:
            state.failures.pop(agent, None)
            if agent.resting_until is not None:
                state.fleets[agent.pool].end_rest(agent)
            if not state.suppressed:
                revive(state)


def drain(state: State, agent: Agent, tasks: list[LiveTask]) -> None:
    victims = [state.jobs[task.job.id] for task in tasks]
    preempt(state, victims, Stop(StopCause.DRAIN, f"an operator drained {agent.hostname}"))


def on_pause(state: State, event: PoolPaused) -> None:
    state.pool(event.pool).queue.pause(event.paused)


def on_settings(state: State, event: SettingsChanged) -> None:
    state.settings = _keeping_fixed(event.settings, state.settings)
    for name, pool in state.pools.items():
        pool.change_settings(_keeping_fixed(state.settings.for_pool(name), pool.settings))
    reload_accounts(state)
    for pool in state.pools.values():
        announce(pool.queue, ChangeKind.QUOTA_CHANGED)
    # With less headroom, what was declined for having no cpus may have some.
    if not state.suppressed and any(pool.refused_without_cpus for pool in state.pools.values()):
        revive(state)


def _keeping_fixed(new: _Settings, old: _Settings) -> _Settings:
    fixed = FIXED & type(new).model_fields.keys()
    return new.model_copy(update={name: getattr(old, name) for name in fixed})
