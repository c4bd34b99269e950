"""Offers, and how a task's resources are cut from their reserved and unreserved parts."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from placement.model.hosts import Attributes
from placement.model.ports import PortRanges, count_ports, join_ports, ports_without, split_ports
from placement.model.resources import NOTHING, Resources, total


class Part(NamedTuple):
    """Resources under one reservation. Mesos wants each part that a task uses named apart."""

    resources: Resources
    port_ranges: PortRanges = ()
    """The ports that `resources.ports` counts."""
    reservation: str = ""
    """Mesos's reservation fields as canonical JSON, to be sent back unread. Empty if unreserved."""


class Offer(NamedTuple):
    id: str
    agent_id: str
    hostname: str
    parts: tuple[Part, ...]
    role: str = "*"
    attributes: Attributes = ()
    unavailable_at: float = math.inf
    """When the agent's maintenance starts."""
    unavailable_until: float = math.inf
    url: str = ""
    """The agent's own address, where sandboxes are read."""


def carve(parts: Sequence[Part], need: Resources) -> tuple[tuple[Part, ...], list[Part]]:
    """Cut `need` from `parts`, which must cover it. Returns what is taken and what is left.

    Reserved parts go first, since nobody else can use them.
    """
    if len(parts) > 1:
        parts = merge(parts)
    if len(parts) == 1 and not need.ports:
        whole, ports, reservation = parts[0]
        return (Part(need, (), reservation),), [Part(whole.minus(need), ports, reservation)]
    taken, left = [], []
    for whole, ports, reservation in sorted(parts, key=lambda part: not part.reservation):
        cut = whole.least(need)
        need = need.minus(cut)
        taken_ports, left_ports = split_ports(ports, cut.ports)
        if cut != NOTHING:
            taken.append(Part(cut, taken_ports, reservation))
        left.append(Part(whole.minus(cut), left_ports, reservation))
    return tuple(taken), left


def merge(parts: Sequence[Part]) -> list[Part]:
    """One part for each reservation."""
    merged: dict[str, Part] = {}
    for part in parts:
        known = merged.get(part.reservation)
        if known:
            ports = known.port_ranges + part.port_ranges
            ports = ports and join_ports(ports)
            part = Part(known.resources.plus(part.resources), ports, part.reservation)
        merged[part.reservation] = part
    return list(merged.values())


def port_numbers(parts: Sequence[Part]) -> tuple[int, ...]:
    return tuple(
        port for part in parts for begin, end in part.port_ranges for port in range(begin, end + 1)
    )


def left_of(whole: Part, taken: Collection[Part]) -> Part:
    """Never less than nothing: a host can shrink, or be overfilled by others."""
    cpus, mem, disk, gpus, _, scalars = whole.resources.minus(total([p.resources for p in taken]))
    ports = ports_without(whole.port_ranges, [span for p in taken for span in p.port_ranges])
    amounts = max(cpus, 0), max(mem, 0), max(disk, 0), max(gpus, 0), count_ports(ports)
    named = tuple([each for each in scalars if each[1] > 0])
    return Part(Resources(*amounts, named), ports, whole.reservation)
