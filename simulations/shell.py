"""The loop between the engine and the model master: events in, actions out, time forward."""

import math
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

from placement import actions, events
from placement.actions import Save, SetTimer, Timer
from placement.engine import Engine
from placement.errors import RefusedError
from placement.events import Event
from placement.model.jobs import Job
from placement.model.lifecycle import JobState
from placement.model.records import JobRecord
from simulations.cluster.clock import Clock
from simulations.cluster.master import Master
from simulations.lulls import Lulls
from simulations.settings import SimulationSettings
from simulations.traces.trace import TraceJob

AskExtender = Callable[[actions.CallExtender], events.ExtenderAnswered]

_TIMERS = tuple(Timer)
_POSITION = {timer: position for position, timer in enumerate(_TIMERS)}
_FIRED = tuple(map(events.TimerFired, _TIMERS))
_OFFERS = _POSITION[Timer.OFFERS]
_MAX_WARNINGS = 100
_PROGRESS_STEP = 64


class Shell:
    """Carries out what the engine asks for, and keeps what the results need."""

    def __init__(
        self,
        engine: Engine,
        clock: Clock,
        jobs: Mapping[str, TraceJob],
        simulation: SimulationSettings,
        offers_hold: float,
        seed: int,
        ask_extender: AskExtender | None,
        progress: Callable[[int], None] | None,
    ) -> None:
        self.master = Master(clock, simulation.latency, jobs, self.deliver)
        self.ended: dict[str, JobRecord] = {}
        self.refused: dict[str, str] = {}
        self.cycles: list[actions.ReportCycle] = []
        self.warnings: dict[str, None] = {}
        self.more_to_come = 0
        """How many sources of jobs or of supply have not run dry."""
        self.on_turnover: Callable[[], None] | None = None
        """Hears whenever a job comes or goes."""
        self._engine = engine
        self._clock = clock
        self._job_count = len(jobs)
        self._launch_failure = simulation.faults.launch_failure
        self._random = Random(seed).random
        self._ask_extender = ask_extender
        self._progress = progress
        self._idle_since = math.inf
        self._timers = [math.inf] * len(_TIMERS)
        self._lulls = Lulls(self.master.allocator, offers_hold)
        allocator = self.master.allocator
        self._carry_out: dict[type, Callable[[Any], object]] = {
            actions.ReportCycle: self.cycles.append,
            actions.Launch: self._launch,
            actions.Decline: self._decline,
            actions.Suppress: lambda _: allocator.suppress(),
            actions.Revive: lambda _: allocator.revive(),
            actions.Kill: self.master.kill,
            actions.Reconcile: self.master.reconcile,
            actions.CallExtender: self._call_extender,
            actions.Log: self._log,
        }

    def run(self, patience: float, skip_lulls: bool) -> None:
        """Go on until every job has ended, or nothing has run for `patience` with none to come.

        Within an instant, ends and submissions go first, then offers, then timers in their order.
        """
        clock, timers, lulls, deliver = self._clock, self._timers, self._lulls, self.deliver
        allocator, tasks = self.master.allocator, self.master.tasks
        while True:
            call_at, offers_at, timer_at = clock.next_at, allocator.next_at, min(timers)
            if not (tasks or call_at == clock.now) and self._is_over(patience):
                return
            if call_at <= offers_at and call_at <= timer_at:
                lulls.disturbed_at = call_at
                clock.step()
            elif offers_at <= timer_at:
                if offers := allocator.allocate():
                    deliver(events.OffersReceived(offers))
            else:
                position = timers.index(timer_at)
                timers[position] = math.inf
                if timer_at > clock.now:
                    clock.now = timer_at
                if position != _OFFERS:
                    lulls.disturbed_at = clock.now
                deliver(_FIRED[position])
            if lulls.declined and skip_lulls:
                lulls.skip(clock.now, horizon=min(clock.next_at, *timers[:_OFFERS]))

    def deliver(self, event: Event) -> None:
        for action in self._engine.handle(event, self._clock.now):
            # Two thirds of all actions are of the first two kinds.
            if type(action) is Save:
                if action.record.ended_at is not None:
                    self._note_end(action.record)
            elif type(action) is SetTimer:
                self._timers[_POSITION[action.timer]] = action.at
            else:
                self._carry_out[type(action)](action)

    def submit(self, jobs: Sequence[Job]) -> None:
        """Submit the jobs together. One that is refused takes only its dependants with it."""
        ended = {}
        for job in jobs:
            for name in job.after + job.after_any:
                if state := self._end(name):
                    ended[name] = state
        try:
            records = self._engine.admit(jobs, self._clock.now, ended, any_id=True)
        except RefusedError as error:
            self.refused[error.job_id] = f"{error.field}: {error.reason}"
            for job in _prerequisites_first([job for job in jobs if job.id != error.job_id]):
                self.submit((job,))
        else:
            self.deliver(events.JobsStored(records, ended))
            if self.on_turnover:
                self.on_turnover()

    def _end(self, job_id: str) -> JobState | None:
        if job_id in self.ended:
            return self.ended[job_id].state
        return JobState.FAILED if job_id in self.refused else None

    def _is_over(self, patience: float) -> bool:
        if len(self.ended) + len(self.refused) == self._job_count:
            return True
        if self.more_to_come:
            return False
        self._idle_since = min(self._idle_since, self._clock.now)
        next_at = min(self._clock.next_at, self.master.allocator.next_at, *self._timers)
        return next_at > self._idle_since + patience

    def _note_end(self, record: JobRecord) -> None:
        self.ended[record.job.id] = record
        if self.on_turnover:
            self.on_turnover()
        if self._progress and not len(self.ended) % _PROGRESS_STEP:
            self._progress(len(self.ended))

    def _launch(self, launch: actions.Launch) -> None:
        self._idle_since = math.inf
        if self._launch_failure and self._random() < self._launch_failure:
            failure = events.LaunchFailed(launch.id, "the master refused the ACCEPT")
            self._clock.at(self._clock.now, self.deliver, failure)
        else:
            self.master.accept(launch)

    def _decline(self, decline: actions.Decline) -> None:
        self._lulls.before_decline(decline.offer_ids)
        self.master.decline(decline.offer_ids, decline.refuse_seconds)

    def _call_extender(self, call: actions.CallExtender) -> None:
        assert self._ask_extender, "checked before the run"
        self._clock.at(self._clock.now, self.deliver, self._ask_extender(call))

    def _log(self, log: actions.Log) -> None:
        if log.level != "info" and len(self.warnings) < _MAX_WARNINGS:
            self.warnings[log.message] = None


def _prerequisites_first(jobs: Sequence[Job]) -> list[Job]:
    """In their own order, but for those that something earlier waits for."""
    unseen = {job.id: job for job in jobs}
    ordered = []
    for first in jobs:
        path = [unseen.pop(first.id)] if first.id in unseen else []
        while path:
            if needed := next(
                (name for name in path[-1].after + path[-1].after_any if name in unseen), None
            ):
                path.append(unseen.pop(needed))
            else:
                ordered.append(path.pop())
    return ordered
