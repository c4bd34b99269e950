"""Parked jobs, filed under whatever refused them."""

import math
from collections.abc import Hashable

from placement.matching.rules import Rule
from placement.plugins import Hint
from placement.state.entry import Entry

Bays = dict[Hashable, dict[Entry, None]]
"""Each holds jobs that one hint cannot tell apart."""


class Parking:
    def __init__(self) -> None:
        self.since: dict[Entry, float] = {}
        """Oldest first."""
        self.by_hint: dict[int, tuple[Hint, Bays]] = {}
        """By identity, since a plugin need not be hashable."""
        self.changes = 0
        """Counts changes, so that one that arrives while a job is being tried is not missed."""
        self.changed_at = -math.inf

    def add(self, entry: Entry, hints: tuple[Hint, ...], now: float) -> None:
        entry.rejected_by = hints
        self.since[entry] = now
        for hint in hints:
            bays = self.by_hint.setdefault(id(hint), (hint, {}))[1]
            bays.setdefault(_bay(hint, entry), {})[entry] = None

    def remove(self, entry: Entry) -> None:
        del self.since[entry]
        for hint in entry.rejected_by:
            bays, bay = self.by_hint[id(hint)][1], _bay(hint, entry)
            del bays[bay][entry]
            if not bays[bay]:
                del bays[bay]
            if not bays:
                del self.by_hint[id(hint)]
        entry.rejected_by = ()


def _bay(hint: Hint, entry: Entry) -> Hashable:
    return hint.reads(entry.record.job) if isinstance(hint, Rule) else entry
