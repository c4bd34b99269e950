"""One agent's books, kept apart from the engine's so that each checks the other."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from placement.events import TaskUpdated
from placement.model.hosts import Attributes, Host
from placement.model.lifecycle import TaskState
from placement.model.offers import Offer, Part, left_of, merge
from placement.model.ports import count_ports, ports_without
from placement.model.resources import NOTHING, total
from placement.wire.mesos.faults import task_update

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
        self.free = [
            left_of(part, [taken[part.reservation]]) if part.reservation in taken else part
            for part in merge(self.supply)
        ]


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
        return task_update(self.id, state, self.agent.id, None, reason)


def subtract(parts: Sequence[Part], taken: Iterable[Part]) -> list[Part] | None:
    """What is left, or None unless each taken part is there under its own reservation."""
    left = merge(parts) if len(parts) > 1 else list(parts)
    for need, need_ports, reservation in taken:
        for index, (whole, ports, known) in enumerate(left):
            if known == reservation and whole.covers(need):
                rest = whole.minus(need)
                if need_ports or need.ports:
                    ports = ports_without(ports, need_ports)
                    if (
                        not count_ports(need_ports)
                        == need.ports
                        == whole.ports - count_ports(ports)
                    ):
                        return None
                left[index] = Part(rest, ports, reservation)
                break
        else:
            return None
    return left
