"""Parked jobs, filed under whatever refused them."""

import math

from placement.plugins import Hint
from placement.state.entry import Entry


class Parking:
    def __init__(self) -> None:
        self.since: dict[Entry, float] = {}
        """Oldest first."""
        self.by_hint: dict[int, tuple[Hint, dict[Entry, None]]] = {}
        """By identity, since a plugin need not be hashable."""
        self.changes = 0
        """Counts changes, so that one that arrives while a job is being tried is not missed."""
        self.changed_at = -math.inf

    def add(self, entry: Entry, hints: tuple[Hint, ...], now: float) -> None:
        entry.rejected_by = hints
        self.since[entry] = now
        for hint in hints:
            self.by_hint.setdefault(id(hint), (hint, {}))[1][entry] = None

    def remove(self, entry: Entry) -> None:
        del self.since[entry]
        for hint in entry.rejected_by:
            entries = self.by_hint[id(hint)][1]
            del entries[entry]
            if not entries:
                del self.by_hint[id(hint)]
        entry.rejected_by = ()
