"""Parked jobs, filed under whatever refused them."""

import math
from collections.abc import Hashable

from placement.plugins import Hint
from placement.queue.entry import Entry
from placement.rules.request import Rule

Alike = dict[Entry, None]
"""Jobs that one hint cannot tell apart."""


class Parking:
    def __init__(self) -> None:
        self.since: dict[Entry, float] = {}
        """Oldest first."""
        self.by_hint: dict[int, tuple[Hint, dict[object, Alike]]] = {}
        """By identity, since a plugin need not be hashable."""
        self.changed_at = -math.inf

    def add(self, entry: Entry, hints: tuple[Hint, ...], now: float) -> None:
        entry.rejected_by = hints
        self.since[entry] = now
        for hint in hints:
            by_reading = self.by_hint.setdefault(id(hint), (hint, {}))[1]
            by_reading.setdefault(_reading(hint, entry), {})[entry] = None

    def remove(self, entry: Entry) -> None:
        del self.since[entry]
        for hint in entry.rejected_by:
            by_reading, reading = self.by_hint[id(hint)][1], _reading(hint, entry)
            del by_reading[reading][entry]
            if not by_reading[reading]:
                del by_reading[reading]
            if not by_reading:
                del self.by_hint[id(hint)]
        entry.rejected_by = ()


def _reading(hint: Hint, entry: Entry) -> Hashable:
    return hint.reads(entry.job) if isinstance(hint, Rule) else entry
