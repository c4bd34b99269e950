"""Carries the engine's calls to the cluster, after what they depend on has been stored."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

from framework.broker.broker import Broker
from framework.broker.queue import Priority
from framework.clusters.driver import Call, CallFailedError, Driver
from framework.service.backlog import Backlog, BacklogFigures, Outgoing, must_follow
from framework.service.journal import Journal
from framework.settings import BrokerSettings
from placement.actions import Acknowledge, Fence, Kill, Launch, Reconcile
from placement.events import Event, FenceConfirmed, LaunchFailed

_log = logging.getLogger(__name__)


class Outbox:
    """The broker retries kills and reconciliation. Any other call goes out at most once."""

    def __init__(
        self,
        driver: Driver,
        journal: Journal,
        broker: Broker,
        settings: BrokerSettings,
        answer: Callable[[Event, Priority], None],
    ) -> None:
        self._driver = driver
        self._journal = journal
        self._answer = answer
        self._backlog = Backlog()
        self._on_way: dict[asyncio.Event, Call] = {}
        self._posted = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self._held: dict[Call, Priority] = {}
        self._workers = settings.workers
        self._kills = broker.lane("kill", settings.policy(settings.workers), self._deliver)
        self._reconciliation = broker.lane("reconcile", settings.policy(1), self._deliver)
        self._session = 0
        self.connected = False

    def begin_session(self, *, connected: bool) -> None:
        """Calls made for an earlier session will not be sent."""
        self._session += 1
        self._held.clear()
        self.connected = connected

    def post(self, calls: Sequence[Call], priority: Priority) -> None:
        posted_at = time.monotonic()
        batch = [Outgoing(call, priority, self._session, posted_at) for call in calls]
        self._journal.when_stored(partial(self._release, batch))

    @property
    def backlog(self) -> BacklogFigures:
        return self._backlog.figures(time.monotonic())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._workers):
                tasks.create_task(self._work())

    async def drain(self) -> None:
        await self._idle.wait()

    async def _work(self) -> None:
        while True:
            while not self._backlog:
                self._posted.clear()
                await self._posted.wait()
            outgoing, answered = self._backlog.take(), asyncio.Event()
            ahead = [
                done for done, call in self._on_way.items() if must_follow(outgoing.call, call)
            ]
            self._on_way[answered] = outgoing.call
            for earlier in ahead:
                await earlier.wait()
            await self._dispatch(outgoing)
            del self._on_way[answered]
            answered.set()
            if not self._backlog and not self._on_way:
                self._idle.set()

    def _release(self, batch: list[Outgoing], stored: bool) -> None:
        for outgoing in batch:
            call = outgoing.call
            if stored or not isinstance(call, Launch | Acknowledge | Kill):
                self._backlog.put(outgoing)
                self._idle.clear()
                self._posted.set()
            elif isinstance(call, Launch):
                # Not at once: the engine may still be in the midst of the event that asked for it.
                reason = "the store cannot be written"
                asyncio.get_running_loop().call_soon(self._abandon, outgoing, reason)
            elif outgoing.session == self._session:
                if not self._held:
                    self._journal.when_recovered(self._post_held)
                self._held[call] = min(outgoing.priority, self._held.get(call, outgoing.priority))

    def _post_held(self) -> None:
        held, self._held = self._held, {}
        for call, priority in held.items():
            self.post([call], priority)

    async def _dispatch(self, outgoing: Outgoing) -> None:
        if outgoing.session != self._session:
            self._abandon(outgoing, "the session with the master has ended")
        elif isinstance(outgoing.call, Launch) and not self._journal.leading:
            self._abandon(outgoing, "this server may have lost the lead")
        elif isinstance(outgoing.call, Kill):
            self._kills.put(outgoing.call, outgoing.priority)
        elif isinstance(outgoing.call, Reconcile):
            self._reconciliation.put(outgoing.call, outgoing.priority)
        else:
            await self._send(outgoing)

    async def _send(self, outgoing: Outgoing) -> None:
        try:
            await self._driver.send(outgoing.call)
        except CallFailedError as error:
            self._recover(outgoing, error)
        except Exception as error:  # A fault in a driver must not stop every later call.
            _log.exception("the driver failed on %s", type(outgoing.call).__name__)
            self._recover(outgoing, CallFailedError(type(error).__name__, outcome_unknown=True))
        else:
            if isinstance(outgoing.call, Fence):
                self._answer(FenceConfirmed(outgoing.call.launch_id), outgoing.priority)

    def _recover(self, outgoing: Outgoing, error: CallFailedError) -> None:
        call = outgoing.call
        if isinstance(call, Launch):  # The engine logs it, with the host.
            self._answer(
                LaunchFailed(call.id, str(error), error.outcome_unknown), outgoing.priority
            )
            return
        _log.warning("%s failed: %s", type(call).__name__, error)
        if outgoing.session == self._session and not isinstance(call, Acknowledge):
            # Agents repeat an update, but only a new session frees offers and clears filters.
            self._driver.resubscribe()

    def _abandon(self, outgoing: Outgoing, reason: str) -> None:
        if isinstance(outgoing.call, Launch):
            self._answer(LaunchFailed(outgoing.call.id, reason), outgoing.priority)

    async def _deliver(self, call: Call, _: Priority) -> None:
        if self.connected:  # If not, the engine asks again after subscribing.
            await self._driver.send(call)
