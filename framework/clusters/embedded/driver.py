"""The embedded host's master: it takes the engine's calls and answers with Mesos's events."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from framework.clusters.driver import CallFailedError, SessionEndedError
from framework.clusters.embedded.accounts import keep_users_apart
from framework.clusters.embedded.agent import AGENT_ID, Agent, invalid
from framework.clusters.embedded.machine import this_machine
from framework.clusters.embedded.sandboxes import LocalSandboxes
from framework.clusters.embedded.tasks import HEARTBEAT, POLL_SECONDS, SANDBOXES, prune_sandboxes
from framework.clusters.offer_book import OfferBook
from framework.clusters.settings import EmbeddedSettings
from placement.actions import (
    Acknowledge,
    Call,
    Decline,
    Fence,
    Kill,
    Launch,
    Reconcile,
    Revive,
    Suppress,
)
from placement.errors import InputError
from placement.events import AgentsReported, Disconnected, Event, Subscribed
from placement.model.hosts import Host
from placement.model.offers import Part, left_of
from placement.model.resources import total

FRAMEWORK_ID = "embedded"

_BEAT_SECONDS = 0.5
_PRUNE_SECONDS = 600


class EmbeddedDriver:
    def __init__(self, settings: EmbeddedSettings, root: Path) -> None:
        self._settings = settings
        self._root = root.absolute()
        self.sandboxes = LocalSandboxes(self._root / SANDBOXES)
        self._session: _Session | None = None

    async def run(self, framework_id: str | None, deliver: Callable[[Event], None]) -> None:
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._root / HEARTBEAT).touch()
            keep_users_apart(self._root, self._root / SANDBOXES, self._settings)
            host = await asyncio.to_thread(this_machine, self._settings, self._root)
            agent = Agent(self._root, self._settings)
        except InputError as error:
            raise SessionEndedError(str(error)) from None
        except OSError as error:
            raise SessionEndedError(f"{error.filename}: {error.strerror}") from None
        chores = asyncio.gather(self._beat(), self._prune())
        try:
            while True:
                session = _Session(agent, host, self._settings.ports)
                session.outbox += Subscribed(FRAMEWORK_ID), AgentsReported({AGENT_ID: host}, True)
                await self._hold(session, deliver)
        finally:
            chores.cancel()
            with suppress(asyncio.CancelledError):
                await chores

    async def send(self, call: Call) -> None:
        if self._session is None:
            raise CallFailedError("not subscribed", outcome_unknown=False)
        self._session.handle(call, time.monotonic())

    def resubscribe(self) -> None:
        self._session = None

    async def _hold(self, session: "_Session", deliver: Callable[[Event], None]) -> None:
        self._session = session
        try:
            while self._session is session:
                session.advance(time.monotonic())
                while session.outbox:
                    deliver(session.outbox.popleft())
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._session = None
            deliver(Disconnected("the session with the embedded host was ended"))

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            with suppress(OSError):
                (self._root / HEARTBEAT).touch()

    async def _prune(self) -> None:
        while True:
            await asyncio.to_thread(prune_sandboxes, self._root, self._settings.keep_sandboxes)
            await asyncio.sleep(_PRUNE_SECONDS)


class _Session:
    def __init__(self, agent: Agent, host: Host, ports: tuple[int, int]) -> None:
        self.outbox: deque[Event] = deque()
        self._agent = agent
        self._host = host
        self._whole = Part(host.resources, (ports,))
        self._offers = OfferBook()

    def advance(self, now: float) -> None:
        self.outbox += self._agent.updates(now)
        free = left_of(self._whole, list(self._agent.used))
        self.outbox += self._offers.set_free(AGENT_ID, self._host, free)
        self._offers.expire(now)
        self.outbox += self._offers.make_offers(now)

    def handle(self, call: Call, now: float) -> None:
        match call:
            case Launch():
                self._launch(call)
            case Decline():
                self._offers.decline(call.offer_ids, now + call.refuse_seconds)
            case Fence():
                self._offers.decline(call.offer_ids, now)
            case Suppress():
                self._offers.suppress()
            case Revive():
                self._offers.revive()
            case Kill():
                self.outbox += self._agent.kill(call.task_id, call.grace_seconds)
            case Acknowledge():
                self._agent.acknowledge(call.task_id, call.uuid)
            case Reconcile():
                self.outbox += self._agent.reconcile([task_id for task_id, _ in call.tasks])

    def _launch(self, call: Launch) -> None:
        left = self._offers.accept(AGENT_ID, call.offer_ids)
        if left is None:
            raise CallFailedError("an offer is no longer valid", outcome_unknown=False)
        for task in call.tasks:
            need = total(part.resources for part in task.parts)
            if not left.covers(need):
                self.outbox.append(invalid(task.id, "it needs more than was offered"))
            elif failure := self._agent.launch(task, call.grace_seconds):
                self.outbox.append(failure)
            else:
                left = left.minus(need)
