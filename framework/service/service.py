"""The running scheduler, as the HTTP API sees it. Use it only on its own event loop."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress

from framework.clusters.driver import Cluster, ClusterKind, Sandboxes
from framework.extenders.client import check_extenders
from framework.service.backlog import BacklogFigures
from framework.service.controls import Controls
from framework.service.errors import UnavailableError
from framework.service.figures import Figures, Measurements
from framework.service.folder import StateFolder
from framework.service.history import History
from framework.service.jobs import Jobs
from framework.service.links import Links
from framework.service.notifier import Notifier
from framework.service.reloading import reload_scheduling, reload_service
from framework.service.restoring import check_stored_teams
from framework.service.secrets import Secrets
from framework.service.sessions import Sessions
from framework.service.term import Setup, Term
from framework.service.timers import now
from framework.service.tokens import Tokens
from framework.settings import ServiceSettings
from framework.store.errors import DeposedError, StoreError
from framework.store.files.depot import Depot
from framework.store.files.file_store import FileStore
from framework.store.store import Store
from placement.actions import ReportCycle
from placement.engine import Engine
from placement.explain.view import EngineView
from placement.packing.table import load_kernel
from placement.settings import Settings

_log = logging.getLogger(__name__)

_STANDBY = "this server is a standby; ask the leader"
_MAX_LAUNCH_DELAY_SECONDS = 10


def check_plugins_and_extenders(settings: Settings) -> None:
    """Bad ones should stop the start, not a later takeover."""
    Engine(settings)
    check_extenders(settings.extenders)


class Service:
    def __init__(
        self,
        settings: Settings,
        service_settings: ServiceSettings,
        store: Store,
        cluster: Cluster,
        folder: StateFolder,
    ) -> None:
        check_plugins_and_extenders(settings)
        files = service_settings.files
        self.depot = Depot(store, FileStore(files.url, folder.path), files)
        self.links = Links()
        self._setup = Setup(
            settings, service_settings, store, cluster, Measurements(), self.depot, self.links
        )
        self._store = store
        self._term: Term | None = None
        self._absence = "the server is starting"
        self._stopping = asyncio.Event()
        self.started_at = now()
        self.cluster = cluster
        self.jobs = Jobs(store, self._leading)
        self.controls = Controls(store, self._leading)
        self.history = History(store, self._leading)
        self.secrets = Secrets(store, self._leading)
        self.tokens = Tokens(store, self._leading, service_settings.mesos.account, folder)
        self.sessions = Sessions(store, self._leading, self.tokens)

    now = staticmethod(now)

    @property
    def settings(self) -> Settings:
        return self._setup.settings

    @property
    def own_settings(self) -> ServiceSettings:
        return self._setup.service_settings

    @property
    def not_ready(self) -> str | None:
        """Why it cannot schedule, if it cannot."""
        try:
            term = self._leading()
            shell = term.working_shell()
        except UnavailableError as error:
            return str(error)
        if term.journal.failure:
            return "the store cannot be written"
        if not shell.connected:
            on_kubernetes = self.cluster.kind is ClusterKind.KUBERNETES
            return f"not connected to the {'API server' if on_kubernetes else 'master'}"
        if (behind := shell.backlog.urgent_seconds) > _MAX_LAUNCH_DELAY_SECONDS:
            return f"launches and kills are {behind:.0f} s behind"
        return None

    @property
    def backlog(self) -> BacklogFigures:
        """Of calls to the cluster."""
        return self._term.shell.backlog if self._term and self._term.shell else BacklogFigures()

    @property
    def ready(self) -> bool:
        return self.not_ready is None

    @property
    def view(self) -> EngineView:
        return self._leading().working_shell().engine.view

    @property
    def sandboxes(self) -> Sandboxes:
        return self.cluster.driver.sandboxes

    @property
    def framework_id(self) -> str | None:
        return self._term.framework_id if self._term else None

    def cycles(self, pool: str | None = None) -> list[ReportCycle]:
        """The latest, oldest first."""
        return [cycle for cycle in self._setup.measurements.cycles if pool in (None, cycle.pool)]

    def figures(self) -> Figures:
        term, measured = self._term, self._setup.measurements
        shell = term.shell if term else None
        return Figures(
            leading=term is not None and term.journal.leading,
            connected=shell is not None and shell.connected,
            store_healthy=term is None or term.journal.failure is None,
            store_commits=measured.store_commits,
            store_failures=measured.store_failures,
            engine_faults=measured.engine_faults,
            instruments=measured.instruments,
            backlog=self.backlog,
            broker=term.housekeeping.figures() | shell.broker.figures() if term and shell else {},
        )

    async def run(self, on_leading: Callable[[], None] = lambda: None) -> None:
        """Lead whenever the lead is free, until `stop`. Raises `SessionEndedError`."""
        if self.cluster.kind is not ClusterKind.EMBEDDED:  # A single host is packed without it.
            await asyncio.to_thread(load_kernel)
        while not self._stopping.is_set():
            try:
                if await self._claim():
                    await self._lead(on_leading)
                else:
                    self._stand_by(_STANDBY)
            except DeposedError as error:
                _log.warning("%s", error)
                self._stand_by(_STANDBY)
            except StoreError as error:
                self._stand_by("the store cannot be reached", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), self._store.renew_interval / 2)

    async def reconfigure(self, settings: Settings, service_settings: ServiceSettings) -> None:
        """Take those that can change, and log what did and what needs a restart.

        Raises `InputError` or `StoreError`, and then takes none.
        """
        setup = self._setup
        scheduling = reload_scheduling(setup.settings, settings)
        own = reload_service(setup.service_settings, service_settings)
        term = self._term if scheduling.changed else None
        async with term.changing_settings() if term else nullcontext():
            async with self._store.time_limit():
                await self._store.read(check_stored_teams, scheduling.settings)
            setup.settings, setup.service_settings = scheduling.settings, own.settings
        changed = ", ".join(scheduling.changed + own.changed) or "nothing"
        _log.info("reloaded the settings, which changed %s", changed)
        if waiting := scheduling.need_restart + own.need_restart:
            _log.warning("these keep their old values until a restart: %s", ", ".join(waiting))

    def end_long_polls(self) -> None:
        """So that they do not hold up a stop, which waits for the requests in progress."""
        if self._term:
            self._term.journal.end_watching()

    def stop(self) -> None:
        """Make `run` return. Tasks run on, and the next server adopts them."""
        self._stopping.set()
        if self._term:
            self._term.stop()

    async def _claim(self) -> bool:
        async with self._store.time_limit():
            return await self._store.claim()

    async def _lead(self, on_leading: Callable[[], None]) -> None:
        try:
            await self.tokens.load()
            await self.sessions.load()
            if not self._stopping.is_set():
                _log.info("leading, with the store at %s", self._store.name)
                self._absence = "the server has stopped leading"
                self._term = Term(self._setup)
                on_leading()
                notifier = Notifier(self._store, lambda: self.own_settings.notify)
                await self._term.run(notifier.run, self.history.sample_pool_sizes)
        finally:
            self._term = None
            with suppress(StoreError):  # Then the lease runs out by itself.
                async with self._store.time_limit():
                    await self._store.resign()

    def _stand_by(self, reason: str, cause: Exception | None = None) -> None:
        if reason != self._absence:
            _log.info("standing by: %s", cause or "another server leads")
        self._absence = reason

    def _leading(self) -> Term:
        if self._term is None:
            raise UnavailableError(self._absence)
        if not self._term.journal.leading:
            raise UnavailableError("the store cannot be reached, so this server may not be leading")
        return self._term
