"""First come, first served."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter

from sortedcontainers import SortedKeyList

from placement.queue.accounts import Account
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry


class FifoRanking:
    own_order = staticmethod(attrgetter("number", "id"))

    def __init__(self) -> None:
        self._entries: SortedKeyList[Entry, tuple[int, str]] = SortedKeyList(key=self.own_order)
        self.add, self.remove = self._entries.add, self._entries.remove

    def order(
        self,
        now: float,
        allowance: Allowance,
        among: Mapping[Account, Iterable[Entry]] | None = None,
    ) -> Iterator[Entry]:
        if among is None:
            return iter(self._entries)
        return iter(heapq.merge(*among.values(), key=self.own_order))

    # Usage, shares and time count for nothing here.

    def usage_changed(self, entry: Entry) -> None:
        pass

    def reload_shares_and_quotas(self) -> None:
        pass

    def refresh(self, now: float, became_first: Callable[[Entry], float]) -> None:
        pass
