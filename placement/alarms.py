"""The engine's deadlines. It keeps many, and asks the shell for one timer of each kind."""

import heapq
import math
from collections.abc import Hashable, Iterator
from enum import StrEnum, auto
from itertools import count

from placement.actions import Action, SetTimer, Timer


class Alarm(StrEnum):
    CYCLE = auto()
    REBALANCE = auto()
    FLUSH = auto()
    OFFER_EXPIRY = auto()
    IDLE = auto()
    RUN_LIMIT = auto()
    LAUNCH_TIMEOUT = auto()
    KILL_TIMEOUT = auto()
    UNREACHABLE = auto()
    UNTOLD = auto()
    ORPHAN = auto()
    GANG_DEADLINE = auto()
    START_BY = auto()
    VETTING = auto()
    RECONCILE_ROUND = auto()
    RECONCILE_ALL = auto()
    REVIVE = auto()
    REVIEW = auto()
    BACKOFF = auto()
    STALL = auto()
    CLAIM_EXPIRY = auto()
    REST_OVER = auto()
    RETRY = auto()
    MAINTENANCE_OVER = auto()
    INQUIRY_SLOW = auto()
    INQUIRY_DONE = auto()
    VERDICT_STALE = auto()
    VETOES_LAPSE = auto()


_TIMERS = dict.fromkeys(Alarm, Timer.QUEUE) | {
    Alarm.CYCLE: Timer.CYCLE,
    Alarm.REBALANCE: Timer.REBALANCE,
    Alarm.FLUSH: Timer.FLUSH,
    Alarm.OFFER_EXPIRY: Timer.OFFERS,
    Alarm.IDLE: Timer.OFFERS,
    Alarm.RUN_LIMIT: Timer.TASKS,
    Alarm.LAUNCH_TIMEOUT: Timer.TASKS,
    Alarm.KILL_TIMEOUT: Timer.TASKS,
    Alarm.UNREACHABLE: Timer.TASKS,
    Alarm.UNTOLD: Timer.TASKS,
    Alarm.ORPHAN: Timer.TASKS,
    Alarm.GANG_DEADLINE: Timer.TASKS,
    Alarm.RECONCILE_ROUND: Timer.RECONCILE,
    Alarm.RECONCILE_ALL: Timer.RECONCILE,
    Alarm.REVIVE: Timer.RECONCILE,
}

_MOST_AT_ONCE = 2000
"""The rest wait for the next firing, so that the shell can answer requests in between."""

_Key = tuple[Alarm, Hashable]
_Deadline = tuple[float, int, _Key]


class Alarms:
    """At most one deadline for each pair of alarm and subject."""

    def __init__(self, actions: list[Action]) -> None:
        self._actions = actions
        self._current: dict[_Key, _Deadline] = {}
        self._heaps: dict[Timer, list[_Deadline]] = {timer: [] for timer in Timer}
        self._asked_for = dict.fromkeys(Timer, math.inf)
        self._order = count()

    def set(self, alarm: Alarm, subject: Hashable, at: float) -> None:
        key = (alarm, subject)
        if at == math.inf:
            self._current.pop(key, None)
            return
        timer = _TIMERS[alarm]
        heap = self._heaps[timer]
        deadline = self._current[key] = (at, next(self._order), key)
        heapq.heappush(heap, deadline)
        if len(heap) > 2 * len(self._current) + 64:
            heap[:] = sorted(item for item in heap if self._current.get(item[2]) is item)
        if at < self._asked_for[timer]:
            self._asked_for[timer] = at
            self._actions.append(SetTimer(timer, at))

    def ensure(self, alarm: Alarm, subject: Hashable, at: float) -> None:
        """Set it unless it is set already."""
        if (alarm, subject) not in self._current:
            self.set(alarm, subject, at)

    def bring_forward(self, alarm: Alarm, subject: Hashable, at: float) -> None:
        """Set it unless it is set for that time or earlier."""
        known = self._current.get((alarm, subject))
        if known is None or at < known[0]:
            self.set(alarm, subject, at)

    def cancel(self, alarm: Alarm, subject: Hashable) -> None:
        self._current.pop((alarm, subject), None)

    def ring(self, timer: Timer, now: float) -> Iterator[_Key]:
        """What is due. Deadlines set meanwhile wait for the next firing, so this always ends."""
        heap, current = self._heaps[timer], self._current
        due: list[_Deadline] = []
        while heap and heap[0][0] <= now and len(due) < _MOST_AT_ONCE:
            due.append(heapq.heappop(heap))
        self._asked_for[timer] = -math.inf
        for deadline in due:
            if current.get(deadline[2]) is deadline:
                del current[deadline[2]]
                yield deadline[2]
        while heap and current.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        self._asked_for[timer] = heap[0][0] if heap else math.inf
        if heap:
            self._actions.append(SetTimer(timer, heap[0][0]))


def doubled(first: float, times: int, limit: float) -> float:
    """`first` the first time, then twice as long each time, up to `limit`."""
    return min(first * 2.0 ** min(times - 1, 60), limit)
