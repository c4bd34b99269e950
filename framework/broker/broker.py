"""Runs the work of each queue on the event loop, with that queue's own workers."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any, Generic

from framework.broker.queue import (
    Delivery,
    Key,
    Policy,
    Priority,
    QueueFigures,
    StaleTokenError,
    WorkQueue,
)

_log = logging.getLogger(__name__)


class Lane(Generic[Key]):
    """One kind of work. Returning from `work` is an ack, and raising is a nack."""

    def __init__(
        self,
        kind: str,
        policy: Policy,
        work: Callable[[Key, Priority], Awaitable[None]],
        give_up: Callable[[Key, str], None] | None,
    ) -> None:
        self._kind = kind
        self._policy = policy
        self._work = work
        self._give_up = give_up
        self._queue = WorkQueue[Key](policy)
        self._loop = asyncio.get_running_loop()
        self._workers: dict[int, asyncio.Task[None]] = {}
        self._next_pass: asyncio.Handle | None = None
        self._closed = False

    def put(self, key: Key, priority: Priority) -> None:
        self._queue.put(key, priority)
        self._deliver_at(0)

    def figures(self) -> QueueFigures:
        return self._queue.figures()

    def close(self) -> None:
        self._closed = True
        self._deliver_at(math.inf)
        for worker in self._workers.values():
            worker.cancel()

    def _deliver_at(self, time: float) -> None:
        if self._next_pass:
            self._next_pass.cancel()
        if time == math.inf or self._closed:
            self._next_pass = None
        elif time <= self._loop.time():
            self._next_pass = self._loop.call_soon(self._deliver)
        else:
            self._next_pass = self._loop.call_at(time, self._deliver)

    def _deliver(self) -> None:
        now = self._loop.time()
        for late in self._queue.overdue(now):
            self._workers[late.token].cancel()
            self._answer(late, f"it took over {self._policy.deadline:g} s")
        self._queue.admit_retries(now)
        while len(self._workers) < self._policy.workers and (delivery := self._queue.lease(now)):
            self._workers[delivery.token] = self._loop.create_task(self._serve(delivery))
        self._deliver_at(self._queue.next_change())

    async def _serve(self, delivery: Delivery[Key]) -> None:
        failure = None
        try:
            await self._work(delivery.key, delivery.priority)
        except Exception as error:
            failure = str(error) or type(error).__name__
        try:
            self._answer(delivery, failure)
        except StaleTokenError:
            _log.warning("%s: refused an answer that came after its deadline", self._kind)
        self._deliver_at(0)

    def _answer(self, delivery: Delivery[Key], failure: str | None) -> None:
        self._workers.pop(delivery.token, None)
        if failure is None:
            self._queue.ack(delivery.key, delivery.token)
        elif not self._queue.nack(delivery.key, delivery.token, self._loop.time()):
            _log.error("%s: gave up on %.200s: %s", self._kind, delivery.key, failure)
            if self._give_up:
                self._give_up(delivery.key, failure)


class Broker:
    """Lanes share no workers, so one that hangs delays no other."""

    def __init__(self) -> None:
        self._lanes: dict[str, Lane[Any]] = {}

    def lane(
        self,
        kind: str,
        policy: Policy,
        work: Callable[[Key, Priority], Awaitable[None]],
        give_up: Callable[[Key, str], None] | None = None,
    ) -> Lane[Key]:
        lane = self._lanes[kind] = Lane(kind, policy, work, give_up)
        return lane

    def figures(self) -> dict[str, QueueFigures]:
        return {kind: lane.figures() for kind, lane in self._lanes.items()}

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()
