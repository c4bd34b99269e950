"""The backfill flag: who starts out of turn, and whose turn has since come."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from placement.queue.entry import Entry


@dataclass(slots=True)
class Turns:
    in_turn: Sequence[Entry] = ()
    """Just placed, with no unplaced job ahead. Any other placed job is backfilled."""
    upgrades: Sequence[Entry] = ()
    """Backfilled earlier, with no unplaced job ahead any more."""
    head: Entry | None = None
    """The first job that is still unplaced."""


def take_turns(queue: Iterable[Entry], placed: Container[Entry]) -> Turns:
    in_turn: list[Entry] = []
    upgrades: list[Entry] = []
    for entry in queue:
        if entry.tasks:
            upgrades.append(entry)
        elif entry in placed:
            in_turn.append(entry)
        else:
            return Turns(in_turn, upgrades, entry)
    return Turns(in_turn, upgrades, None)
