"""The engine's deadlines. It keeps many, and asks the shell for one timer of each kind."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from heapq import heappop, heappush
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
    CONSTRAINT_TESTS = auto()
    RECONCILE_ROUND = auto()
    RECONCILE_ALL = auto()
    REVIVE = auto()
    RECLAIM = auto()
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


@dataclass(slots=True)
class _Agenda:
    """The deadlines behind one timer. Those that were replaced or cancelled are dropped late."""

    timer: Timer
    heap: list[_Deadline] = field(default_factory=list)
    asked_for: float = math.inf


class Alarms:
    """At most one deadline for each pair of alarm and subject."""

    def __init__(self, actions: list[Action]) -> None:
        self._actions = actions
        self._current: dict[_Key, _Deadline] = {}
        self._by_timer = {timer: _Agenda(timer) for timer in Timer}
        self._by_alarm = {alarm: self._by_timer[timer] for alarm, timer in _TIMERS.items()}
        self._order = count()

    def set(self, alarm: Alarm, subject: Hashable, at: float) -> None:
        key = (alarm, subject)
        if at == math.inf:
            self._current.pop(key, None)
            return
        agenda = self._by_alarm[alarm]
        deadline = self._current[key] = (at, next(self._order), key)
        heappush(agenda.heap, deadline)
        if at < agenda.asked_for:
            agenda.asked_for = at
            self._actions.append(SetTimer(agenda.timer, at))
        elif len(agenda.heap) > 2 * len(self._current) + 64:
            self._drop_replaced(agenda.heap)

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
        agenda, current = self._by_timer[timer], self._current
        heap = agenda.heap
        due: list[_Deadline] = []
        while heap and heap[0][0] <= now and len(due) < _MOST_AT_ONCE:
            due.append(heappop(heap))
        agenda.asked_for = -math.inf
        for deadline in due:
            if current.get(key := deadline[2]) is deadline:
                del current[key]
                yield key
        while heap and current.get(heap[0][2]) is not heap[0]:
            heappop(heap)
        agenda.asked_for = heap[0][0] if heap else math.inf
        if heap:
            self._actions.append(SetTimer(timer, agenda.asked_for))

    def _drop_replaced(self, heap: list[_Deadline]) -> None:
        heap[:] = sorted(item for item in heap if self._current.get(item[2]) is item)


def doubled(first: float, times: int, limit: float) -> float:
    """`first` the first time, then twice as long each time, up to `limit`."""
    return min(first * 2.0 ** min(times - 1, 60), limit)
