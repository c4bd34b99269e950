"""Work in the background that lasts no longer than its session."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from framework.clusters import retrying
from framework.clusters.kubernetes.api import ApiError

log = logging.getLogger(__name__)

_AT_ONCE = 16
_LONGEST_PAUSE = 30.0


class Chores:
    """A chore that is cut short is not lost: the next session sees its pod, and starts it again."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self.slots = asyncio.Semaphore(_AT_ONCE)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def keep_trying(self, what: str, call: Callable[[], Awaitable[None]]) -> None:
        async def in_turn() -> None:
            async with self.slots:
                await call()

        await retrying.keep_trying(what, in_turn, ApiError, _LONGEST_PAUSE)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a chore of the Kubernetes driver failed", exc_info=error)
