"""First come, first served."""

from collections.abc import Iterator
from operator import attrgetter

from sortedcontainers import SortedKeyList

from placement.queue.accounts import Allowance
from placement.queue.entry import RANKED, Entry, Status


class FifoRanking:
    own_order = staticmethod(attrgetter("number", "id"))

    def __init__(self) -> None:
        self._entries: SortedKeyList[Entry, tuple[int, str]] = SortedKeyList(key=self.own_order)

    def terms_changed(self) -> None:
        pass

    def order(self, allowance: Allowance) -> Iterator[Entry]:
        return iter(self._entries)

    def usage_rank(self) -> None:
        """Usage counts for nothing here."""

    def move(self, entry: Entry, old: Status, new: Status) -> None:
        if new in RANKED:
            if old not in RANKED:
                self._entries.add(entry)
        elif old in RANKED:
            self._entries.remove(entry)
