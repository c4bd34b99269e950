"""First come, first served."""

from collections.abc import Iterator
from operator import attrgetter

from sortedcontainers import SortedKeyList

from placement.state.entry import Entry, Place

IN_QUEUE = frozenset({Place.QUEUED, Place.BACKFILLED})


class FifoRanking:
    def __init__(self) -> None:
        self._entries: SortedKeyList[Entry, tuple[int, str]] = SortedKeyList(
            key=attrgetter("number", "id")
        )

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    def move(self, entry: Entry, old: Place, new: Place) -> None:
        if new in IN_QUEUE:
            if old not in IN_QUEUE:
                self._entries.add(entry)
        elif old in IN_QUEUE:
            self._entries.remove(entry)
