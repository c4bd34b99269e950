"""The real engine with a store beneath it. A crash loses all but the store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from random import Random

from placement import actions, events
from placement.actions import Action, Timer
from placement.engine import Engine
from placement.errors import RefusedError
from placement.events import Event
from placement.model.jobs import Job
from placement.model.lifecycle import JobState
from placement.model.records import JobRecord
from placement.settings import Settings
from simulations.cluster.clock import Clock
from simulations.faults.network import Network

_STANDING_ORDERS = (events.HostCordoned, events.PoolPaused, events.QuotaSet, events.ShareSet)


@dataclass
class Store:
    records: dict[str, JobRecord] = field(default_factory=dict)
    orders: dict[type, Event] = field(default_factory=dict)
    """The latest cordon, pause, quota and share: a plan has at most one subject for each."""

    def ends(self, job_ids: Iterable[str]) -> dict[str, JobState]:
        known = (self.records[job_id] for job_id in job_ids if job_id in self.records)
        return {record.job.id: record.state for record in known if record.settled}


class Scheduler:
    def __init__(
        self,
        clock: Clock,
        random: Random,
        network: Network,
        settings: Settings,
        store: Store,
        witness: Callable[[Event, list[Action]], None],
    ) -> None:
        self.engine: Engine | None = None
        self.flush_rescues = 0
        """Of the engines that have crashed."""
        self._clock = clock
        self._random = random
        self._network = network
        self._settings = settings
        self._store = store
        self._witness = witness
        self._timers: dict[Timer, actions.SetTimer] = {}
        self._doomed = False

    def start(self, _: object = None) -> None:
        engine = self.engine = Engine(self._settings)
        self._network.receive = partial(self._receive, engine)
        self._timers = {}
        self._doomed = False
        for order in list(self._store.orders.values()):
            self.handle(order)
        records = tuple(record for record in self._store.records.values() if not record.settled)
        awaited = (job_id for record in records for job_id in record.job.after)
        self.handle(events.JobsStored(records, self._store.ends(awaited)))
        self._network.subscribe()

    def doom(self, _: object = None) -> None:
        """Crash in the middle of the next batch that stores something."""
        self._doomed = True

    def submit(self, job: Job) -> None:
        assert self.engine
        ended = self._store.ends(job.after)
        try:
            [record] = self.engine.admit((job,), self._clock.now, ended)
        except RefusedError:
            return
        self._store.records[job.id] = record
        self.handle(events.JobsStored((record,), ended))

    def handle(self, event: Event) -> bool:
        """Returns whether what the event changed was stored."""
        assert self.engine
        batch = self.engine.handle(event, self._clock.now)
        saves = [action.record for action in batch if isinstance(action, actions.Save)]
        crashes = self._doomed and bool(saves)
        if crashes and self._random.random() < 0.3:
            self._crash()
            return False
        self._store.records.update((record.job.id, record) for record in saves)
        if isinstance(event, _STANDING_ORDERS):
            self._store.orders[type(event)] = event
        self._witness(event, batch)
        self.engine.validate()
        for action in batch[: self._random.randint(0, len(batch))] if crashes else batch:
            if isinstance(action, actions.SetTimer):
                self._timers[action.timer] = action
                self._clock.at(max(action.at, self._clock.now), self._fire, action)
            elif not isinstance(action, actions.Save | actions.Log | actions.ReportCycle):
                self._network.send(action)
        if crashes:
            self._crash()
        return True

    def _receive(self, engine: Engine, event: Event) -> None:
        if engine is self.engine:
            self.handle(event)

    def _fire(self, timer: actions.SetTimer) -> None:
        if self.engine and self._timers.get(timer.timer) is timer:
            self.handle(events.TimerFired(timer.timer))

    def _crash(self) -> None:
        assert self.engine
        self.flush_rescues += self.engine.view.counters().flush_rescues
        self.engine = self._network.receive = None
        # Calls already on their way still arrive, until the master notices.
        self._clock.at(self._clock.now + 0.5, self._network.disconnect, 0)
        self._clock.at(self._clock.now + self._random.uniform(1, 20), self.start, None)
