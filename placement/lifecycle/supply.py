"""Giving offers up, and asking for more or for none.

Every offer ends exactly once: accepted, declined, rescinded or disconnected.
"""

from placement.actions import Revive, Suppress
from placement.alarms import Alarm, doubled
from placement.cluster.agent import Agent, OfferSet
from placement.lifecycle.state import State
from placement.model.offers import Offer
from placement.model.resources import Resources
from placement.planning.pool import Pool

UNWANTED_SECONDS = 300.0
"""The decline filter for offers that nothing here could use. REVIVE lifts it."""
_REVIVE_AGAIN_AFTER = 10.0
_MAX_REVIVES = 5


def let_go(state: State, offers: OfferSet, unused: Resources) -> dict[str, Offer]:
    """`unused` is no news if it comes back, unless the queue has yet to be tried on it."""
    fleet = state.fleets[offers.agent.pool]
    untried = fleet.changes.untried and state.pools[fleet.pool].queue.queued
    return fleet.let_go(offers, None if untried else unused)


def decline(state: State, offers: OfferSet, refuse_seconds: float) -> None:
    for offer_id in let_go(state, offers, offers.agent.offered):
        del state.offers[offer_id]
        decline_offer(state, offer_id, refuse_seconds)


def decline_all(state: State, agent: Agent, refuse_seconds: float) -> None:
    for offers in list(agent.offers.values()):
        decline(state, offers, refuse_seconds)


def decline_offer(state: State, offer_id: str, refuse_seconds: float) -> None:
    state.declines.setdefault(refuse_seconds, []).append(offer_id)
    state.tally.offers["declined"] += 1


def drop_all(state: State, agent: Agent, fate: str) -> None:
    """Forget offers that the master has already taken back."""
    for offers in list(agent.offers.values()):
        for offer_id in state.fleets[agent.pool].let_go(offers, None):
            del state.offers[offer_id]
            state.tally.offers[fate] += 1


def match_demand(state: State, pool: Pool) -> None:
    """With nothing waiting, decline and suppress; revive for new work."""
    if pool.queue.wants_offers:
        state.alarms.cancel(Alarm.IDLE, pool)
        refused_in_vain = pool.refused_without_cpus and not pool.queue.needs_cpus
        if pool.idle or state.suppressed or refused_in_vain:
            pool.idle = pool.refused_without_cpus = False
            revive(state)
    elif not pool.idle:
        state.alarms.ensure(Alarm.IDLE, pool, state.now + pool.settings.offers.linger)


def go_idle(state: State, pool: Pool) -> None:
    if pool.queue.wants_offers or not state.connected:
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
