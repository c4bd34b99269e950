"""A cleared host is held for its job, until that job starts, goes away, or time runs out."""

from placement.state.agent import Agent
from placement.state.alarms import Alarm, doubled
from placement.state.entry import Entry
from placement.state.state import State

_MAX_CLAIM_DELAY = 3600.0


def hold_host(state: State, entry: Entry, agent: Agent) -> None:
    pool = entry.pool
    entry.held_host = agent
    agent.held_for[entry] = pool.claimants[entry] = None
    agent.changed()
    entry.note(state.now, f"{agent.hostname} was held for it")
    lasts = pool.settings.preemption.grace + pool.settings.preemption.hold
    state.alarms.set(Alarm.HOLD_EXPIRY, entry, state.now + lasts)
    pool.touch()


def release_hold(state: State, entry: Entry) -> None:
    agent = entry.held_host
    if agent is not None:
        entry.held_host = None
        del agent.held_for[entry], entry.pool.claimants[entry]
        agent.changed()
        state.alarms.cancel(Alarm.HOLD_EXPIRY, entry)
        entry.pool.touch()


def on_hold_expiry(state: State, entry: Entry) -> None:
    """Another framework may have taken what was freed. Wait ever longer before killing again."""
    entry.vain_claims += 1
    first = entry.pool.settings.preemption.hold
    entry.claim_after = state.now + doubled(first, entry.vain_claims, _MAX_CLAIM_DELAY)
    entry.note(state.now, "the host held for it did not come free in time")
    release_hold(state, entry)
