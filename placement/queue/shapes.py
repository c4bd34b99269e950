"""The queued jobs by shape, so that a plan can skip all those of a shape that cannot fit."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from placement.packing.amounts import Mask
from placement.queue.entry import Entry

_FILED_AT_ONCE = 10_000


class CapableHosts(NamedTuple):
    versions: tuple[int, int | None]
    """Of the fleet plus the census, and of the group, when this was worked out."""
    mask: Mask
    rows: list[int] | None
    """None if they are many."""


class Shape:
    """Jobs that fit the same hosts."""

    __slots__ = ("alike", "cpus", "gpus", "hosts", "key", "mem", "ruled", "total_cpus")

    def __init__(self, key: Hashable, entry: Entry) -> None:
        self.key = key
        need = entry.need
        self.cpus, self.mem, self.gpus = need.cpus, need.mem, need.gpus
        self.total_cpus = entry.total.cpus
        self.ruled = bool(entry.rules) and not (entry.filters or entry.extenders)
        """Built-in rules narrow its hosts."""
        self.hosts: CapableHosts | None = None
        self.alike: dict[Hashable, list[Entry]] = {}
        """Each list has jobs of one owner that a plan cannot tell apart, in their order."""


class Shapes:
    """A job is filed only once a cycle finds the head blocked, so most cost nothing here."""

    def __init__(self, order: Callable[[Entry], Any]) -> None:
        self.of: dict[Entry, Shape] = {}
        self.unfiled: dict[Entry, None] = {}
        self._shapes: dict[Hashable, Shape] = {}
        self._likeness: dict[Entry, Hashable] = {}
        self._order = order

    def remove(self, entry: Entry) -> None:
        shape = self.of.pop(entry, None)
        if shape is None:
            del self.unfiled[entry]
            return
        likeness = self._likeness.pop(entry)
        alike = shape.alike[likeness]
        if len(alike) > 1:
            del alike[bisect_left(alike, self._order(entry), key=self._order)]
        elif len(shape.alike) > 1:
            del shape.alike[likeness]
        else:
            del self._shapes[shape.key]

    def file(self) -> None:
        """A flood of new jobs is filed over several calls, oldest first."""
        for entry in [*islice(self.unfiled, _FILED_AT_ONCE)]:
            del self.unfiled[entry]
            key = entry.shape()
            shape = self._shapes.get(key)
            if shape is None:
                shape = self._shapes[key] = Shape(key, entry)
            likeness = self._likeness[entry] = entry.likeness()
            self.of[entry] = shape
            insort(shape.alike.setdefault(likeness, []), entry, key=self._order)

    def __iter__(self) -> Iterator[Shape]:
        return iter(self._shapes.values())
