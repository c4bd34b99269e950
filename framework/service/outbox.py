"""Carries the engine's calls to the cluster, after what they depend on has been stored."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from framework.broker.broker import Broker
from framework.broker.queue import Priority
from framework.clusters.driver import Call, CallFailedError, Driver
from framework.service.journal import Journal
from framework.settings import BrokerSettings
from placement.actions import (
    Acknowledge,
    AnswerInverseOffer,
    Decline,
    Fence,
    Kill,
    Launch,
    Reconcile,
)
from placement.events import Event, FenceConfirmed, LaunchFailed

_log = logging.getLogger(__name__)

# Any other call waits for all before it. A RECONCILE that overtook an ACCEPT, for one,
# would be told that the task is unknown, and the job would run twice.
_UNORDERED = (Launch, Decline, Acknowledge, AnswerInverseOffer)


class _Letter(NamedTuple):
    call: Call
    priority: Priority
    session: int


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
        self._letters: asyncio.Queue[_Letter] = asyncio.Queue()
        self._held: dict[Call, Priority] = {}
        self._slots = asyncio.Semaphore(settings.workers)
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
        letters = [_Letter(call, priority, self._session) for call in calls]
        self._journal.when_stored(partial(self._release, letters))

    async def run(self) -> None:
        sending: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                letter = await self._letters.get()
                await self._slots.acquire()
                if isinstance(letter.call, _UNORDERED):
                    task = tasks.create_task(self._dispatch(letter))
                    sending.add(task)
                    task.add_done_callback(sending.discard)
                else:
                    if sending:
                        await asyncio.wait(sending)
                    await self._dispatch(letter)

    async def drain(self) -> None:
        await self._letters.join()

    def _release(self, letters: list[_Letter], stored: bool) -> None:
        for letter in letters:
            call = letter.call
            if stored or not isinstance(call, Launch | Acknowledge | Kill):
                self._letters.put_nowait(letter)
            elif isinstance(call, Launch):
                # Not at once: the engine may still be in the midst of the event that asked for it.
                reason = "the store cannot be written"
                asyncio.get_running_loop().call_soon(self._abandon, letter, reason)
            elif letter.session == self._session:
                if not self._held:
                    self._journal.when_recovered(self._post_held)
                self._held[call] = min(letter.priority, self._held.get(call, letter.priority))

    def _post_held(self) -> None:
        held, self._held = self._held, {}
        for call, priority in held.items():
            self.post([call], priority)

    async def _dispatch(self, letter: _Letter) -> None:
        try:
            if letter.session != self._session:
                self._abandon(letter, "the session with the master has ended")
            elif isinstance(letter.call, Launch) and not self._journal.leading:
                self._abandon(letter, "this server may have lost the lead")
            elif isinstance(letter.call, Kill):
                self._kills.put(letter.call, letter.priority)
            elif isinstance(letter.call, Reconcile):
                self._reconciliation.put(letter.call, letter.priority)
            else:
                await self._send(letter)
        finally:
            self._slots.release()
            self._letters.task_done()

    async def _send(self, letter: _Letter) -> None:
        try:
            await self._driver.send(letter.call)
        except CallFailedError as error:
            self._recover(letter, error)
        except Exception as error:  # A fault in a driver must not stop every later call.
            _log.exception("the driver failed on %s", type(letter.call).__name__)
            self._recover(letter, CallFailedError(type(error).__name__, outcome_unknown=True))
        else:
            if isinstance(letter.call, Fence):
                self._answer(FenceConfirmed(letter.call.launch_id), letter.priority)

    def _recover(self, letter: _Letter, error: CallFailedError) -> None:
        call = letter.call
        if isinstance(call, Launch):  # The engine logs it, with the host.
            self._answer(LaunchFailed(call.id, str(error), error.outcome_unknown), letter.priority)
            return
        _log.warning("%s failed: %s", type(call).__name__, error)
        if letter.session == self._session and not isinstance(call, Acknowledge):
            # Agents repeat an update, but only a new session frees offers and clears filters.
            self._driver.resubscribe()

    def _abandon(self, letter: _Letter, reason: str) -> None:
        if isinstance(letter.call, Launch):
            self._answer(LaunchFailed(letter.call.id, reason), letter.priority)

    async def _deliver(self, call: Call, _: Priority) -> None:
        if self.connected:  # If not, the engine asks again after subscribing.
            await self._driver.send(call)
