"""Chooses and builds the cluster that the command line asks for."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from framework.clusters.driver import Cluster, ClusterKind
from framework.clusters.embedded.cluster import open_embedded
from framework.clusters.embedded.tasks import find_tasks, stop_all
from framework.clusters.kubernetes.settings import KubernetesSettings
from framework.clusters.mesos.driver import MesosDriver
from framework.clusters.mesos.http_link import HttpLink
from framework.clusters.mesos.link import LinkFactory
from framework.clusters.mesos.masters import parse_masters
from framework.clusters.mesos.security import Security, load_security
from framework.clusters.mesos.transfers import AgentTransfers
from framework.clusters.recorder import Recorder, appending_to
from framework.clusters.settings import EmbeddedSettings, MesosSettings
from framework.store.files.settings import FilesSettings
from placement.errors import InputError, RefusedError
from placement.model.jobs import Job
from placement.wire.mesos.command import check_size

log = logging.getLogger(__name__)

_EMBEDDED_FOLDER = "embedded"
_UNSAFE_IMAGES = (
    "a setuid file in an image would give root on the agent; once every agent has the linux/nnp "
    "isolator, the operator can set mesos.user_images"
)


@dataclass(frozen=True, slots=True)
class Target:
    """The flags that choose a cluster. With none, it is the embedded host."""

    master: str | None = None
    kubernetes: str | None = None
    driver: str = "http"
    record: Path | None = None

    def __post_init__(self) -> None:
        if self.master is not None and self.kubernetes is not None:
            raise InputError("--kubernetes: give it or --master, not both")
        if self.driver == "pymesos" and self.master is None:
            raise InputError("--driver pymesos: it needs --master")


class ClusterSettings(Protocol):
    @property
    def mesos(self) -> MesosSettings: ...

    @property
    def kubernetes(self) -> KubernetesSettings: ...

    @property
    def embedded(self) -> EmbeddedSettings: ...

    @property
    def files(self) -> FilesSettings: ...


def open_cluster(
    target: Target,
    settings: ClusterSettings,
    state_dir: Path,
    *,
    allow_root: bool = False,
    store: str = "",
) -> Cluster:
    """Nothing is contacted before `Driver.run` or `Cluster.teardown`.

    `store` tells the server's store from its copies.
    """
    if target.kubernetes is not None:
        # Imported here, since its client takes a third of a second to load.
        from framework.clusters.kubernetes.cluster import open_kubernetes

        operator = settings.mesos.account
        cluster = open_kubernetes(
            target.kubernetes,
            settings.kubernetes,
            state_dir,
            store=store,
            operator=operator,
            output_seconds=settings.files.patience,
            allow_root=allow_root,
        )
    elif target.master is not None:
        cluster = _mesos(target.master, target.driver, settings.mesos, allow_root)
    else:
        root = state_dir.absolute() / _EMBEDDED_FOLDER
        cluster = open_embedded(settings.embedded, root, allow_root=allow_root)
    if target.record:
        return replace(cluster, driver=Recorder(cluster.driver, appending_to(target.record)))
    return cluster


def _mesos(master: str, client: str, settings: MesosSettings, allow_root: bool) -> Cluster:
    def forbids(user: str) -> str | None:
        if allow_root or (user if settings.run_as_owner else settings.account) not in ("root", "0"):
            return None
        remedy = "" if settings.run_as_owner else "another mesos.user, or "
        return f"your tasks would run as root; the operator can set {remedy}server.allow_root"

    async def tear_down(framework_id: str | None) -> str:
        if framework_id is None:
            return "No framework id is stored, so there is nothing to tear down."
        await teardown(master, settings, framework_id)
        return f"Tore down framework {framework_id}. The next start registers a new one."

    driver = open_mesos(master, settings, client)
    cluster = Cluster(
        ClusterKind.MESOS,
        driver,
        _admit_command,
        forbids,
        tear_down,
        AgentTransfers(driver.sandboxes),
        is_stranger=driver.is_stranger,
    )
    return cluster if settings.user_images else replace(cluster, forbids_images=_UNSAFE_IMAGES)


def _admit_command(job: Job) -> Job:
    if reason := check_size(job):
        raise RefusedError(job.id, "command", reason)
    return job


def open_mesos(master: str, settings: MesosSettings, driver: str = "http") -> MesosDriver:
    masters = parse_masters(master, settings)
    security = load_security(settings)
    encrypted = [url.startswith("https:") for url in masters.known]
    open_link: LinkFactory
    if driver == "pymesos":
        if any(encrypted):
            raise InputError("--driver pymesos: it has no TLS; leave --driver out to use https")
        if any(urlsplit(url).path for url in masters.known):
            raise InputError("--driver pymesos: it takes no path after the master's address")
        open_link = _pymesos_links(security, settings)
    else:
        # Shorter than the call's own deadline, so that "never sent" is not taken for "unknown".
        open_link = partial(HttpLink, security=security, connect_timeout=settings.call_timeout / 2)
    if security.authorization and not all(encrypted):
        log.warning("the secret of %s goes to the master without TLS", settings.principal)
    return MesosDriver(masters, open_link, security, settings)


async def teardown(master: str, mesos: MesosSettings, framework_id: str) -> None:
    """Kill every task and end the framework id for good, unless Mesos has done so already.

    Raises `CallFailedError` or `SessionEndedError`.
    """
    await open_mesos(master, mesos).teardown(framework_id)


async def stop_embedded_tasks(state_dir: Path) -> None:
    """The embedded host's teardown. It returns once no task is left."""
    await stop_all(state_dir / _EMBEDDED_FOLDER)


def has_embedded_tasks(state_dir: Path) -> bool:
    return any(task.is_alive() for task in find_tasks(state_dir / _EMBEDDED_FOLDER))


def _pymesos_links(security: Security, settings: MesosSettings) -> LinkFactory:
    try:
        from framework.clusters.mesos.pymesos_link import PymesosLink
    except ImportError as error:
        raise InputError(
            f"--driver pymesos: {error.name} is missing; on Debian, apt-get install "
            "python3-http-parser, make a venv with /usr/bin/python3 -m venv "
            "--system-site-packages, and pip install '.[pymesos]' in offerpack's source folder"
        ) from None
    return partial(PymesosLink, security=security, timeout=settings.call_timeout)
