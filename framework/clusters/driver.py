"""What the service needs from a cluster, whichever kind it is."""

from collections.abc import Awaitable, Callable, Set
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from framework.clusters.processes import Execute
from framework.clusters.transfers import Transfers
from placement.actions import Call as Call
from placement.events import Event
from placement.explain.view import EngineView
from placement.model.jobs import Job
from placement.model.records import Attempt


class CallFailedError(Exception):
    def __init__(self, reason: str, *, outcome_unknown: bool) -> None:
        super().__init__(reason)
        self.outcome_unknown = outcome_unknown
        """False only if the call never went out, or was refused outright."""


class SessionEndedError(Exception):
    """Subscribing again cannot help: we were replaced, removed or refused. Says what to do."""


@dataclass(frozen=True, slots=True)
class SandboxFile:
    path: str
    """Relative to the sandbox."""
    mode: str
    size: int
    modified_at: float


class Sandboxes(Protocol):
    """Paths are relative. One that leaves the sandbox raises `InputError`; a missing one
    `FileNotFoundError`; an agent that cannot be reached `ConnectionError`."""

    async def browse(self, attempt: Attempt, path: str) -> list[SandboxFile]: ...

    async def read(self, attempt: Attempt, path: str, offset: int, length: int) -> bytes: ...

    async def size(self, attempt: Attempt, path: str) -> int: ...


class Driver(Protocol):
    @property
    def sandboxes(self) -> Sandboxes: ...

    async def run(self, framework_id: str | None, deliver: Callable[[Event], None]) -> None:
        """Stay subscribed until cancelled, calling `deliver` on the event loop.

        Every session is bracketed by `Subscribed` and `Disconnected`, and starts free of filters.
        Cancelling never sends TEARDOWN. Raises `SessionEndedError`.
        """

    async def send(self, call: Call) -> None:
        """Return once the master has confirmed receipt, or raise `CallFailedError`."""

    def resubscribe(self) -> None:
        """Drop this session and start another, which voids all of its offers."""


class ClusterKind(StrEnum):
    EMBEDDED = "embedded"
    MESOS = "mesos"
    KUBERNETES = "kubernetes"


@dataclass(frozen=True, slots=True)
class Cluster:
    """A driver, with all else that depends on the kind of its cluster."""

    kind: ClusterKind
    driver: Driver
    admit: Callable[[Job], Job]
    """The job as it must be booked here. Raises `RefusedError` for what cannot be honoured."""
    forbids: Callable[[str], str | None]
    """Why this user, who is not the operator, may not run jobs here."""
    teardown: Callable[[str | None], Awaitable[str]]
    """End every task of this framework id, and say what was done.

    Raises `CallFailedError` or `SessionEndedError`.
    """
    transfers: Transfers
    execute: Execute | None = None
    forbids_images: str | None = None
    """Why only the operator may name an image here."""
    consult: Callable[[EngineView], None] = lambda view: None
    """It is given each new engine's view, for what it tells the cluster of waiting jobs."""
    pod_name: Callable[[str], str | None] = lambda task_id: None
    calls_per_worker: int = 1
    """More for a cluster that answers a call only once it has carried it out."""
    reload: Callable[[], Awaitable[list[str]]] | None = None
    """Read again the files that its settings name, and say which changed. Raises `InputError`."""
    is_stranger: Callable[[str, Set[str]], Awaitable[bool]] | None = None
    """Whether it is surely not the one with this framework and these agents.

    None if its driver finds that out by itself.
    """
