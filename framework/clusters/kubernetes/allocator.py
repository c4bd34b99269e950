"""Offers whatever of each node is neither held by a pod nor on offer already, as a master does."""

import itertools
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from placement.events import (
    AgentLost,
    AgentsReported,
    Event,
    InverseOfferReceived,
    OfferRescinded,
    OffersReceived,
)
from placement.model.hosts import Host
from placement.model.offers import Offer, Part, PortRanges
from placement.model.resources import NOTHING, Resources, total
from placement.wire.kubernetes.nodes import Node
from placement.wire.kubernetes.pods import Holding
from placement.wire.kubernetes.selection import Selection

PodKey = tuple[str, str]


@dataclass(slots=True)
class _Room:
    """What is known of one node's name. Pods can name a node that does not exist."""

    host: Host | None = None
    """Set while the node exists and its kubelet is heard from."""
    open: bool = False
    """It may have new pods of ours."""
    reported: Host | None = None
    reported_closed: bool = False
    holdings: dict[PodKey, Holding] = field(default_factory=dict)
    offers: dict[str, Part] = field(default_factory=dict)
    filters: list[tuple[float, Resources | None]] = field(default_factory=list)
    """Until when an amount was declined. With None, nothing at all is offered until then."""


class Allocator:
    """It lives for one session, so a new session starts with no offers, filters or suppression."""

    def __init__(self, session_id: str, selection: Selection, ports: tuple[int, int]) -> None:
        self._offer_ids = (f"{session_id}-{number}" for number in itertools.count())
        self._selection = selection
        self._ports = ports
        self._rooms: dict[str, _Room] = {}
        self._node_of_pod: dict[PodKey, str] = {}
        self._node_of_offer: dict[str, str] = {}
        self._changed: dict[str, None] = {}
        self._filtered: dict[str, None] = {}
        self._has_reported = False
        self._suppressed = False
        self._paused_until = 0.0

    def set_node(self, name: str, node: Node | None) -> None:
        room = self._touch(name)
        room.host = node.host if node and not node.silent else None
        room.open = node is not None and self._selection.allows(node)

    def set_holding(self, key: PodKey, holding: Holding | None) -> None:
        if node := self._node_of_pod.get(key):
            if self._rooms[node].holdings[key] == holding:
                return
            del self._touch(node).holdings[key], self._node_of_pod[key]
        if holding:
            self._touch(holding.node).holdings[key] = holding
            self._node_of_pod[key] = holding.node

    def accept(self, node: str, offer_ids: Iterable[str]) -> Resources | None:
        """What these offers held; or None, and they all stand, unless each is still valid."""
        ids = set(offer_ids)
        if not ids or any(self._node_of_offer.get(each) != node for each in ids):
            return None
        return total(self._take_back(each).resources for each in ids)

    def decline(self, offer_ids: Iterable[str], refuse_until: float) -> None:
        declined: dict[str, Resources] = {}
        for offer_id in offer_ids:
            if node := self._node_of_offer.get(offer_id):
                amount = self._take_back(offer_id).resources
                declined[node] = declined.get(node, NOTHING).plus(amount)
        for node, amount in declined.items():
            self._filter(node, refuse_until, amount)

    def withhold(self, node: str, until: float) -> None:
        self._filter(node, until, None)

    def pause(self, until: float) -> None:
        """Make no new offers of any node."""
        self._paused_until = until

    def suppress(self) -> None:
        self._suppressed = True

    def revive(self) -> None:
        self._suppressed = False
        for name, room in self._rooms.items():
            room.filters = [each for each in room.filters if each[1] is None]
            self._changed[name] = None

    def expire(self, now: float) -> None:
        if 0 < self._paused_until <= now:
            self._paused_until = 0
            self._changed |= dict.fromkeys(self._rooms)
        for name in list(self._filtered):
            room = self._rooms.get(name) or _Room()
            if any(until <= now for until, _ in room.filters):
                self._touch(name).filters = [each for each in room.filters if each[0] > now]
            if not room.filters:
                del self._filtered[name]

    def events(self, now: float) -> list[Event]:
        """What follows from the changes since it was last asked."""
        events: list[Event] = []
        hosts: dict[str, Host] = {}
        maintenance: list[Event] = []
        offers: list[Offer] = []
        changed, self._changed = self._changed, {}
        for name in changed:
            room = self._rooms[name]
            host, free = self._as_host(room), self._free(room)
            if host != room.reported or not _holds(free, room.offers.values()):
                events += map(OfferRescinded, room.offers)
                for offer_id in room.offers:
                    del self._node_of_offer[offer_id]
                room.offers.clear()
            if host and host != room.reported:
                hosts[name] = host
            elif room.reported and not host:
                events.append(AgentLost(name))
            closed = host is not None and not room.open
            if closed != room.reported_closed and host:
                start = time.time()
                end = math.inf if closed else start  # One that is over clears the last.
                maintenance.append(InverseOfferReceived(name, name, start, end))
            room.reported, room.reported_closed = host, closed
            if host and (offer := self._offer(room, host, free, now)):
                offers.append(offer)
            if not room.host and not room.holdings:
                del self._rooms[name]
        if hosts or not self._has_reported:
            events.append(AgentsReported(hosts, complete=not self._has_reported))
            self._has_reported = True
        return events + maintenance + ([OffersReceived(tuple(offers))] if offers else [])

    def _as_host(self, room: _Room) -> Host | None:
        """A node that is closed to us is a host in maintenance, until our tasks have left it."""
        held = room.holdings.values()
        if room.host is None or not (room.open or any(each.ours for each in held)):
            return None
        daemons = total(each.resources for each in held if each.permanent)
        size = _left_of(room.host.resources, daemons, (self._ports,))
        return room.host._replace(resources=size)

    def _free(self, room: _Room) -> Part:
        if room.host is None or not room.open:
            return Part(NOTHING)
        held = room.holdings.values()
        ports = _without((self._ports,), [(port, port) for each in held for port in each.ports])
        taken = total([each.resources for each in held])
        return Part(_left_of(room.host.resources, taken, ports), ports)

    def _offer(self, room: _Room, host: Host, free: Part, now: float) -> Offer | None:
        if self._suppressed or self._paused_until:
            return None
        for part in room.offers.values():
            ports = _without(free.port_ranges, part.port_ranges)
            free = Part(free.resources.minus(part.resources), ports)
        refusals = (amount for until, amount in room.filters if until > now)
        if free.resources == NOTHING or any(not no or no.covers(free.resources) for no in refusals):
            return None
        offer_id = next(self._offer_ids)
        room.offers[offer_id] = free
        self._node_of_offer[offer_id] = host.name
        return Offer(offer_id, host.name, host.name, (free,), "*", host.attributes)

    def _take_back(self, offer_id: str) -> Part:
        return self._touch(self._node_of_offer.pop(offer_id)).offers.pop(offer_id)

    def _filter(self, node: str, until: float, amount: Resources | None) -> None:
        self._touch(node).filters.append((until, amount))
        self._filtered[node] = None

    def _touch(self, name: str) -> _Room:
        self._changed[name] = None
        if name not in self._rooms:
            self._rooms[name] = _Room()
        return self._rooms[name]


def _holds(free: Part, offered: Iterable[Part]) -> bool:
    parts = list(offered)
    return not parts or (
        free.resources.covers(total(part.resources for part in parts))
        and not any(_without(part.port_ranges, free.port_ranges) for part in parts)
    )


def _left_of(size: Resources, taken: Resources, ports: PortRanges) -> Resources:
    """Never less than nothing: pods that name their node, as ours do, can overfill it."""
    cpus, mem, disk, gpus, _, scalars = size.minus(taken)
    scalars = tuple([each for each in scalars if each[1] > 0])
    return Resources(max(cpus, 0), max(mem, 0), max(disk, 0), max(gpus, 0), _count(ports), scalars)


def _without(ranges: PortRanges, taken: Iterable[tuple[int, int]]) -> PortRanges:
    left = []
    gaps = sorted(taken)
    for begin, end in ranges:
        for first, last in gaps:
            if first <= end and last >= begin:
                if first > begin:
                    left.append((begin, first - 1))
                begin = last + 1
        if begin <= end:
            left.append((begin, end))
    return tuple(left)


def _count(ranges: PortRanges) -> int:
    return sum(end - begin + 1 for begin, end in ranges)
