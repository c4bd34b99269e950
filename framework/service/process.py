"""The two things that a process can do with a store: serve from it, or tear its framework down."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

from framework.api.app import create_app
from framework.clusters.connect import open_driver, stop_embedded_tasks, teardown
from framework.service.folder import StateFolder
from framework.service.listening import HttpServer, listen, url_of
from framework.service.service import Service
from framework.service.term import MESOS
from framework.settings import ServiceSettings
from framework.store import entries
from framework.store.database import locate
from framework.store.entries import Kind
from framework.store.errors import UnusableStoreError
from framework.store.store import Store
from placement.errors import InputError
from placement.settings import Settings

_log = logging.getLogger(__name__)

# Jobs are long-lived tuples without cycles. By default, collecting would cost more than storing.
_GC_THRESHOLDS = (50_000, 20, 100)


def serve(
    settings: Settings,
    service_settings: ServiceSettings,
    *,
    state: Path,
    db: str | None,
    master: str | None,
    driver_name: str,
    record: Path | None,
) -> None:
    """Run until SIGTERM or SIGINT."""
    folder = StateFolder(state)
    with ExitStack() as stack:
        store = stack.enter_context(_open_store(db, folder, service_settings))
        listener = stack.enter_context(listen(service_settings.server))
        mesos, embedded = service_settings.mesos, service_settings.embedded
        service = Service(
            settings,
            service_settings,
            store,
            open_driver(master, driver_name, mesos, embedded, folder.path, record),
            embedded=master is None,
            operator_user=mesos.account,
            operator_secret=folder.operator_secret(),
        )
        http = HttpServer(create_app(service, service_settings), service_settings.server)
        url = url_of(listener, service_settings.server)
        gc.freeze()
        gc.set_threshold(*_GC_THRESHOLDS)
        asyncio.run(_run(service, http, listener, folder, url))


def tear_down(
    service_settings: ServiceSettings, *, state: Path, db: str | None, master: str | None
) -> str:
    """End every task, forget the framework id and say what was done. Jobs stay in the store."""
    if db is None and not state.is_dir():
        raise InputError(f"{state}: no such state folder; name it with --state")
    folder = StateFolder(state)
    with _open_store(db, folder, service_settings) as store:
        return asyncio.run(_tear_down(store, folder, master, service_settings))


async def _run(
    service: Service, http: HttpServer, listener: socket.socket, folder: StateFolder, url: str
) -> None:
    def stop() -> None:
        http.should_exit = True

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    folder.publish(url, leading=False)
    _log.info("listening on %s, with the operator's token in %s", url, folder.path / "token")
    # Requests in progress finish before the scheduler stops.
    serving = asyncio.create_task(http.serve([listener]))
    serving.add_done_callback(lambda _: service.stop())
    try:
        await service.run(on_leading=lambda: folder.publish(url, leading=True))
    finally:
        folder.withdraw(url)
        stop()
        await serving
    _log.info("stopped; running tasks go on, and the next start adopts them")


async def _tear_down(
    store: Store, folder: StateFolder, master: str | None, settings: ServiceSettings
) -> str:
    if not await store.claim():
        raise UnusableStoreError(f"{store.name} has a leader; stop every server first")
    try:
        framework_id = (await store.read(entries.load, Kind.FRAMEWORK_ID)).get(MESOS)
        if master is None:
            if framework_id is not None and not (folder.path / "embedded").exists():
                raise InputError(f"framework {framework_id} is on Mesos; give its --master")
            await stop_embedded_tasks(folder.path)
            return "Ended the tasks on this machine."
        if framework_id is None:
            return "No framework id is stored, so there is nothing to tear down."
        await teardown(master, settings.mesos, framework_id)
        await store.write(lambda db: entries.put(db, Kind.FRAMEWORK_ID, MESOS, None))
        return f"Tore down framework {framework_id}. The next start registers a new one."
    finally:
        await store.resign()


def _open_store(db: str | None, folder: StateFolder, settings: ServiceSettings) -> Store:
    with folder.blaming():
        return Store(locate(db, folder.path), settings.store)
