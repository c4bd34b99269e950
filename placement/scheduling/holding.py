"""Offers in hand. Every one ends exactly once: accepted, declined, rescinded or disconnected."""

from placement.model.offers import Offer
from placement.model.resources import NOTHING, Resources, to_milli
from placement.state.agent import Agent, Lot
from placement.state.alarms import Alarm
from placement.state.pool import Pool
from placement.state.state import State

UNWANTED_SECONDS = 300.0
"""The decline filter for offers that nothing here could use. REVIVE lifts it."""


def hold(state: State, agent: Agent, offer: Offer, received_at: float) -> Lot:
    lot = agent.lots.get(offer.role)
    if lot is None or received_at < lot.received_at:
        lot = agent.lots[offer.role] = lot or Lot(agent, offer.role, received_at)
        lot.received_at = received_at
        state.alarms.set(Alarm.OFFER_EXPIRY, lot, received_at + agent.pool.settings.offers.hold)
    lot.offers[offer.id] = offer
    state.offers[offer.id] = lot
    recount(state, lot)
    return lot


def recount(state: State, lot: Lot) -> None:
    """Bring the sums up to date after offers joined or left the lot."""
    agent, fleet = lot.agent, lot.agent.pool.fleet
    resources = NOTHING
    for offer in lot.offers.values():
        for part in offer.parts:
            resources = part.resources if resources is NOTHING else resources.plus(part.resources)
    lot.resources = less_headroom(agent.pool, resources)
    if not lot.offers:
        del agent.lots[lot.role]
        state.alarms.cancel(Alarm.OFFER_EXPIRY, lot)
    offered = NOTHING
    for other in agent.lots.values():
        offered = other.resources if offered is NOTHING else offered.plus(other.resources)
    fleet.offered_cpus += offered.cpus - agent.offered.cpus
    agent.offered = offered
    if agent.lots:
        fleet.offering[agent] = None
    else:
        del fleet.offering[agent]
    if offered.covers(agent.spare):
        agent.spare = offered
        fleet.awaited.pop(agent, None)
    else:
        if not agent.spare.covers(offered):
            agent.spare = agent.spare.most(offered)
        fleet.awaited.setdefault(agent, state.now)
    agent.changed()


def let_go(state: State, lot: Lot, unused: Resources) -> dict[str, Offer]:
    """Take the lot out of hand, remembering that `unused` is no news if it comes back."""
    agent, offers = lot.agent, lot.offers
    pool = agent.pool
    agent.tried, agent.tried_epoch = unused, -1 if pool.untried and pool.queued else pool.epoch
    lot.offers = {}
    recount(state, lot)
    return offers


def decline(state: State, lot: Lot, refuse_seconds: float) -> None:
    for offer_id in let_go(state, lot, lot.agent.offered):
        del state.offers[offer_id]
        decline_offer(state, offer_id, refuse_seconds)


def decline_all(state: State, agent: Agent, refuse_seconds: float) -> None:
    for lot in list(agent.lots.values()):
        decline(state, lot, refuse_seconds)


def decline_offer(state: State, offer_id: str, refuse_seconds: float) -> None:
    state.declines.setdefault(refuse_seconds, []).append(offer_id)
    state.tally.offers["declined"] += 1


def drop_all(state: State, agent: Agent, fate: str) -> None:
    """Forget offers that the master has already taken back."""
    for lot in list(agent.lots.values()):
        for offer_id in let_go(state, lot, NOTHING):
            del state.offers[offer_id]
            state.tally.offers[fate] += 1
    agent.tried_epoch = -1


def less_headroom(pool: Pool, resources: Resources) -> Resources:
    headroom = pool.settings.offers.headroom
    if not (headroom.cpus or headroom.mem):
        return resources
    return resources.minus(Resources(to_milli(headroom.cpus), to_milli(headroom.mem))).most(NOTHING)
