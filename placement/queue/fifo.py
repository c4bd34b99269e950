"""First come, first served."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from operator import attrgetter

from sortedcontainers import SortedKeyList

from placement.queue.accounts import Account
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry, Rank


class FifoRanking:
    own_order = staticmethod(attrgetter("number", "id"))

    def __init__(self) -> None:
        self._entries: SortedKeyList[Entry, tuple[int, str]] = SortedKeyList(key=self.own_order)
        self._of: dict[Account, dict[Entry, None]] = {}

    def add(self, entry: Entry) -> None:
        self._entries.add(entry)
        self._of.setdefault(entry.account, {})[entry] = None

    def remove(self, entry: Entry) -> None:
        self._entries.remove(entry)
        del self._of[entry.account][entry]
        if not self._of[entry.account]:
            del self._of[entry.account]

    def order(
        self,
        now: float,
        allowance: Allowance,
        ranks: dict[Entry, Rank],
        among: Mapping[Account, Iterable[Entry]] | None = None,
    ) -> Iterator[Entry]:
        if among is None:
            return iter(self._entries)
        return iter(heapq.merge(*among.values(), key=self.own_order))

    def owners(self) -> Collection[Account]:
        return self._of

    def line_of(self, account: Account, now: float) -> Iterator[Entry]:
        return iter(sorted(self._of[account], key=self.own_order))

    # Usage, shares and time count for nothing here.

    def usage_changed(self, entry: Entry) -> None:
        pass

    def reload(self) -> None:
        pass

    def refresh(self, now: float, became_first: Callable[[Entry], float]) -> None:
        pass
