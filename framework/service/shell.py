"""Feeds one engine its events, and carries out its actions."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from framework.broker.broker import Broker
from framework.broker.queue import Priority
from framework.clusters.driver import Call, Driver
from framework.extenders.client import ExtenderClient
from framework.service.backlog import BacklogFigures
from framework.service.errors import UnavailableError
from framework.service.extenders import ExtenderCalls
from framework.service.figures import Measurements
from framework.service.instances import with_instance_variables
from framework.service.journal import Journal
from framework.service.outbox import Outbox
from framework.service.preemptions import PreemptionLog
from framework.service.timers import Timers, now
from framework.settings import BrokerSettings
from placement.actions import (
    Action,
    CallExtender,
    Kill,
    Launch,
    Log,
    Refuse,
    ReportCycle,
    Save,
    SetTimer,
    Timer,
)
from placement.engine import Engine
from placement.events import Disconnected, Event, Subscribed, TimerFired
from placement.model.lifecycle import JobState
from placement.settings import Settings

_log = logging.getLogger(__name__)

_CYCLE = TimerFired(Timer.CYCLE)
_DRAIN_SECONDS = 5
_TURN_SECONDS = 0.02


class Shell:
    """An engine that raises is never used again, since its state may be half changed."""

    def __init__(
        self,
        engine: Engine,
        settings: Settings,
        broker_settings: BrokerSettings,
        journal: Journal,
        driver: Driver,
        extender_client: ExtenderClient,
        measurements: Measurements,
    ) -> None:
        self.engine = engine
        self.broker = Broker()
        self._journal = journal
        self._measurements = measurements
        self._timers = Timers(journal, self.broker, broker_settings, self.handle)
        self._outbox = Outbox(driver, journal, self.broker, broker_settings, self.handle)
        self._extenders = ExtenderCalls(
            settings.extenders, extender_client, self.broker, broker_settings, self.handle
        )
        self._preemptions = PreemptionLog(engine.view)
        self._endings: dict[str, JobState] | None = None
        self._cycle_is_held = False
        self._held_cycle: Priority | None = None
        self._retired = asyncio.Event()

    @property
    def backlog(self) -> BacklogFigures:
        return self._outbox.backlog

    @property
    def retired(self) -> bool:
        return self._retired.is_set()

    @property
    def connected(self) -> bool:
        return self._outbox.connected and not self.retired

    def retire(self) -> None:
        """Take no more events."""
        self._retired.set()

    async def run(self) -> None:
        """Work until retired. Launches that are stored by then still go out."""
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(self._outbox.run())
            try:
                await self._retired.wait()
                with suppress(TimeoutError, UnavailableError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        await self._journal.flush()
                        await self._outbox.drain()
            finally:
                self.retire()
                self._timers.close()
                self.broker.close()
                sending.cancel()

    def handle(self, event: Event, priority: Priority) -> None:
        if self.retired:
            return
        if self._cycle_is_held and event == _CYCLE:
            self._held_cycle = priority
            return
        if isinstance(event, Subscribed | Disconnected):
            self._outbox.begin_session(connected=isinstance(event, Subscribed))
        began_at = now()
        try:
            actions = self.engine.handle(event, began_at)
        except Exception:
            _log.exception("the engine failed on %s; rebuilding it", type(event).__name__)
            self._measurements.engine_faults += 1
            self.retire()
            return
        if event == _CYCLE:
            self._measurements.instruments.cycle_seconds.observe(now() - began_at)
        self.carry_out(actions, priority)

    async def handle_request(self, events: Iterable[Event]) -> None:
        """However many there are, the server goes on meanwhile. Only cycles wait for the last."""
        self._cycle_is_held = True
        try:
            turn_ends_at = now() + _TURN_SECONDS
            for event in events:
                self.handle(event, Priority.USER)
                if now() > turn_ends_at:
                    await asyncio.sleep(0)
                    turn_ends_at = now() + _TURN_SECONDS
        finally:
            self._cycle_is_held = False
            held, self._held_cycle = self._held_cycle, None
            if held is not None:
                self._timers.set(SetTimer(Timer.CYCLE, now()), held)

    def carry_out(self, actions: list[Action], priority: Priority) -> None:
        calls: list[Call] = []
        for action in actions:
            match action:
                case Save(record):
                    self._journal.save(record)
                    self._preemptions.note_save(record)
                    if self._endings is not None and record.settled:
                        self._endings[record.job.id] = record.state
                case SetTimer():
                    self._timers.set(action, priority)
                case CallExtender():
                    self._extenders.put(action, priority)
                case ReportCycle():
                    self._measurements.cycles.append(action)
                case Log(level, message, job_id):
                    getattr(_log, level)("%s", message, extra={"job": job_id})
                case Launch():
                    calls.append(with_instance_variables(action, self.engine.view))
                case Kill():
                    self._preemptions.note_kill(action)
                    calls.append(action)
                case Refuse():
                    raise AssertionError("the service admits jobs before it stores them")
                case _:
                    calls.append(action)
        if calls:
            self._outbox.post(calls, priority)

    @contextmanager
    def noting_endings(self) -> Iterator[dict[str, JobState]]:
        """Collect the jobs that settle meanwhile, which the engine forgets at once."""
        self._endings = {}
        try:
            yield self._endings
        finally:
            self._endings = None
