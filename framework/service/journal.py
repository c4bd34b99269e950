"""Batches the engine's changes into commits, and says when they are durable."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sqlalchemy import Connection

from framework.service.errors import UnavailableError
from framework.service.figures import Measurements
from framework.store import changes
from framework.store.changes import Milestones
from framework.store.errors import DeposedError, StoreError
from framework.store.store import Store
from placement.model.records import JobRecord

Change = Callable[[Connection], object]

_log = logging.getLogger(__name__)

# Much of a commit's cost is the same however little it holds, so a busy journal commits less often.
_REST_PER_COMMIT_SECOND = 4
_MAX_REST_SECONDS = 0.1


class Journal:
    """What cannot be written is kept, and tried again until the store recovers."""

    def __init__(self, store: Store, measurements: Measurements) -> None:
        self._store = store
        self._measurements = measurements
        self._records: dict[str, JobRecord] = {}
        self._changes: list[Change] = []
        self._waiters: list[Callable[[bool], None]] = []
        self._after_recovery: list[Callable[[], None]] = []
        self._watchers: dict[asyncio.Event, frozenset[str]] = {}
        self._watching_ended = False
        self._committing = False
        self._wanted = asyncio.Event()
        self._awaited = asyncio.Event()
        """Set while a request waits for the next commit."""
        self.failure: str | None = None
        """Why the store is failing, while it is."""

    @property
    def leading(self) -> bool:
        return self._store.lead_remaining > 0

    def save(self, record: JobRecord) -> None:
        self._records[record.job.id] = record
        self._wanted.set()

    def add(self, change: Change) -> None:
        """It may be applied more than once."""
        self._changes.append(change)
        self._wanted.set()

    def when_stored(self, callback: Callable[[bool], None]) -> None:
        """Tell, in the order asked, whether all that was given so far could be stored."""
        if not self.failure and (self._committing or self._records or self._changes):
            self._waiters.append(callback)
        else:
            callback(not self.failure)

    def when_recovered(self, callback: Callable[[], None]) -> None:
        self._after_recovery.append(callback)

    @contextmanager
    def watching(self, ids: Iterable[str]) -> Iterator[asyncio.Event]:
        """An event that is set when a change to one of these jobs is stored, or watching ends."""
        if self._watching_ended:  # A client that was just answered asks again at once.
            raise UnavailableError("this server is stopping")
        changed = asyncio.Event()
        self._watchers[changed] = frozenset(ids)
        try:
            yield changed
        finally:
            del self._watchers[changed]

    def announce(self, ids: Iterable[str]) -> None:
        """Tell their watchers that these jobs have changed in the store."""
        if self._watchers:
            changed = frozenset(ids)
            for event, watched in self._watchers.items():
                if not watched.isdisjoint(changed):
                    event.set()

    def end_watching(self) -> None:
        self._watching_ended = True
        for event in self._watchers:
            event.set()

    async def flush(self) -> None:
        """Return once all that was given so far is durable."""
        outcome: asyncio.Queue[bool] = asyncio.Queue()
        self.when_stored(outcome.put_nowait)
        if outcome.empty():
            self._awaited.set()
        if not await outcome.get():
            raise _refusal(self.failure)

    async def commit(self, change: Change, undo: Change) -> None:
        """Write a user's change in a transaction of its own, before the engine hears of it.

        A commit that seems to fail may have gone through, so it is undone to make the refusal true.
        """
        try:
            async with self._store.time_limit():
                await self._store.write(change)
        except (StoreError, DeposedError) as error:
            self._measurements.store_failures += 1
            self.add(undo)
            _log.error("refused a request: %s", error)
            raise _refusal(error) from error
        except asyncio.CancelledError:
            self.add(undo)
            raise
        self._measurements.store_commits += 1

    async def run(self) -> None:
        """Commit until cancelled, or until `DeposedError`."""
        shared = self._store.shared  # Then even an empty commit is needed, to renew the lease.
        try:
            while True:
                if self.failure:
                    await asyncio.sleep(self._store.renew_interval)
                else:
                    await _wait(self._wanted, self._store.renew_interval if shared else None)
                began_at = time.monotonic()
                await self._commit_pending()
                rest = _REST_PER_COMMIT_SECOND * (time.monotonic() - began_at)
                await _wait(self._awaited, min(rest, _MAX_REST_SECONDS))
        finally:
            self.failure = "this server has stopped leading"
            self._tell(len(self._waiters), stored=False)
            self.end_watching()

    async def _commit_pending(self) -> None:
        self._wanted.clear()
        self._awaited.clear()
        records, self._records = self._records, {}
        others, self._changes = self._changes, []
        self._committing = True
        covered = len(self._waiters)
        # A slow commit is reported but not abandoned: starting over would never get it done.
        slow = asyncio.get_running_loop().call_later(
            self._store.timeout, self._fail, f"{self._store.name} is not answering"
        )
        try:
            reached = await self._store.write(partial(_apply, records, others))
        except StoreError as error:
            self._records = records | self._records
            self._changes = others + self._changes
            self._fail(str(error))
        else:
            self._measurements.store_commits += 1
            self._measurements.instruments.count(reached)
            self._succeed(covered)
            self.announce(records)
        finally:
            slow.cancel()
            self._committing = False

    def _succeed(self, covered: int) -> None:
        if self.failure:
            _log.info("the store has recovered")
            self.failure = None
            callbacks, self._after_recovery = self._after_recovery, []
            for callback in callbacks:
                callback()
        else:
            self._tell(covered, stored=True)
        if not self._records and not self._changes:  # Later waiters gave nothing further.
            self._tell(len(self._waiters), stored=True)

    def _fail(self, reason: str) -> None:
        self._measurements.store_failures += 1
        if reason != self.failure:
            _log.error("the store is failing, so no work is taken or launched: %s", reason)
        self.failure = reason
        self._tell(len(self._waiters), stored=False)

    def _tell(self, count: int, *, stored: bool) -> None:
        told, self._waiters = self._waiters[:count], self._waiters[count:]
        for callback in told:
            callback(stored)


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _apply(records: dict[str, JobRecord], others: list[Change], db: Connection) -> Milestones:
    for change in others:
        change(db)
    return changes.save(db, records.values())


def _refusal(cause: object) -> UnavailableError:
    return UnavailableError(f"the store cannot be written ({cause}); try again later")
