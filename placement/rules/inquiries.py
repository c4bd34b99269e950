"""A job's questions to its extenders, put one after another. Each sees what the last one left."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

import numpy as np

from placement.actions import CallExtender, Log
from placement.alarms import Alarm
from placement.cluster.agent import Agent, LiveTask
from placement.cluster.fleet import Fleet
from placement.effects import Effects
from placement.events import ExtenderAnswered
from placement.model.phrases import MAX_REASONS
from placement.model.records import Stop
from placement.rules.eligibility import lasting
from placement.rules.request import Moment, Request, Verdict
from placement.settings import Extender

_MAX_CALLS_IN_FLIGHT = 32
"""For each extender. A call holds a list of every host, so the rest wait here without one."""
_PATIENCE = 1.0
"""Seconds that a job keeps its place in the queue while its extenders are asked again."""

Step = tuple[Extender, Literal["filter", "prioritize", "preempt"]]


@dataclass(slots=True, eq=False)
class Inquiry:
    request: Request
    fleet: Fleet
    steps: deque[Step]
    agents: list[Agent] | None = None
    """Those still in the running. None until the first call goes out."""
    version: int = -1
    announced: int = -1
    scores: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    victims: list[LiveTask] = field(default_factory=list)
    stop: Stop | None = None
    """Set if the question is whether `victims` may be preempted."""
    error: str | None = None

    @property
    def awaited(self) -> str:
        return f"extender {_name(self.steps[0][0])}" if self.steps else "an extender"

    def conclude(self, now: float) -> Verdict:
        """Keep with the job what was said of the hosts."""
        fleet, request = self.fleet, self.request
        agents = [agent for agent in self.agents or () if agent.pool == fleet.pool]
        bonus = None
        if self.scores:
            bonus = np.zeros(len(fleet.agents))
            bonus[[agent.row for agent in agents]] = [self.scores[a.hostname] for a in agents]
        # It must outlast the wait for the next cycle, or the job would be asked about for ever.
        stale_at = now + fleet.settings.cycle.interval
        stale_at += min(extender.refresh_after for extender in request.extenders)
        refusals = dict(self.refusals.most_common(MAX_REASONS))
        request.verdict = Verdict(fleet.mask(agents), bonus, refusals, self.version, stale_at)
        return request.verdict


class Inquiries:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._ids = count(1)
        self._calls: dict[int, Inquiry] = {}
        self._in_flight: Counter[Extender] = Counter()
        self._backlog: dict[Extender, deque[Inquiry]] = {}

    def ask_about_hosts(self, request: Request, fleet: Fleet) -> None:
        if request.inquiry is None:
            steps: deque[Step] = deque((e, "filter") for e in request.extenders if e.filter_verb)
            steps.extend((e, "prioritize") for e in request.extenders if e.prioritize_verb)
            request.inquiry = Inquiry(request, fleet, steps)
            self._advance(request.inquiry)

    def ask_again(self, request: Request, fleet: Fleet) -> None:
        """For a job that keeps its place in the queue meanwhile."""
        if request.inquiry is None:
            self.ask_about_hosts(request, fleet)
            self._effects.alarms.set(
                Alarm.INQUIRY_SLOW, request.inquiry, self._effects.now + _PATIENCE
            )

    def ask_about_victims(
        self,
        request: Request,
        fleet: Fleet,
        agents: list[Agent],
        victims: list[LiveTask],
        stop: Stop,
    ) -> None:
        steps: deque[Step] = deque((e, "preempt") for e in request.extenders if e.preempt_verb)
        request.inquiry = Inquiry(request, fleet, steps, agents, victims=victims, stop=stop)
        self._advance(request.inquiry)

    def answered(self, answer: ExtenderAnswered) -> None:
        inquiry = self._calls.pop(answer.call_id, None)
        if inquiry is None:
            return
        extender, verb = inquiry.steps.popleft()
        self._in_flight[extender] -= 1
        if answer.error is None:
            _apply(inquiry, extender, verb, answer)
        else:
            message = f"extender {_name(extender)} failed to {verb}: {answer.error}"
            self._effects.tally.extender_errors += 1
            self._effects.emit(Log("warning", message, inquiry.request.id))
            if verb != "prioritize" and not extender.ignorable:
                inquiry.error = message
        self._advance(inquiry)
        backlog = self._backlog.get(extender)
        while backlog and self._in_flight[extender] < _MAX_CALLS_IN_FLIGHT:
            self._advance(backlog.popleft())

    def _advance(self, inquiry: Inquiry) -> None:
        effects, request, fleet = self._effects, inquiry.request, inquiry.fleet
        if request.inquiry is not inquiry:
            return
        if inquiry.steps and not inquiry.error:
            extender, verb = inquiry.steps[0]
            if self._in_flight[extender] >= _MAX_CALLS_IN_FLIGHT:
                self._backlog.setdefault(extender, deque()).append(inquiry)
                return
            if inquiry.agents is None:
                rows = np.flatnonzero(lasting(request, Moment(fleet, effects.now))).tolist()
                inquiry.agents = [fleet.agents[row] for row in rows]
                inquiry.version, inquiry.announced = fleet.version, fleet.changes.announced
            if len(inquiry.agents) > (1 if verb == "prioritize" else 0):
                self._call(inquiry, inquiry.agents)
                return
        effects.alarms.set(Alarm.INQUIRY_DONE, inquiry, effects.now)

    def _call(self, inquiry: Inquiry, agents: list[Agent]) -> None:
        call_id, (extender, verb) = next(self._ids), inquiry.steps[0]
        self._calls[call_id] = inquiry
        self._in_flight[extender] += 1
        hosts = tuple(agent.host for agent in agents)
        victims, running = {}, {}
        for agent in agents if verb == "preempt" else ():
            there = {task.job.id: task.job for task in inquiry.victims if task.agent is agent}
            victims[agent.hostname] = tuple(there.values())
            running[agent.hostname] = tuple(dict.fromkeys(task.job.id for task in agent.tasks))
        job = inquiry.request.job
        self._effects.emit(CallExtender(call_id, extender, verb, job, hosts, victims, running))


def _apply(inquiry: Inquiry, extender: Extender, verb: str, answer: ExtenderAnswered) -> None:
    agents = inquiry.agents or []
    if verb == "filter":
        inquiry.agents = [agent for agent in agents if agent.hostname in answer.passed]
        inquiry.refusals.update(
            f"extender {_name(extender)}: {answer.refusals.get(agent.hostname) or 'refused'}"
            for agent in agents
            if agent.hostname not in answer.passed
        )
    elif verb == "prioritize":
        inquiry.scores.update({h: s / 10 * extender.weight for h, s in answer.scores.items()})
    else:
        tasks = (task for agent in agents for task in agent.tasks)
        inquiry.victims = [t for t in tasks if t.job.id in answer.victims.get(t.agent.hostname, ())]
        inquiry.agents = agents if inquiry.victims else []


def _name(extender: Extender) -> str:
    """Its address without any password."""
    return extender.url_prefix.partition("://")[2].rpartition("@")[2].rstrip("/")
