"""Offers arriving, being rescinded and expiring."""

from collections.abc import Set

from placement.alarms import Alarm
from placement.cluster.agent import OfferSet
from placement.cluster.fleet import most
from placement.events import OfferRescinded, OffersReceived
from placement.lifecycle.agents import announce_host, describe, locate, plan_maintenance
from placement.lifecycle.state import State
from placement.lifecycle.supply import UNWANTED_SECONDS, decline
from placement.model.offers import Offer
from placement.planning.guards import soonest_guard
from placement.planning.plan import Plan
from placement.planning.pool import Pool
from placement.plugins import ChangeKind
from placement.queue.entry import Status
from placement.rules.request import Moment

_EXPIRIES_PER_SECOND = 200
"""Each costs a decline and a new offer, so a very large pool keeps its offers longer."""
_USELESS_SECONDS = 3600.0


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
        state.tally.offers["rescinded"] += 1
        if isinstance(holder, OfferSet):
            state.fleets[holder.agent.pool].rescind(holder, event.offer_id)
        else:
            del holder.offers[event.offer_id]


def on_offer_expiry(state: State, offers: OfferSet) -> None:
    agent = offers.agent
    pool = state.pools[agent.pool]
    rules = pool.settings.offers
    until = offers.received_at + rules.hold_for_head
    # What gathers for a job is kept longer, or other frameworks would take it. Several roles'
    # offers that are each too small are not, since they may come back as one.
    head = pool.queue.head
    will_do = len(agent.offers) == 1 or (head and offers.resources.covers(head.need))
    gathers = agent.claims or (will_do and agent.row in _gathering(state, pool))
    if not gathers:
        until = min(until, offers.received_at + len(pool.fleet.by_id) / _EXPIRIES_PER_SECOND)
    if pool.changes.untried and pool.changes.cycle_due and rules.hold < pool.changes.interval:
        until = max(until, offers.received_at + 2 * pool.changes.interval)  # Or none is ever tried.
    if state.now < until:
        state.alarms.set(Alarm.OFFER_EXPIRY, offers, until)
        if gathers:
            pool.kept_offers[offers] = None
    elif agent.spare.cpus or not pool.queue.needs_cpus:
        decline(state, offers, rules.refuse)
    else:
        # No job could use it. Once cpus come free there, the offer is larger and is not filtered.
        pool.refused_without_cpus = True
        decline(state, offers, max(rules.refuse, _USELESS_SECONDS))


def review_kept_offers(state: State, pool: Pool) -> None:
    """A cycle may have changed what they gather for."""
    for offers in pool.kept_offers:
        if offers.offers:
            at = state.now + pool.settings.offers.hold
            state.alarms.bring_forward(Alarm.OFFER_EXPIRY, offers, at)
    pool.kept_offers.clear()


def _receive(state: State, offer: Offer) -> None:
    agent = locate(state, offer.agent_id, offer.hostname, offer.attributes)
    state.unlisted.discard(agent.id)
    pool = state.pools[agent.pool]
    offers = state.offers[offer.id] = pool.fleet.take_offer(agent, offer, state.now)
    # An offer can overtake the news of a task's end, so trust the master's report over the sum.
    seen = agent.offered if agent.reported else agent.offered.plus(agent.used)
    if not agent.size.covers(seen):
        describe(state, agent, offer.attributes, most(agent.size, seen))
    elif not agent.present or agent.reserved or agent.attributes != offer.attributes:
        describe(state, agent, offer.attributes, agent.size)
    if agent.unavailable_at != offer.unavailable_at or pool.fleet.in_maintenance:
        plan_maintenance(state, agent, offer.unavailable_at, offer.unavailable_until)

    if agent.cordoned or (pool.idle and not pool.queue.wants_offers):
        decline(state, offers, UNWANTED_SECONDS)
        return
    if (agent.offered.cpus or not pool.queue.needs_cpus) and pool.fleet.has_untried_room(agent):
        announce_host(state, agent, ChangeKind.LARGER_OFFER)
    if pool.changes.untried and pool.queue.queued:
        pool.changes.request_cycle()


def _gathering(state: State, pool: Pool) -> Set[int]:
    head, queue = pool.queue.head, pool.queue
    if not head or head.status is not Status.QUEUED or head.id in pool.fleet.claims or queue.paused:
        return frozenset()
    if pool.gathering[0] != pool.changes.last_cycle:  # Only a cycle changes the head.
        guard = soonest_guard(Plan(pool, Moment(pool.fleet, pool.changes.last_cycle)), head)
        pool.gathering = pool.changes.last_cycle, frozenset(guard.slack if guard else ())
    return pool.gathering[1]
