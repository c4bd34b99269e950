"""The backfill flag: who started out of turn, and whose turn has since come."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from placement.model.lifecycle import JobState
from placement.state.entry import Entry, Place
from placement.state.state import State


class Turns(NamedTuple):
    in_turn: list[Entry]
    """Just placed, with no unplaced job ahead. Any other placed job is backfilled."""
    upgrades: list[Entry]
    """Backfilled earlier, with no unplaced job ahead any more."""
    head: Entry | None
    """The first job that is still unplaced."""


def take_turns(queue: Iterable[Entry], placed: Container[Entry]) -> Turns:
    in_turn: list[Entry] = []
    upgrades: list[Entry] = []
    for entry in queue:
        if entry.agent is None:
            return Turns(in_turn, upgrades, entry)
        (in_turn if entry in placed else upgrades).append(entry)
    return Turns(in_turn, upgrades, None)


def upgrade(state: State, entry: Entry) -> None:
    record = entry.record
    attempt = record.attempts[-1]
    if attempt.stop is None:
        attempt = attempt._replace(upgraded_at=state.now)
        state.save(entry, record.with_latest(attempt, JobState.RUNNING))
        entry.pool.put(entry, Place.RUNNING)
