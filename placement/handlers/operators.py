"""What operators set while the engine runs: shares, quotas, cordons and pauses."""

from placement.events import HostCordoned, PoolPaused, QuotaSet, ShareSet
from placement.handlers.agents import publish
from placement.model.records import Stop, StopCause
from placement.plugins import ChangeKind
from placement.preemption.holds import release_hold
from placement.preemption.stopping import preempt
from placement.queueing.dru import DruRanking
from placement.queueing.hints import announce
from placement.scheduling.holding import UNWANTED_SECONDS, decline_all
from placement.scheduling.suppression import revive
from placement.state.agent import Agent
from placement.state.entry import Entry
from placement.state.state import State


def on_share(state: State, event: ShareSet) -> None:
    state.shares.pop((event.pool, event.user), None)
    if event.share is not None:
        state.shares[event.pool, event.user] = event.share
    _reload_terms(state)


def on_quota(state: State, event: QuotaSet) -> None:
    state.quotas.pop((event.pool, event.user), None)
    if event.quota is not None:
        state.quotas[event.pool, event.user] = event.quota
    _reload_terms(state)
    for pool in state.pools.values():
        announce(state, pool, ChangeKind.QUOTA_CHANGED)


def on_cordon(state: State, event: HostCordoned) -> None:
    if event.cordoned:
        state.cordons[event.hostname] = event.drain
    else:
        state.cordons.pop(event.hostname, None)
    for agent in [agent for agent in state.agents.values() if agent.hostname == event.hostname]:
        agent.cordoned = event.cordoned
        publish(state, agent, ChangeKind.HOST_CHANGED if agent.cordoned else ChangeKind.HOST_ADDED)
        if agent.cordoned:
            decline_all(state, agent, UNWANTED_SECONDS)
            for claimant in list(agent.held_for):
                release_hold(state, claimant)
            if event.drain:
                drain(state, agent, list(agent.tasks))
        elif not state.suppressed:
            revive(state)


def drain(state: State, agent: Agent, tasks: list[Entry]) -> None:
    preempt(state, tasks, Stop(StopCause.DRAIN, f"an operator drained {agent.hostname}"))


def on_pause(state: State, event: PoolPaused) -> None:
    pool = state.pool(event.pool)
    pool.paused = event.paused
    pool.touch()


def _reload_terms(state: State) -> None:
    for pool in state.pools.values():
        pool.accounts.reload_terms()
        if isinstance(pool.ranking, DruRanking):
            pool.ranking.moved |= dict.fromkeys(pool.ranking.lanes)
        pool.touch()
