"""Offers, and how a task's resources are cut from their reserved and unreserved parts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from placement.model.hosts import Attributes
from placement.model.resources import NOTHING, Resources

PortRanges = tuple[tuple[int, int], ...]
"""Both ends are included."""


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
        taken_ports, left_ports = _split_ports(ports, cut.ports)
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
            ports = ports and _join_ports(ports)
            part = Part(known.resources.plus(part.resources), ports, part.reservation)
        merged[part.reservation] = part
    return list(merged.values())


def port_numbers(parts: Sequence[Part]) -> tuple[int, ...]:
    return tuple(
        port for part in parts for begin, end in part.port_ranges for port in range(begin, end + 1)
    )


def _split_ports(ranges: PortRanges, count: int) -> tuple[PortRanges, PortRanges]:
    taken, left = [], []
    for begin, end in ranges:
        cut = min(count, end - begin + 1)
        count -= cut
        if cut:
            taken.append((begin, begin + cut - 1))
        if begin + cut <= end:
            left.append((begin + cut, end))
    return tuple(taken), tuple(left)


def _join_ports(ranges: PortRanges) -> PortRanges:
    joined: list[tuple[int, int]] = []
    for begin, end in sorted(ranges):
        if joined and joined[-1][1] + 1 == begin:
            begin = joined.pop()[0]
        joined.append((begin, end))
    return tuple(joined)
