"""The queue as one cycle sees it."""

from collections.abc import Iterator
from itertools import filterfalse
from operator import attrgetter

from placement.matching.eligibility import has_a_host
from placement.state.entry import Entry
from placement.state.pool import Pool
from placement.state.state import State

_AGENT = attrgetter("agent")


class Line:
    """Ranked lazily, and remembered for the next walk. The ranking must not change meanwhile.

    Jobs that free resources cannot help are left out as they come up, by which time the tasks
    placed earlier in the cycle count against quotas and groups.
    """

    def __init__(self, state: State, pool: Pool) -> None:
        self.turned_away: list[Entry] = []
        self._state = state
        self._fleet = pool.fleet
        self._unseen = iter(pool.ranking)
        self._seen: list[Entry] = []

    def __iter__(self) -> Iterator[Entry]:
        """One walk at a time."""
        seen, fleet = self._seen, self._fleet
        yield from seen
        # Maintenance draws nearer by itself, so while any is planned no vetting lasts.
        version = None if fleet.in_maintenance else fleet.version
        for entry in self._unseen:
            if entry.agent is None:
                if entry.account.capped and not entry.account.admits(entry.need):
                    continue
                if entry.vetted != version and not has_a_host(self._state, entry):
                    self.turned_away.append(entry)
                    continue
            seen.append(entry)
            yield entry

    def starts_with(self, entry: Entry) -> bool:
        """False of the head if a backfilled job ahead of it is about to be upgraded."""
        return self._seen[0] is entry

    def unplaced(self) -> Iterator[Entry]:
        return filterfalse(_AGENT, self)
