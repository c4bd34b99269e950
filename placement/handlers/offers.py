"""Offers arriving, being rescinded and expiring."""

from placement.events import OfferRescinded, OffersReceived
from placement.handlers.agents import describe, locate, plan_maintenance
from placement.model.offers import Offer
from placement.plugins import ChangeKind
from placement.queueing.hints import announce
from placement.scheduling.holding import UNWANTED_SECONDS, decline, hold, recount
from placement.scheduling.lookahead import nearest_host
from placement.state.agent import Agent, Lot
from placement.state.alarms import Alarm
from placement.state.entry import Place
from placement.state.pool import Pool
from placement.state.state import State


def on_offers(state: State, event: OffersReceived) -> None:
    if not state.connected:
        state.tally.offers["disconnected"] += len(event.offers)
        return
    if state.unanswered_revives:
        state.unanswered_revives = 0
        state.alarms.cancel(Alarm.REVIVE, None)
    for offer in event.offers:
        if offer.id not in state.offers:
            _receive(state, offer)


def on_rescind(state: State, event: OfferRescinded) -> None:
    holder = state.offers.pop(event.offer_id, None)
    if holder is not None:
        del holder.offers[event.offer_id]
        state.tally.offers["rescinded"] += 1
        if isinstance(holder, Lot):
            holder.agent.tried_epoch = -1
            recount(state, holder)


def on_offer_expiry(state: State, lot: Lot) -> None:
    """What gathers for a job is kept longer, or other frameworks would take it."""
    agent, rules = lot.agent, lot.agent.pool.settings.offers
    limit = lot.received_at + rules.hold_for_head
    if state.now < limit and (agent.held_for or agent is _gathering(state, agent.pool)):
        state.alarms.set(Alarm.OFFER_EXPIRY, lot, min(limit, state.now + rules.hold))
    else:
        decline(state, lot, rules.refuse)


def _receive(state: State, offer: Offer) -> None:
    agent = locate(state, offer.agent_id, offer.hostname, offer.attributes)
    pool = agent.pool
    agent.url = offer.url
    lot = hold(state, agent, offer, state.now)
    # An offer can overtake the news of a task's end, so trust the master's report over the sum.
    seen = agent.offered if agent.reported else agent.offered.plus(agent.used)
    size = agent.size if agent.size.covers(seen) else agent.size.most(seen)
    describe(state, agent, offer.attributes, size)
    if agent.unavailable_at != offer.unavailable_at or pool.fleet.in_maintenance:
        plan_maintenance(state, agent, offer.unavailable_at, offer.unavailable_until)

    if agent.cordoned or (pool.idle and not pool.wants_offers):
        decline(state, lot, UNWANTED_SECONDS)
        return
    larger = not agent.tried.covers(agent.offered)
    if larger or agent.tried_epoch != pool.epoch:
        pool.untried = True
        announce(state, pool, ChangeKind.LARGER_OFFER, agent)
    if pool.untried and pool.queued:
        pool.request_cycle()


def _gathering(state: State, pool: Pool) -> Agent | None:
    head = pool.head
    if head is None or head.place is not Place.QUEUED or head.held_host or pool.paused:
        return None
    # Many lots expire at one instant, and the answer is the same for all of them.
    if pool.nearest[0] != state.now:
        pool.nearest = state.now, pool.guarded or nearest_host(state, head)
    return pool.nearest[1]
