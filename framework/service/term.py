"""One spell as leader: the journal, the driver and the engine, from restoring to stopping."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from framework.broker.broker import Broker
from framework.broker.queue import Priority
from framework.clusters.driver import Cluster, ClusterKind, SessionEndedError
from framework.extenders.client import ExtenderClient
from framework.service.courier import Courier
from framework.service.errors import UnavailableError
from framework.service.figures import Measurements
from framework.service.journal import Journal
from framework.service.links import Links
from framework.service.restoring import restore
from framework.service.shell import Shell
from framework.service.timers import now
from framework.settings import ServiceSettings
from framework.store import changes, entries
from framework.store.entries import Kind
from framework.store.errors import StoreError
from framework.store.files.depot import Depot
from framework.store.store import Store
from placement.events import Disconnected, Event, SettingsChanged, Subscribed
from placement.model.records import JobRecord
from placement.settings import Settings

_log = logging.getLogger(__name__)

_PRUNE_BATCH = 2000
_MAX_FAULT_PAUSE_SECONDS = 30


@dataclass(slots=True)
class Setup:
    """What every term of one server shares. A reload replaces the settings."""

    settings: Settings
    service_settings: ServiceSettings
    store: Store
    cluster: Cluster
    measurements: Measurements
    depot: Depot
    links: Links


class Term:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._store = setup.store
        self._driver = Courier(setup.cluster, setup.store, setup.depot, setup.links, self._record)
        self._lock = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._in_session = False
        self.journal = Journal(setup.store, setup.measurements)
        self.housekeeping = Broker()
        self.shell: Shell | None = None
        self.framework_id: str | None = None

    def working_shell(self) -> Shell:
        if self.shell is None or self.shell.retired:
            stopping = self._stopping.is_set()
            raise UnavailableError(
                f"the server is {'stopping' if stopping else 'loading its jobs'}"
            )
        return self.shell

    @asynccontextmanager
    async def exclusively(self) -> AsyncIterator[Shell]:
        """One user's change at a time, each starting from a store that is up to date."""
        async with self._lock:
            await self.journal.flush()
            yield self.working_shell()

    async def put_entry(self, kind: Kind, key: str, value: Any, previous: Any) -> None:
        put = partial(entries.put, kind=kind, key=key)
        await self.journal.commit(partial(put, value=value), undo=partial(put, value=previous))

    @property
    def settings(self) -> Settings:
        return self._setup.settings

    @asynccontextmanager
    async def changing_settings(self) -> AsyncIterator[None]:
        """Meanwhile no order is given, and no engine is restored with the old ones."""
        async with self._lock:
            yield
            if self.shell:
                self.shell.handle(SettingsChanged(self._setup.settings), Priority.USER)

    def stop(self) -> None:
        self._stopping.set()
        if self.shell:
            self.shell.retire()

    async def run(self, *duties: Callable[[], Coroutine[None, None, None]]) -> None:
        """Lead until stopped. Raises `DeposedError`, `SessionEndedError` or `StoreError`.

        The duties run meanwhile, once the jobs are loaded.
        """
        try:
            async with asyncio.TaskGroup() as tasks, aclosing(ExtenderClient()) as extenders:
                background = [tasks.create_task(self.journal.run())]
                shell = await self._restore(extenders)
                for duty in (self._stay_connected, self._prune, *duties):
                    background.append(tasks.create_task(duty()))
                await self._schedule(shell, extenders)
                for task in background:
                    task.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self.housekeeping.close()

    async def _restore(self, extenders: ExtenderClient) -> Shell:
        setup = self._setup
        async with self._lock:
            # In a reader's thread, so that the lease is renewed however many jobs there are.
            engine, actions = await self._store.read(restore, setup.settings, now())
            if self.framework_id is None:
                ids = await self._store.read(entries.stored_framework_ids)
                self.framework_id = ids.get(setup.cluster.kind)
            self._in_session = False
            setup.cluster.consult(engine.view)
            broker = setup.service_settings.broker
            workers = broker.workers * setup.cluster.calls_per_worker
            self.shell = Shell(
                engine,
                setup.settings,
                broker.model_copy(update={"workers": workers}),
                self.journal,
                self._driver,
                extenders,
                setup.measurements,
            )
        self.shell.carry_out(actions, Priority.CLUSTER)
        if self._stopping.is_set():
            self.shell.retire()
        return self.shell

    async def _schedule(self, shell: Shell, extenders: ExtenderClient) -> None:
        """Replace an engine that fails. Its tasks run on, and its successor reconciles them."""
        pause = 0.0
        began_at = now()
        await shell.run()
        while await self._caught_up():
            calm = now() - began_at > 2 * _MAX_FAULT_PAUSE_SECONDS
            pause = 0 if calm else min(2 * pause + 0.5, _MAX_FAULT_PAUSE_SECONDS)
            shell = await self._restore(extenders)
            began_at = now()
            # If one job causes the fault, the pause is the time in which it can be killed.
            later = asyncio.get_running_loop().call_later(pause, self._driver.resubscribe)
            try:
                await shell.run()
            finally:
                later.cancel()

    async def _caught_up(self) -> bool:
        """Wait until the store holds all that the last engine did. False if stopped first."""
        while not self._stopping.is_set():
            with suppress(UnavailableError):
                await self.journal.flush()
                return True
            await asyncio.sleep(self._store.renew_interval)
        return False

    async def _stay_connected(self) -> None:
        """Subscribing displaces whoever holds the framework, so do it only while sure to lead."""
        while True:
            if self.journal.leading:
                await self._drive_while_leading()
                _log.warning("left the master, because the lead could not be renewed")
                self._deliver(Disconnected("the lead could not be renewed"))
            await asyncio.sleep(self._store.renew_interval)

    async def _drive_while_leading(self) -> None:
        session = asyncio.create_task(self._driver.run(self.framework_id, self._deliver))
        try:
            while self.journal.leading:
                await asyncio.wait([session], timeout=min(self._store.lead_remaining, 3600))
                if session.done():
                    session.result()
        except SessionEndedError:
            with suppress(StoreError):  # If a standby displaced us, this write says so.
                await self._store.write(lambda _: None)
            raise
        finally:
            session.cancel()
            await asyncio.wait([session])

    def _deliver(self, event: Event) -> None:
        if isinstance(event, Subscribed):
            self._in_session = True
            self._keep_framework_id(event.framework_id)
        if self._in_session and self.shell:
            self.shell.handle(event, Priority.CLUSTER)
        if isinstance(event, Disconnected):
            self._in_session = False

    def _record(self, job_id: str) -> JobRecord | None:
        return self.shell.engine.view.record(job_id) if self.shell else None

    def _keep_framework_id(self, framework_id: str) -> None:
        """No launch overtakes it, since launches wait for the journal."""
        kind = self._setup.cluster.kind
        if framework_id != self.framework_id and kind is not ClusterKind.EMBEDDED:
            self.journal.add(lambda db: entries.keep_framework_id(db, kind, framework_id))
        self.framework_id = framework_id

    async def _prune(self) -> None:
        setup = self._setup

        async def prune(key: str, priority: Priority) -> None:
            cutoff = now() - setup.service_settings.store.keep_finished
            async with self._lock:  # Not between a retry's reading of a job and its writing.
                await self.journal.flush()  # A failure goes only once its dependants' is stored.
                count = await self._store.write(lambda db: changes.prune(db, cutoff, _PRUNE_BATCH))
            if count == _PRUNE_BATCH:
                lane.put(key, priority)

        async def prune_files() -> None:
            try:
                await setup.depot.prune()
            except ConnectionError as error:
                _log.warning("old files were not pruned: %s", error)

        lane = self.housekeeping.lane("prune", setup.service_settings.broker.policy(1), prune)
        while True:
            if not self.journal.failure:
                lane.put("old jobs", Priority.TIMER)
                await prune_files()
            await asyncio.sleep(setup.service_settings.store.prune_interval)
