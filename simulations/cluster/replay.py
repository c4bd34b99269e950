"""A recorded offer trace, boiled down to the moments at which a host's supply changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placement.errors import InputError
from placement.events import AgentLost, Event, OfferRescinded, OffersReceived
from placement.model.hosts import Host
from placement.model.offers import Offer, merge
from placement.wire.mesos.events import read_event
from simulations.cluster.agent import Agent
from simulations.cluster.master import Master

_SAME_CLOCK_SECONDS = 30 * 86400
"""A trace that starts further than this from every submission keeps another time."""


class Change(NamedTuple):
    time: float
    offer: Offer
    """All that can be had of the agent from now on. It has no parts after a rescind."""
    lost: bool = False

    def apply(self, master: Master) -> None:
        offer = self.offer
        agent = master.agents.get(offer.agent_id) or _agent(offer)
        if self.lost:
            master.remove(agent)
            return
        agent.supply, agent.attributes = offer.parts, offer.attributes
        agent.unavailable_at = offer.unavailable_at
        agent.unavailable_until = offer.unavailable_until
        master.supply(agent)

    def shifted(self, seconds: float) -> Change:
        offer = self.offer._replace(
            unavailable_at=self.offer.unavailable_at + seconds,
            unavailable_until=self.offer.unavailable_until + seconds,
        )
        return Change(self.time + seconds, offer, self.lost)


@dataclass(frozen=True, slots=True)
class OfferTrace:
    start: float
    changes: Sequence[Change]
    skipped: Mapping[str, int]
    """Events that could not be used, counted by reason."""

    @classmethod
    def of(cls, name: str, messages: Iterable[tuple[float, object]]) -> OfferTrace:
        """Read pairs of a time and a Mesos scheduler event, in order of time."""
        reader = _Reader()
        skipped: Counter[str] = Counter()
        start = None
        for time, message in messages:
            start = time if start is None else start
            reading = read_event(message)
            skipped.update(reading.problems)
            for event in reading.events:
                reader.read(time, event)
        if start is None or not reader.changes:
            raise InputError(f"{name}: holds no usable offer")
        return cls(start, sorted(reader.changes, key=lambda change: change.time), skipped)

    def on_clock_of(self, first_submit: float, last_submit: float) -> Sequence[Change]:
        """The changes, moved to begin with the jobs if the two files keep different times."""
        if first_submit - _SAME_CLOCK_SECONDS <= self.start <= last_submit + _SAME_CLOCK_SECONDS:
            return self.changes
        origin = 0 if 0 <= first_submit < _SAME_CLOCK_SECONDS else first_submit
        return [change.shifted(origin - self.start) for change in self.changes]

    def hosts(self) -> list[Host]:
        """Every host, with the most that was ever offered of it."""
        hosts: dict[str, Host] = {}
        for change in self.changes:
            host = _agent(change.offer).host()
            size = host.resources.most(hosts.get(host.name, host).resources)
            hosts[host.name] = Host(host.name, size, host.attributes)
        return list(hosts.values())


class _Reader:
    def __init__(self) -> None:
        self.changes: list[Change] = []
        self._supply: dict[str, Offer] = {}
        self._latest_ids: dict[str, list[str]] = {}
        self._agent_of: dict[str, str] = {}

    def read(self, time: float, event: Event) -> None:
        match event:
            case OffersReceived(offers):
                by_agent: dict[str, list[Offer]] = {}
                for offer in offers:
                    by_agent.setdefault(offer.agent_id, []).append(offer)
                for agent_id, own in by_agent.items():
                    self._remember(agent_id, [offer.id for offer in own])
                    parts = tuple(merge([part for offer in own for part in offer.parts]))
                    self._set(time, own[0]._replace(id="", role="*", parts=parts))
            case OfferRescinded(offer_id) if offer_id in self._agent_of:
                self._set(time, self._supply[self._agent_of[offer_id]]._replace(parts=()))
            case AgentLost(agent_id) if agent_id in self._supply:
                self._remember(agent_id, [])
                gone = self._supply.pop(agent_id)._replace(parts=())
                self.changes.append(Change(time, gone, lost=True))

    def _remember(self, agent_id: str, offer_ids: list[str]) -> None:
        """Only a rescind of an agent's latest offers says anything about its supply."""
        for offer_id in self._latest_ids.get(agent_id, ()):
            self._agent_of.pop(offer_id, None)
        self._latest_ids[agent_id] = offer_ids
        self._agent_of.update(dict.fromkeys(offer_ids, agent_id))

    def _set(self, time: float, supply: Offer) -> None:
        if self._supply.get(supply.agent_id) != supply:
            self._supply[supply.agent_id] = supply
            self.changes.append(Change(time, supply))


def _agent(offer: Offer) -> Agent:
    return Agent(offer.agent_id, offer.hostname, offer.parts, offer.attributes)
