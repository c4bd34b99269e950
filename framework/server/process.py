"""What a process does with a store: serve from it, check that it could, or tear it down."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlalchemy import URL

from framework.clusters.connect import Target, has_embedded_tasks, open_cluster
from framework.clusters.driver import Cluster, ClusterKind
from framework.server.app import create_app
from framework.server.listening import HttpServer, address_for, listen, url_of
from framework.service.folder import StateFolder, blaming
from framework.service.restoring import check_stored_teams
from framework.service.service import Service, check_plugins_and_extenders
from framework.settings import ServiceSettings
from framework.store.database import Database, locate
from framework.store.entries import keep_framework_id, stored_framework_ids
from framework.store.errors import StoreError
from framework.store.files.file_store import FileStore
from framework.store.queries import agents_in_use
from framework.store.store import Store
from placement.errors import InputError
from placement.settings import Settings
from placement.teams import check_teams

_log = logging.getLogger(__name__)

_FLAGS: dict[str, str] = {ClusterKind.MESOS: "--master", ClusterKind.KUBERNETES: "--kubernetes"}
_THIS_MACHINE = (None, "localhost", "127.0.0.1", "::1")


LoadSettings = Callable[[], tuple[Settings, ServiceSettings]]


def serve(load: LoadSettings, *, state: Path, db: str | None, target: Target) -> None:
    """Run until SIGTERM or SIGINT. Each SIGHUP calls `load` again."""
    hangup = asyncio.Event()
    signal.signal(signal.SIGHUP, lambda *_: hangup.set())  # Until the event loop takes it over.
    settings, own = load()
    whereabouts = _whereabouts(db, state)
    cluster = open_cluster(target, own, state, allow_root=own.server.allow_root, store=whereabouts)
    folder = StateFolder(state)
    with ExitStack() as stack:
        store = stack.enter_context(_open_store(db, folder, own))
        _check_same_cluster(store, folder, cluster)
        asyncio.run(store.read(check_stored_teams, settings))
        listener = stack.enter_context(listen(own.server))
        service = Service(settings, own, store, cluster, folder)
        http = HttpServer(create_app(service), own.server)
        reload = partial(_reload_on, hangup, load, service, http)
        gc.freeze()
        asyncio.run(_run(service, http, listener, folder, reload))


def check(load: LoadSettings, *, state: Path, db: str | None, target: Target) -> None:
    """Raise what a start would, as far as can be told with nothing written or contacted."""
    settings, own = load()
    open_cluster(replace(target, record=None), own, state)
    Database(locate(db, state)).close()
    address_for(own.server)
    FileStore(own.files.url, state)
    check_plugins_and_extenders(settings)
    check_teams(settings, {})


def tear_down(
    service_settings: ServiceSettings, *, state: Path, db: str | None, target: Target | None
) -> str:
    """End every task, forget the framework id and say what was done. Jobs stay in the store.

    With no `target`, only forget it.
    """
    if db is None and not state.is_dir():
        raise InputError(f"{state}: no such state folder; name it with --state")
    whereabouts = _whereabouts(db, state)
    cluster = target and open_cluster(target, service_settings, state, store=whereabouts)
    folder = StateFolder(state)
    with _open_store(db, folder, service_settings) as store:
        return asyncio.run(_tear_down(store, folder, cluster) if cluster else _forget(store))


async def _run(
    service: Service,
    http: HttpServer,
    listener: socket.socket,
    folder: StateFolder,
    reload: Callable[[], Coroutine[None, None, None]],
) -> None:
    def stop() -> None:
        http.should_exit = True
        service.end_long_polls()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    reloading = asyncio.create_task(reload())
    url = url_of(listener, service.own_settings.server)
    for_agents = url_of(listener, service.own_settings.server, socket.gethostname())
    service.links.server_url = (service.own_settings.mesos.server_url or for_agents).rstrip("/")
    folder.publish(url, leading=False)
    _log.info("listening on %s, with the operator's token in %s", url, folder.path / "token")
    # Requests in progress finish before the scheduler stops.
    serving = asyncio.create_task(http.serve([listener]))
    serving.add_done_callback(lambda _: service.stop())
    try:
        await service.run(on_leading=lambda: folder.publish(url, leading=True))
    finally:
        folder.withdraw(url)
        reloading.cancel()
        stop()
        await serving
    _log.info("stopped; running tasks go on, and the next start adopts them")


async def _reload_on(
    hangup: asyncio.Event, load: LoadSettings, service: Service, http: HttpServer
) -> None:
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
    while await hangup.wait():
        hangup.clear()
        try:
            settings, own = await asyncio.to_thread(load)
            http.reload_certificate()
            await service.reconfigure(settings, own)
        except (InputError, StoreError) as error:
            _log.error("kept the old settings: %s", error)
        try:
            for file in await service.cluster.reload() if service.cluster.reload else ():
                _log.info("reloaded %s", file)
        except InputError as error:
            _log.error("kept the old file: %s", error)


async def _tear_down(store: Store, folder: StateFolder, cluster: Cluster) -> str:
    async with store.sole_use():
        ids = await store.read(stored_framework_ids)
        if cluster.kind is not ClusterKind.EMBEDDED or not has_embedded_tasks(folder.path):
            await _refuse_another_cluster(store, cluster)
        done = await cluster.teardown(ids.get(cluster.kind))
        await store.write(partial(keep_framework_id, cluster=cluster.kind, framework_id=None))
        return done


async def _forget(store: Store) -> str:
    async with store.sole_use():
        ids = await store.read(stored_framework_ids)
        for kind in ids:
            await store.write(partial(keep_framework_id, cluster=kind, framework_id=None))
    if not ids:
        return "No framework id is stored, so there is nothing to forget."
    return f"Forgot framework {', '.join(ids.values())}, and left its tasks as they are."


def _whereabouts(db: str | None, state: Path) -> str:
    """The same for all servers that share one store, and for no copy of it."""
    url = locate(db, state)
    if url.drivername == "sqlite":
        return f"{socket.gethostname()}:{Path(url.database or '').resolve()}"
    host = url.host if url.host not in _THIS_MACHINE else socket.gethostname()
    return str(URL.create("postgresql", host=host, port=url.port, database=url.database))


def _check_same_cluster(store: Store, folder: StateFolder, cluster: Cluster) -> None:
    """Another cluster would deny knowing the running tasks, and their jobs would run twice."""
    kind = cluster.kind
    if kind is not ClusterKind.EMBEDDED and has_embedded_tasks(folder.path):
        raise InputError(
            f"{_FLAGS[kind]}: {folder.path} has tasks running on this machine; let them end, "
            "or kill them with `offerpack teardown`"
        )
    asyncio.run(_refuse_another_cluster(store, cluster))


async def _refuse_another_cluster(store: Store, cluster: Cluster) -> None:
    ids = await store.read(stored_framework_ids)
    _refuse_another_kind(store, ids, cluster.kind)
    if cluster.is_stranger and (framework_id := ids.get(cluster.kind)):
        agents = await store.read(agents_in_use)
        if agents and await cluster.is_stranger(framework_id, agents):
            raise InputError(
                f"{_FLAGS[cluster.kind]}: this cluster knows neither framework {framework_id} nor "
                "the agents that run its tasks; to move, first run `offerpack teardown` on the "
                "old one, or `offerpack teardown --forget` if it is gone"
            )


def _refuse_another_kind(store: Store, framework_ids: dict[str, str], kind: ClusterKind) -> None:
    for other, framework_id in framework_ids.items():
        if other != kind:
            raise InputError(
                f"{store.name} belongs to {other.title()} framework {framework_id}; "
                f"give its {_FLAGS[other]}, or choose another --state"
            )


def _open_store(db: str | None, folder: StateFolder, settings: ServiceSettings) -> Store:
    with blaming(folder.path):
        return Store(locate(db, folder.path), settings.store)
