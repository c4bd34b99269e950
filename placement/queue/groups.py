"""The jobs of one group, and those of them that wait outside the queue for the others."""

from collections.abc import Hashable

from sortedcontainers import SortedKeyList

from placement.model.constraints import Group
from placement.queue.entry import Entry, OwnOrder, Status, own_order

_ACTIVE = frozenset({Status.QUEUED, Status.BACKFILLED, Status.RUNNING})


class Members:
    def __init__(self, group: Group) -> None:
        self.group = group
        self.count = 0
        """Those that have not ended."""
        self.active = 0
        """Those that are queued or have a task, which `max_running` caps."""
        self.capped: SortedKeyList[Entry, OwnOrder] | None = None
        self.crowded_out: dict[Hashable, SortedKeyList[Entry, OwnOrder]] = {}
        """By shape, those to which the places of their peers leave no host."""
        self.version = 0
        """Counts the starts and ends of its tasks."""
        self.tried_at = -1, -1
        """The fleet's version and its own, when those were last tried."""

    def admits(self, entry: Entry) -> bool:
        cap = self.group.max_running
        if not cap:
            return True
        return self.active < cap and not (
            self.capped and own_order(self.capped[0]) < own_order(entry)
        )

    def file(self, entry: Entry, status: Status) -> None:
        self.active += status in _ACTIVE
        if status is Status.CAPPED:
            self.capped = self.capped or SortedKeyList(key=own_order)
            self.capped.add(entry)
        elif status is Status.CROWDED_OUT:
            shape = entry.shape()
            if shape not in self.crowded_out:
                self.crowded_out[shape] = SortedKeyList(key=own_order)
            self.crowded_out[shape].add(entry)

    def unfile(self, entry: Entry, status: Status) -> None:
        self.active -= status in _ACTIVE
        if status is Status.CAPPED and self.capped:
            self.capped.remove(entry)
        elif status is Status.CROWDED_OUT:
            shape = entry.shape()
            self.crowded_out[shape].remove(entry)
            if not self.crowded_out[shape]:
                del self.crowded_out[shape]
