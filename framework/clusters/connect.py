"""Chooses and builds the driver that the command line asks for."""

import logging
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from framework.clusters.driver import Driver
from framework.clusters.embedded.driver import EmbeddedDriver
from framework.clusters.embedded.tasks import find_tasks, stop_all
from framework.clusters.mesos.driver import MesosDriver
from framework.clusters.mesos.http_link import HttpLink
from framework.clusters.mesos.link import LinkFactory
from framework.clusters.mesos.masters import parse_masters
from framework.clusters.mesos.security import Security, load_security
from framework.clusters.recorder import Recorder, appending_to
from framework.clusters.settings import EmbeddedSettings, MesosSettings
from placement.errors import InputError

log = logging.getLogger(__name__)

_EMBEDDED_FOLDER = "embedded"


def open_driver(
    master: str | None,
    driver: str,
    mesos: MesosSettings,
    embedded: EmbeddedSettings,
    state_dir: Path,
    record: Path | None = None,
) -> Driver:
    """With no master, the embedded host. Nothing is contacted before `Driver.run`."""
    opened: Driver
    if master is not None:
        opened = open_mesos(master, mesos, driver)
    elif driver == "pymesos":
        raise InputError("--driver pymesos: it needs --master")
    else:
        opened = EmbeddedDriver(embedded, state_dir / _EMBEDDED_FOLDER)
    return Recorder(opened, appending_to(record)) if record else opened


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
