"""With nothing waiting, decline and suppress; revive for new work."""

from placement.actions import Revive, Suppress
from placement.scheduling.holding import UNWANTED_SECONDS, decline_all
from placement.state.alarms import Alarm, doubled
from placement.state.pool import Pool
from placement.state.state import State

_REVIVE_AGAIN_AFTER = 10.0
_MAX_REVIVES = 5


def match_demand(state: State, pool: Pool) -> None:
    if pool.wants_offers:
        state.alarms.cancel(Alarm.IDLE, pool)
        if pool.idle or state.suppressed:
            pool.idle = False
            revive(state)
    elif not pool.idle:
        state.alarms.ensure(Alarm.IDLE, pool, state.now + pool.settings.offers.linger)


def go_idle(state: State, pool: Pool) -> None:
    if pool.wants_offers or not state.connected:
        return
    pool.idle = True
    for agent in list(pool.fleet.offering):
        decline_all(state, agent, UNWANTED_SECONDS)
    if not state.suppressed and all(other.idle for other in state.pools.values()):
        state.suppressed = True
        state.emit(Suppress())


def revive(state: State) -> None:
    state.unanswered_revives = 0
    state.revived_at = state.now
    state.suppressed = False
    on_revive_unanswered(state, None)


def on_revive_unanswered(state: State, _: None) -> None:
    """Any call can be lost. The next offer cancels this."""
    if state.connected and not state.suppressed:
        state.emit(Revive())
        state.unanswered_revives += 1
        if state.unanswered_revives < _MAX_REVIVES:
            wait = doubled(_REVIVE_AGAIN_AFTER, state.unanswered_revives, UNWANTED_SECONDS)
            state.alarms.set(Alarm.REVIVE, None, state.now + wait)
