"""The database and the lead over it, used from the event loop without blocking it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, asynccontextmanager
from typing import Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import URL, Connection

from framework.store.database import Database
from framework.store.errors import DeposedError, StoreError, UnusableStoreError
from framework.store.leadership import FileLock, Leadership, Lease
from framework.store.settings import StoreSettings

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

_LOOP_TURN_SECONDS = 0.01
_LONGEST_WRITER_TURN_SECONDS = 0.1


class Store:
    """Writes commit one at a time, in the order asked, and only while we lead."""

    def __init__(self, url: URL, settings: StoreSettings) -> None:
        with ExitStack() as stack:
            self._database = Database(url)
            file = self._database.file
            self._leadership: Leadership = FileLock(file) if file else Lease(settings.lease)
            stack.callback(self._leadership.close)
            stack.callback(self._database.close)
            self._database.prepare()
            self._resources = stack.pop_all()
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._readers = ThreadPoolExecutor(4, "store-reader")
        self._valid_until = 0.0
        self.name = self._database.name
        self.shared = file is None
        """Whether other servers may stand by on it."""
        self.timeout = settings.timeout
        self.renew_interval = min(1, settings.lease / 4)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for threads in (self._writer, self._readers):
            threads.shutdown(wait=not self.shared, cancel_futures=True)  # A network may hang.
        self._resources.close()

    @property
    def lead_remaining(self) -> float:
        """Seconds for which no other server can be leading. Not positive if one might be."""
        return self._valid_until - time.monotonic()

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        """For work that a user waits for."""
        try:
            async with asyncio.timeout(self.timeout):
                yield
        except TimeoutError:
            raise StoreError(f"{self.name} is not answering") from None

    @asynccontextmanager
    async def sole_use(self) -> AsyncIterator[None]:
        """The lead, for a command that must not run beside a server."""
        if not await self.claim():
            raise UnusableStoreError(f"{self.name} has a leader; stop every server first")
        try:
            yield
        finally:
            await self.resign()

    async def claim(self) -> bool:
        return await asyncio.wrap_future(self._writer.submit(self._claim))

    async def resign(self) -> None:
        """Let a standby in at once."""
        await asyncio.wrap_future(self._writer.submit(self._resign))

    async def write(self, change: Callable[[Connection], _Result]) -> _Result:
        """After `StoreError`, it is unknown whether the change was committed."""
        return await _sharing_the_interpreter(self._writer.submit(self._write, change))

    async def read(
        self,
        query: Callable[Concatenate[Connection, _Arguments], _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        def run() -> _Result:
            with self._database.reading() as db:
                return query(db, *args, **kwargs)

        return await asyncio.wrap_future(self._readers.submit(run))

    def _claim(self) -> bool:
        began_at = time.monotonic()
        with self._database.writing() as db:
            claimed = self._leadership.claim(db)
        if claimed:
            self._valid_until = self._leadership.valid_until(began_at)
        return claimed

    def _resign(self) -> None:
        self._valid_until = 0
        with self._database.writing() as db:
            self._leadership.resign(db)

    def _write(self, change: Callable[[Connection], _Result]) -> _Result:
        began_at = time.monotonic()
        try:
            with self._database.writing() as db:
                self._leadership.fence(db)
                result = change(db)
        except DeposedError:
            self._valid_until = 0
            raise
        self._valid_until = self._leadership.valid_until(began_at)
        return result


async def _sharing_the_interpreter(write: Future[_Result]) -> _Result:
    """Await the writer, and stop the event loop for as long as that was busy meanwhile.

    The writer lets go of the GIL at every row. Were it to win it back from a busy loop each time,
    a commit would take many times as long, and every launch and submission waits for commits.
    """
    outcome = asyncio.wrap_future(write)
    try:
        while not outcome.done():
            began = time.thread_time()
            await asyncio.wait([outcome], timeout=_LOOP_TURN_SECONDS)
            wait([write], min(time.thread_time() - began, _LONGEST_WRITER_TURN_SECONDS))
        return outcome.result()
    finally:
        outcome.cancel()
