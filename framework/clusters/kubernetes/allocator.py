"""Follows what pods hold of each node, so that the rest is offered."""

import math
import time
from dataclasses import dataclass, field

from framework.clusters.offer_book import OfferBook
from placement.events import (
    AgentLost,
    AgentsReported,
    Event,
    InverseOfferReceived,
)
from placement.model.hosts import ClosedHost, Host
from placement.model.offers import Part, left_of
from placement.model.ports import single_ports
from placement.model.resources import NOTHING, Resources, total
from placement.wire.kubernetes.nodes import Node
from placement.wire.kubernetes.pods import Holding
from placement.wire.kubernetes.selection import Selection

PodKey = tuple[str, str]
_SHUNNED_SECONDS = 2


@dataclass(slots=True)
class _Room:
    """What is known of one node's name. Pods can name a node that does not exist."""

    host: Host | None = None
    """Set while the node exists and its kubelet is heard from."""
    open: bool = False
    """It may have new pods of ours."""
    closed: ClosedHost | None = None
    """Set if it is one of our nodes, but not open."""
    reported: Host | None = None
    reported_others: Resources = NOTHING
    reported_closed: bool = False
    holdings: dict[PodKey, Holding] = field(default_factory=dict)


class Allocator(OfferBook):
    def __init__(self, selection: Selection, ports: tuple[int, int]) -> None:
        super().__init__()
        self._selection = selection
        self._ports = ports
        self._rooms: dict[str, _Room] = {}
        self._node_of_pod: dict[PodKey, str] = {}
        self._changed: dict[str, None] = {}
        self._closings: dict[str, ClosedHost | None] = {}
        self._has_reported = False

    def set_node(self, name: str, node: Node | None) -> None:
        room = self._touch(name)
        room.host = node.host if node and not node.silent else None
        room.open = node is not None and self._selection.allows(node)
        reason = node and self._selection.why_closed(node)
        closed = ClosedHost(node.host, reason) if node and reason else None
        if closed != room.closed:
            self._closings[name] = room.closed = closed

    def set_holding(self, key: PodKey, holding: Holding | None) -> None:
        if node := self._node_of_pod.get(key):
            if self._rooms[node].holdings[key] == holding:
                return
            del self._touch(node).holdings[key], self._node_of_pod[key]
        if holding:
            self._touch(holding.node).holdings[key] = holding
            self._node_of_pod[key] = holding.node

    def shun(self, name: str) -> None:
        """For a while after a pod was refused there, so that its job tries another node."""
        self.withhold(name, time.monotonic() + _SHUNNED_SECONDS)

    def has_room(self, name: str, need: Resources) -> bool:
        return name in self._rooms and self._free(self._rooms[name]).resources.covers(need)

    def events(self, now: float) -> list[Event]:
        """What follows from the changes since it was last asked."""
        events: list[Event] = []
        hosts: dict[str, Host] = {}
        others: dict[str, Resources] = {}
        maintenance: list[Event] = []
        changed, self._changed = self._changed, {}
        for name in changed:
            room = self._rooms[name]
            host = self._as_host(room)
            events += self.set_free(name, host, self._free(room))
            if host and host != room.reported:
                hosts[name] = host
            elif room.reported and not host:
                events.append(AgentLost(name))
            held = room.holdings.values()
            theirs = total(each.resources for each in held if not (each.ours or each.permanent))
            if host and (theirs != room.reported_others or name in hosts):
                others[name] = room.reported_others = theirs
            closed = host is not None and not room.open
            if closed != room.reported_closed and host:
                start = time.time()
                end = math.inf if closed else start  # One that is over clears the last.
                maintenance.append(InverseOfferReceived(name, name, start, end))
            room.reported, room.reported_closed = host, closed
            if not (room.host or room.holdings or room.closed):
                del self._rooms[name]
        if hosts or others or self._closings or not self._has_reported:
            events.append(AgentsReported(hosts, not self._has_reported, others, self._closings))
            self._has_reported, self._closings = True, {}
        return events + maintenance + self.make_offers(now)

    def _as_host(self, room: _Room) -> Host | None:
        """A node that is closed to us is a host in maintenance, until our tasks have left it."""
        held = room.holdings.values()
        if room.host is None or not (room.open or any(each.ours for each in held)):
            return None
        daemons = [Part(each.resources) for each in held if each.permanent]
        size = left_of(Part(room.host.resources, (self._ports,)), daemons)
        return room.host._replace(resources=size.resources)

    def _free(self, room: _Room) -> Part:
        if room.host is None or not room.open:
            return Part(NOTHING)
        held = room.holdings.values()
        ports = single_ports(port for each in held for port in each.ports)
        taken = Part(total([each.resources for each in held]), ports)
        return left_of(Part(room.host.resources, (self._ports,)), [taken])

    def _touch(self, name: str) -> _Room:
        self._changed[name] = None
        if name not in self._rooms:
            self._rooms[name] = _Room()
        return self._rooms[name]
