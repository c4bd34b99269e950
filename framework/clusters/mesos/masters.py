"""Where to look for the leading master: in a list, or in ZooKeeper."""

import asyncio
import json
import logging
import re
import threading
from contextlib import suppress
from typing import Protocol
from urllib.parse import urljoin, urlsplit

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError

from framework.clusters.mesos.link import SCHEDULER_PATH, LinkError
from framework.clusters.settings import MesosSettings
from placement.errors import InputError
from placement.wire.mesos.fields import MALFORMED, format_address

_DEFAULT_PORT = 5050
_HOST = r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"
_MASTER = re.compile(rf"(?P<scheme>https?://)?(?P<host>{_HOST})(?P<path>/[\w./-]*)?", re.I | re.A)
_ZOOKEEPER = re.compile(r"zk://(?:(?P<login>.+)@)?(?P<servers>[^/@]+)(?P<path>/[\w./-]+)", re.A)
_CANDIDATE_PREFIX = "json.info_"
_POLL_SECONDS = 1


class Masters(Protocol):
    @property
    def known(self) -> list[str]:
        """The URLs that were given. For ZooKeeper, only the scheme that its leader will get."""

    async def candidates(self) -> list[str]:
        """The URLs to try now, in order. Raises `LinkError`."""

    async def leader_changed(self) -> None:
        """Return once it is known that the last candidates no longer lead."""

    async def close(self) -> None: ...


def parse_masters(text: str, settings: MesosSettings) -> Masters:
    scheme = "https://" if settings.tls.enabled else "http://"
    if not text.strip().startswith("zk://"):
        if "@" in text:
            raise InputError("--master: give credentials as mesos.principal and mesos.secret_file")
        return _Listed([_master_url(item.strip(), scheme) for item in text.split(",")])
    match = _ZOOKEEPER.fullmatch(text.strip())
    if not match or not all(_is_address(server) for server in match["servers"].split(",")):
        raise InputError("--master: write ZooKeeper as zk://HOST:2181,HOST:2181/mesos")
    return _ZooKeeper(match["servers"], match["path"], match["login"], scheme, settings)


def redirect_target(url: str, location: str) -> str:
    """Mesos leaves the scheme out. A redirect never takes us, and our secret, out of TLS."""
    try:
        target = urlsplit(urljoin(url, location if "/" in location else f"//{location}"))
        path = target.path.removesuffix(SCHEDULER_PATH).removesuffix("/master")
        return _master_url(f"{target.netloc}{path}", f"{urlsplit(url).scheme}://", port=None)
    except ValueError:
        raise LinkError(f"it redirects to {location!r}, which is no address", sent=False) from None


def _master_url(text: str, scheme: str, port: int | None = _DEFAULT_PORT) -> str:
    match = _MASTER.fullmatch(text)
    if not match or not _is_address(match["host"]):
        raise InputError(
            f"--master: {text!r} is not HOST:PORT, an http or https URL, or zk://HOST:PORT/PATH"
        )
    given = (match["scheme"] or "").lower()
    if given == "http://" and scheme != given:
        raise InputError(f"--master: {text} is not https, though mesos.tls.enabled is set")
    suffix = f":{port}" if port and not given and not match["port"] else ""
    path = (match["path"] or "").rstrip("/").removesuffix(SCHEDULER_PATH)
    return f"{given or scheme}{match['host']}{suffix}{path}"


def _is_address(text: str) -> bool:
    try:
        return bool(re.fullmatch(_HOST, text, re.I | re.A)) and urlsplit(f"//{text}").port != 0
    except ValueError:
        return False


class _Listed:
    """Any of them redirects us to the leader."""

    def __init__(self, urls: list[str]) -> None:
        self.known = urls

    async def candidates(self) -> list[str]:
        return self.known

    async def leader_changed(self) -> None:
        await asyncio.Event().wait()

    async def close(self) -> None:
        pass


class _ZooKeeper:
    """Each master keeps a numbered node there, and the lowest number leads."""

    def __init__(
        self, servers: str, path: str, login: str | None, scheme: str, settings: MesosSettings
    ) -> None:
        self.known = [scheme]
        self._place = f"zk://{servers}{path}"
        self._path = path.rstrip("/")
        self._scheme = scheme
        self._timeout = settings.call_timeout
        self._leader: str | None = None
        self._connected: threading.Event | None = None
        self._client = KazooClient(
            servers,
            auth_data={("digest", login)} if login else None,
            connection_retry={"max_tries": -1, "max_delay": settings.max_backoff},
            logger=logging.Logger("kazoo", logging.CRITICAL),  # It logs every retry, and the login.
        )

    async def candidates(self) -> list[str]:
        self._leader = await asyncio.to_thread(self._find_leader)
        return [self._leader]

    async def leader_changed(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(LinkError):  # Losing ZooKeeper is no reason to drop a working master.
                if await asyncio.to_thread(self._find_leader) != self._leader:
                    return

    async def close(self) -> None:
        self._connected = None
        await asyncio.to_thread(self._client.stop)
        self._client.close()

    def _find_leader(self) -> str:
        self._connected = self._connected or self._client.start_async()
        if not self._connected.wait(_POLL_SECONDS):
            raise LinkError(f"{self._place}: not connected to ZooKeeper", sent=False)
        try:
            children = self._client.get_children_async(self._path).get(timeout=self._timeout)
            first = min(name for name in children if name.startswith(_CANDIDATE_PREFIX))
            data, _ = self._client.get_async(f"{self._path}/{first}").get(timeout=self._timeout)
            return _master_url(self._address(data), self._scheme)
        except (KazooException, KazooTimeoutError) as error:
            raise LinkError(f"{self._place}: {type(error).__name__}", sent=False) from None
        except MALFORMED:
            raise LinkError(f"{self._place}: no master is listed", sent=False) from None

    def _address(self, node: bytes) -> str:
        return format_address(json.loads(node)["address"], self._scheme == "https://")
