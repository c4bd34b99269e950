"""Virtual time, which jumps from one happening to the next."""

import math
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")


class Clock:
    """Calls that are due at one instant run in the order in which they were asked for."""

    __slots__ = ("_agenda", "_order", "next_at", "now")

    def __init__(self, now: float = 0.0) -> None:
        self.now = now
        self.next_at = math.inf
        self._agenda: list[tuple[float, int, Callable[[Any], object], Any]] = []
        self._order = count()

    def at(self, time: float, call: Callable[[T], object], argument: T) -> None:
        heappush(self._agenda, (time, next(self._order), call, argument))
        if time < self.next_at:
            self.next_at = time

    def step(self) -> None:
        """Jump to the next call and make it."""
        agenda = self._agenda
        self.now, _, call, argument = heappop(agenda)
        self.next_at = agenda[0][0] if agenda else math.inf
        call(argument)
