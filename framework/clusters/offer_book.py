"""Offers free room as a Mesos master does, for the clusters that have no such master."""

import itertools
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from placement.events import Event, OfferRescinded, OffersReceived
from placement.model.hosts import Host
from placement.model.offers import Offer, Part, left_of
from placement.model.ports import ports_without
from placement.model.resources import NOTHING, Resources, total


@dataclass(slots=True)
class _Stock:
    host: Host
    free: Part
    """What no task holds. That includes what is on offer."""
    offers: dict[str, Part] = field(default_factory=dict)


class OfferBook:
    """It lives for one session, so a new session starts with no offers, filters or suppression."""

    def __init__(self) -> None:
        session_id = secrets.token_hex(4)
        self._offer_ids = (f"{session_id}-{number}" for number in itertools.count())
        self._stocks: dict[str, _Stock] = {}
        self._agent_of_offer: dict[str, str] = {}
        self._filters: dict[str, list[tuple[float, Resources | None]]] = {}
        """Until when an amount was declined. With None, nothing at all is offered until then."""
        self._due: dict[str, None] = {}
        """The agents that may have something new to offer."""
        self._suppressed = False

    def set_free(self, agent_id: str, host: Host | None, free: Part) -> list[Event]:
        """Rescinds the agent's offers if they no longer hold. With no host, it is gone."""
        old = self._stocks.pop(agent_id, None)
        kept = old.offers if old else {}
        rescinded: list[Event] = []
        if old and (host != old.host or not _holds(free, kept.values())):
            for offer_id in kept:
                del self._agent_of_offer[offer_id]
            rescinded, kept = [*map(OfferRescinded, kept)], {}
        if host:
            self._stocks[agent_id] = _Stock(host, free, kept)
            self._due[agent_id] = None
        return rescinded

    def make_offers(self, now: float) -> list[Event]:
        if self._suppressed:
            return []
        due, self._due = self._due, {}
        offers = tuple(filter(None, (self._offer(agent_id, now) for agent_id in due)))
        return [OffersReceived(offers)] if offers else []

    def accept(self, agent_id: str, offer_ids: Iterable[str]) -> Resources | None:
        """What these offers held; or None, and they all stand, unless each is still valid.

        Call `set_free` with what the tasks leave before offers are made again.
        """
        ids = set(offer_ids)
        if not ids or any(self._agent_of_offer.get(each) != agent_id for each in ids):
            return None
        return total(self._take_back(each).resources for each in ids)

    def decline(self, offer_ids: Iterable[str], refuse_until: float) -> None:
        declined: dict[str, Resources] = {}
        for offer_id in offer_ids:
            if agent_id := self._agent_of_offer.get(offer_id):
                amount = self._take_back(offer_id).resources
                declined[agent_id] = declined.get(agent_id, NOTHING).plus(amount)
        for agent_id, amount in declined.items():
            self._filters.setdefault(agent_id, []).append((refuse_until, amount))

    def withhold(self, agent_id: str, until: float) -> None:
        self._filters.setdefault(agent_id, []).append((until, None))

    def suppress(self) -> None:
        self._suppressed = True

    def revive(self) -> None:
        self._suppressed = False
        for agent_id, filters in self._filters.items():
            filters[:] = [each for each in filters if each[1] is None]
            self._due[agent_id] = None

    def expire(self, now: float) -> None:
        for agent_id, filters in list(self._filters.items()):
            if any(until <= now for until, _ in filters):
                filters[:] = [each for each in filters if each[0] > now]
                self._due[agent_id] = None
            if not filters:
                del self._filters[agent_id]

    def _offer(self, agent_id: str, now: float) -> Offer | None:
        if (stock := self._stocks.get(agent_id)) is None:
            return None
        free = left_of(stock.free, stock.offers.values()) if stock.offers else stock.free
        refusals = (amount for until, amount in self._filters.get(agent_id, ()) if until > now)
        if free.resources == NOTHING or any(not no or no.covers(free.resources) for no in refusals):
            return None
        offer_id = next(self._offer_ids)
        stock.offers[offer_id] = free
        self._agent_of_offer[offer_id] = agent_id
        return Offer(offer_id, agent_id, stock.host.name, (free,), "*", stock.host.attributes)

    def _take_back(self, offer_id: str) -> Part:
        agent_id = self._agent_of_offer.pop(offer_id)
        self._due[agent_id] = None
        return self._stocks[agent_id].offers.pop(offer_id)


def _holds(free: Part, offered: Iterable[Part]) -> bool:
    parts = list(offered)
    return not parts or (
        free.resources.covers(total(part.resources for part in parts))
        and not any(ports_without(part.port_ranges, free.port_ranges) for part in parts)
    )
