"""A link over `pymesos.MesosSchedulerDriver`, with that library's hazards fenced off.

One pymesos driver serves one subscription and is then thrown away. So leaders, backoff, heartbeats
and acknowledgements are handled by our driver, as they are for the other link.
"""

import asyncio
import logging
import re
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlsplit

from framework.clusters.mesos.link import SCHEDULER_PATH, LinkError, StatusError
from framework.clusters.mesos.security import Security, describe_failure
from placement.wire.mesos.fields import Json

# On import it takes over SIGINT, which also makes the import fail outside the main thread.
with patch("signal.signal"):
    import pymesos
    import pymesos.process

# Stops at the first line: the request, with its tasks' environments, follows on the second.
_REFUSAL = re.compile(r"Failed (?:with HTTP|to send request) (\d+): b?['\"]?(.*?)['\"]?$", re.M)

_dying = threading.local()


def _note_crash() -> None:
    """Called by a reader thread that dies, in place of interrupting the main thread."""
    _dying.error = sys.exception()


pymesos.process.thread = SimpleNamespace(interrupt_main=_note_crash)
pymesos.process.PIPE_BUF = 2**22  # It copies its whole buffer at each read, by default of 4 KiB.
# Its own handler prints tracebacks, and whole events, to standard error.
logging.getLogger("pymesos").handlers = [logging.NullHandler()]
logging.getLogger("pymesos").propagate = False


def _link_error(error: BaseException | None) -> LinkError:
    if refusal := _REFUSAL.match(str(error)):
        return StatusError(int(refusal[1]), refusal[2])
    if isinstance(error, ConnectionRefusedError) or str(error) == "Not connected yet":
        return LinkError(f"cannot connect: {error}", sent=False)
    if isinstance(error, OSError | HTTPException):
        return LinkError(f"the connection broke: {describe_failure(error)}")
    return LinkError(f"pymesos failed with {type(error).__name__}")


class _Subscription(pymesos.MesosSchedulerDriver):  # type: ignore[misc]
    """Reports raw events, and at last one `LinkError`, from its reader thread."""

    def __init__(
        self,
        address: str,
        info: Json,
        authorization: str | None,
        timeout: float,
        report: Callable[[object], None],
    ) -> None:
        super().__init__(
            None, info, address, implicit_acknowledgements=False, failover=True, timeout=timeout
        )
        self._basic_credential = authorization  # Its own encoding takes only ASCII.
        self._report = report
        self._asked = False
        self._ending: LinkError | None = None

    @property
    def framework(self) -> Json:
        """As we wrote it: pymesos would change its capabilities."""
        return dict(self._framework)

    def _get_version(self, master: str) -> None:
        """Asking blocks, and a version with a suffix is fatal."""

    def _backoff(self, num_conn_retry: int) -> float:
        self._ending = LinkError("cannot connect", sent=False)
        return 0

    def change_master(self, master: str) -> None:
        if self._asked:
            self._ending = StatusError(HTTPStatus.TEMPORARY_REDIRECT, location=f"//{master}")
        else:
            self._asked = True
            super().change_master(master)

    def on_event(self, event: object) -> None:
        self._report(event)

    def on_close(self) -> None:
        """pymesos would subscribe again at once: after a 503, and after being replaced."""
        if self.stream_id is None and self._ending is None:
            self._ending = StatusError(HTTPStatus.SERVICE_UNAVAILABLE, "or no answer")
        self._master = None
        self.stop(failover=True)

    def _shutdown(self) -> None:
        """Where pymesos sends TEARDOWN, after any stop or exception."""
        if crash := getattr(_dying, "error", None):
            self._ending = _link_error(crash)
        self._report(self._ending or LinkError("the master closed the stream"))

    def post(self, call: Json) -> None:
        """Its public methods drop agent ids and grace periods, and are silent when disconnected."""
        try:
            self._send(call, SCHEDULER_PATH, headers={})  # The default is shared by all drivers.
        except (RuntimeError, OSError, HTTPException, AttributeError) as error:
            raise _link_error(error) from None

    def hang_up(self) -> None:
        self.stop(failover=True)
        self._close()


class PymesosLink:
    def __init__(self, url: str, *, security: Security, timeout: float) -> None:
        self._url = urlsplit(url)
        self._authorization = security.authorization
        self._timeout = timeout
        self._inbox: asyncio.Queue[object] = asyncio.Queue()
        # Its calls block, one at a time under one lock.
        self._caller = ThreadPoolExecutor(1, thread_name_prefix="pymesos")
        self._subscription: _Subscription | None = None

    async def subscribe(self, call: Json) -> None:
        loop = asyncio.get_running_loop()

        def report(item: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._inbox.put_nowait, item)

        info = call["subscribe"]["framework_info"]
        address = await self._resolve()
        self._subscription = _Subscription(
            address, info, self._authorization, self._timeout, report
        )
        self._subscription.start()

    async def receive(self) -> object:
        item = await self._inbox.get()
        if isinstance(item, LinkError):
            raise item
        return item

    async def post(self, call: Json) -> None:
        if self._subscription is None:
            raise LinkError("not subscribed", sent=False)
        await asyncio.wrap_future(self._caller.submit(self._subscription.post, call))

    async def close(self) -> None:
        if self._subscription:
            self._caller.submit(self._subscription.hang_up)
        self._subscription = None
        self._caller.shutdown(wait=False)

    async def _resolve(self) -> str:
        """To pymesos a failed look-up is fatal, and IPv6 unknown."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                self._url.hostname, self._url.port or 80, family=socket.AF_INET
            )
        except OSError as error:
            raise LinkError(f"it has no IPv4 address: {error.strerror}", sent=False) from None
        return ":".join(map(str, found[0][4]))
