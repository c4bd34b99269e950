"""The connection between scheduler and master, which drops, repeats and delays what it carries.

It keeps the promises that a driver makes to the engine, and no more. Within a session both ways
are in order, but for strays: copies of updates, and calls that timed out and arrive after all.
"""

from collections.abc import Callable
from random import Random
from typing import Any

from placement import actions, events
from placement.actions import Action
from placement.events import Event
from simulations.cluster.clock import Clock
from simulations.faults.admission import Admission
from simulations.faults.master import FallibleMaster
from simulations.faults.plan import STORM_SECONDS, Plan, extender_allows

_CALL_TIMEOUT = 5
_RETRIED = (actions.Kill, actions.Acknowledge, actions.Reconcile)
"""Calls that may vanish without a sign, since something repeats them."""


class Network:
    def __init__(self, clock: Clock, random: Random, plan: Plan) -> None:
        self.master = master = FallibleMaster(
            clock, plan.latency, plan.jobs | plan.stream, self._tell
        )
        self.admission = Admission(clock, random, self._tell)
        self.receive: Callable[[Event], None] | None = None
        """The scheduler's end, while it is up."""
        self._clock = clock
        self._random = random
        self._mix = plan.mix
        self._session: object | None = None
        self._master_up_at = 0.0
        self._last_call_at = self._last_event_at = 0.0
        self._calls: dict[type, Callable[[Any], object]] = {
            actions.Launch: lambda call: master.accept(self.admission.admit(call)),
            actions.Fence: self._fence,
            actions.Decline: lambda call: master.decline(call.offer_ids, call.refuse_seconds),
            actions.Suppress: lambda _: master.allocator.suppress(),
            actions.Revive: lambda _: master.allocator.revive(),
            actions.Kill: master.kill,
            actions.Acknowledge: master.acknowledge,
            actions.Reconcile: master.reconcile,
        }
        master.end_session()

    def subscribe(self, _: object = None) -> None:
        if not self.receive or self._session:
            return
        if self._clock.now < self._master_up_at:
            self._clock.at(self._master_up_at, self.subscribe, None)
            return
        self._session = object()
        self.receive(events.Subscribed("framework"))
        if self._session:
            self.master.report_agents()
            self.master.allocator.revive()

    def disconnect(self, master_down_for: float = 0) -> None:
        self._master_up_at = max(self._master_up_at, self._clock.now + master_down_for)
        if self._session:
            self._session = None
            self.master.end_session()
            self.admission.end_session()
            self._clock.at(self._clock.now + self._random.uniform(0.1, 5), self.subscribe, None)
            if self.receive:
                self.receive(events.Disconnected("the connection broke"))

    def send(self, call: Action) -> None:
        mix, now = self._mix, self._clock.now
        if isinstance(call, actions.CallExtender):
            assert self.receive
            self._clock.at(now + self._lag(), self.receive, self._extender_answer(call))
            return
        if isinstance(call, actions.Launch):
            if not self._session or self._strikes(mix.refused_accept):
                self._fail(call, now, outcome_unknown=False)
                return
            if self._strikes(mix.unanswered_accept):
                self._fail(call, now + _CALL_TIMEOUT, outcome_unknown=True)
                self._stray(self._arrive, call)
                return
        if isinstance(call, _RETRIED) and self._strikes(mix.repeat):
            self._stray(self._arrive, call)
        if not self._strikes(mix.drop):
            self._last_call_at = max(self._last_call_at, now + self._lag())
            self._clock.at(self._last_call_at, self._arrive, (self._session, call))
        elif not isinstance(call, (*_RETRIED, actions.Launch)):
            self._clock.at(now + _CALL_TIMEOUT, self._give_up_on, self._session)

    def _extender_answer(self, call: actions.CallExtender) -> events.ExtenderAnswered:
        if self._strikes(self._mix.drop):
            return events.ExtenderAnswered(call.id, "it timed out")
        passed = frozenset(host.name for host in call.hosts if extender_allows(call.job, host.name))
        victims = {host: tuple(job.id for job in jobs) for host, jobs in call.victims.items()}
        vetoes = self._strikes(self._mix.repeat)
        return events.ExtenderAnswered(call.id, passed=passed, victims={} if vetoes else victims)

    def _tell(self, event: Event) -> None:
        if isinstance(event, events.TaskUpdated):
            if event.uuid and self._strikes(self._mix.repeat):
                self._stray(self._hear, event)
            if self._strikes(self._mix.drop):
                return
        self._last_event_at = max(self._last_event_at, self._clock.now + self._lag())
        self._clock.at(self._last_event_at, self._hear, (self._session, event))

    def _arrive(self, sent: tuple[object, Action]) -> None:
        session, call = sent
        if session and session is self._session:
            self._calls[type(call)](call)

    def _hear(self, sent: tuple[object, Event]) -> None:
        session, event = sent
        if session and session is self._session and self.receive:
            self.receive(event)

    def _fence(self, fence: actions.Fence) -> None:
        self.master.decline(fence.offer_ids, 0)
        confirmed = events.FenceConfirmed(fence.launch_id)
        self._clock.at(self._clock.now + self._lag(), self._hear, (self._session, confirmed))

    def _fail(self, launch: actions.Launch, time: float, outcome_unknown: bool) -> None:
        """The scheduler that made the call hears of it, even if its session has ended."""
        assert self.receive
        failure = events.LaunchFailed(launch.id, "the ACCEPT failed", outcome_unknown)
        self._clock.at(time, self.receive, failure)

    def _give_up_on(self, session: object) -> None:
        if session is self._session:
            self.disconnect()

    def _stray(self, arrive: Callable[[Any], None], message: object) -> None:
        delay = self._random.choice((0, 2, 8, 30, 90)) * self._random.random()
        self._clock.at(self._clock.now + delay, arrive, (self._session, message))

    def _strikes(self, chance: float) -> bool:
        return self._clock.now < STORM_SECONDS and self._random.random() < chance

    def _lag(self) -> float:
        return self._random.uniform(0, 4) if self._strikes(self._mix.delay) else 0
