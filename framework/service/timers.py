"""The service's clock, and the engine's timers on it."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from framework.broker.broker import Broker
from framework.broker.queue import Priority
from framework.service.journal import Journal
from framework.settings import BrokerSettings
from placement.actions import SetTimer, Timer
from placement.events import Event, TimerFired

_EPOCH = time.time() - time.monotonic()
_PLACING = (Timer.CYCLE, Timer.REBALANCE)


def now() -> float:
    """Seconds since 1970. It never jumps, even if the machine's clock is set."""
    return _EPOCH + time.monotonic()


class Timers:
    """A timer that falls due becomes work for the broker."""

    def __init__(
        self,
        journal: Journal,
        broker: Broker,
        settings: BrokerSettings,
        fire: Callable[[Event, Priority], None],
    ) -> None:
        async def work(timer: Timer, priority: Priority) -> None:
            fire(TimerFired(timer), priority)

        self._journal = journal
        kinds = {timer: timer.value if timer in _PLACING else "deadline" for timer in Timer}
        lanes = {
            kind: broker.lane(kind, settings.policy(1), work)
            for kind in dict.fromkeys(kinds.values())
        }
        self._lanes = {timer: lanes[kind] for timer, kind in kinds.items()}
        self._pending: dict[Timer, tuple[asyncio.TimerHandle, Priority]] = {}

    def set(self, action: SetTimer, cause: Priority) -> None:
        """A cycle is the follow-up of whatever asked for it. The others are mere deadlines."""
        priority = cause if action.timer is Timer.CYCLE else Priority.TIMER
        if earlier := self._pending.pop(action.timer, None):
            earlier[0].cancel()
            priority = min(priority, earlier[1])
        if action.at < math.inf:
            loop = asyncio.get_running_loop()
            handle = loop.call_later(max(0, action.at - now()), self._fall_due, action.timer)
            self._pending[action.timer] = handle, priority

    def close(self) -> None:
        for handle, _ in self._pending.values():
            handle.cancel()

    def _fall_due(self, timer: Timer) -> None:
        put = partial(self._lanes[timer].put, timer, self._pending.pop(timer)[1])
        if timer in _PLACING and self._journal.failure:  # What it decided could not be carried out.
            self._journal.when_recovered(put)
        else:
            put()
