"""One agent's books, kept apart from the engine's so that each checks the other."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from placement.events import TaskUpdated
from placement.model.hosts import Attributes, Host
from placement.model.lifecycle import TaskState
from placement.model.offers import Offer, Part, PortRanges, merge
from placement.model.resources import NOTHING, total

_FIRST_PORT = 31000


@dataclass(slots=True, eq=False)
class Agent:
    """Each part of the supply is in exactly one of `free`, `offers` and `tasks`."""

    id: str
    hostname: str
    supply: Sequence[Part]
    attributes: Attributes = ()
    role: str = "*"
    unavailable_at: float = math.inf
    unavailable_until: float = math.inf
    free: list[Part] = field(default_factory=list)
    offers: dict[str, Offer] = field(default_factory=dict)
    tasks: dict[str, ModelTask] = field(default_factory=dict)
    overdrawn: bool = False
    """The supply has shrunk below what our tasks hold."""
    offered_at: float = -math.inf
    offer_due: float = math.inf
    other_roles: dict[str, str] = field(default_factory=dict)
    """By reservation, for parts that are not offered to `role`."""

    @classmethod
    def of(cls, host: Host) -> Agent:
        """An idle agent, whose id is the host's name."""
        ports = host.resources.ports
        ranges = ((_FIRST_PORT, _FIRST_PORT + ports - 1),) if ports else ()
        supply = (Part(host.resources, ranges),)
        return cls(host.name, host.name, supply, host.attributes, "*", host.unavailable_at)

    def host(self) -> Host:
        size = total(part.resources for part in self.supply)
        return Host(self.hostname, size, self.attributes, NOTHING, self.unavailable_at)

    def recount(self) -> None:
        """Work out what is free from the supply, which may no longer cover what is held."""
        held = [part for task in self.tasks.values() for part in task.parts]
        held += [part for offer in self.offers.values() for part in offer.parts]
        self.overdrawn = subtract(self.supply, held) is None
        taken = {part.reservation: part for part in merge(held)}
        self.free = []
        for whole, ports, reservation in merge(self.supply):
            if reservation in taken:
                ports = _ports_without(ports, taken[reservation].port_ranges)
                whole = whole.minus(taken[reservation].resources).most(NOTHING)
                whole = whole._replace(ports=_count(ports))
            self.free.append(Part(whole, ports, reservation))


@dataclass(slots=True, eq=False)
class ModelTask:
    """A task as it truly is, whatever the scheduler believes."""

    id: str
    agent: Agent
    parts: tuple[Part, ...]
    runtime: float
    fails: bool
    state: TaskState = TaskState.STAGING

    def status(self, state: TaskState, reason: str = "") -> TaskUpdated:
        return TaskUpdated(self.id, state, self.agent.id, None, reason)


def subtract(parts: Sequence[Part], taken: Iterable[Part]) -> list[Part] | None:
    """What is left, or None unless each taken part is there under its own reservation."""
    left = merge(parts) if len(parts) > 1 else list(parts)
    for need, need_ports, reservation in taken:
        for index, (whole, ports, known) in enumerate(left):
            if known == reservation and whole.covers(need):
                rest = whole.minus(need)
                if need_ports or need.ports:
                    ports = _ports_without(ports, need_ports)
                    if not _count(need_ports) == need.ports == whole.ports - _count(ports):
                        return None
                left[index] = Part(rest, ports, reservation)
                break
        else:
            return None
    return left


def _ports_without(ranges: PortRanges, taken: PortRanges) -> PortRanges:
    for first, last in taken:
        ranges = tuple(
            (low, high)
            for begin, end in ranges
            for low, high in ((begin, min(end, first - 1)), (max(begin, last + 1), end))
            if low <= high
        )
    return ranges


def _count(ranges: PortRanges) -> int:
    return sum(end - begin + 1 for begin, end in ranges)
