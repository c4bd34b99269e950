"""Ranges of ports, as Mesos offers them."""

from collections.abc import Iterable

PortRanges = tuple[tuple[int, int], ...]
"""Both ends are included."""


def count_ports(ranges: PortRanges) -> int:
    return sum(end - begin + 1 for begin, end in ranges)


def single_ports(numbers: Iterable[int]) -> PortRanges:
    return tuple((port, port) for port in numbers)


def ports_without(ranges: PortRanges, taken: Iterable[tuple[int, int]]) -> PortRanges:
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


def split_ports(ranges: PortRanges, count: int) -> tuple[PortRanges, PortRanges]:
    """The first `count` ports, and the rest."""
    taken, left = [], []
    for begin, end in ranges:
        cut = min(count, end - begin + 1)
        count -= cut
        if cut:
            taken.append((begin, begin + cut - 1))
        if begin + cut <= end:
            left.append((begin + cut, end))
    return tuple(taken), tuple(left)


def join_ports(ranges: PortRanges) -> PortRanges:
    joined: list[tuple[int, int]] = []
    for begin, end in sorted(ranges):
        if joined and joined[-1][1] + 1 == begin:
            begin = joined.pop()[0]
        joined.append((begin, end))
    return tuple(joined)
