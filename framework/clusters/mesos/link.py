"""The wire to one master for one subscription. It is all in which the two drivers differ."""

from collections.abc import Callable
from typing import Protocol

from placement.wire.mesos.fields import Json

SCHEDULER_PATH = "/api/v1/scheduler"

_MAX_QUOTE = 300


class LinkError(Exception):
    """A request or the stream failed. The text never holds the request, which may hold secrets."""

    def __init__(self, reason: str, *, sent: bool = True) -> None:
        super().__init__(reason)
        self.sent = sent
        """False only if the master cannot have seen the request."""


class StatusError(LinkError):
    """The answer was not the expected one."""

    def __init__(self, status: int, body: str = "", location: str = "") -> None:
        words = " ".join(body.split()).removeprefix(f"{status} ").rstrip(".")
        super().__init__(f"HTTP {status} {words[:_MAX_QUOTE]}".strip())
        self.status = status
        self.location = location


class Link(Protocol):
    """Every method but `close` raises `LinkError`. Deadlines are the caller's."""

    async def subscribe(self, call: Json) -> None: ...

    async def receive(self) -> object:
        """The next event, unchecked."""

    async def post(self, call: Json) -> None: ...

    async def close(self) -> None:
        """Hang up, and leave our tasks running."""


LinkFactory = Callable[[str], Link]
"""Takes a master's URL."""
