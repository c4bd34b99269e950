"""A job's questions to its extenders, put one after another. Each sees what the last one left."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Literal

import numpy as np

from placement.actions import CallExtender, Log
from placement.events import ExtenderAnswered
from placement.model.records import Stop
from placement.packing.amounts import Mask
from placement.settings import Extender
from placement.state.agent import Agent
from placement.state.alarms import Alarm
from placement.state.entry import Entry

if TYPE_CHECKING:
    from placement.state.state import State

_MAX_CALLS_IN_FLIGHT = 32
"""For each extender. A call holds a list of every host, so the rest wait here without one."""
_PATIENCE = 1.0
"""Seconds that a job keeps its place in the queue while its extenders are asked again."""

Step = tuple[Extender, Literal["filter", "prioritize", "preempt"]]


@dataclass(slots=True, eq=False)
class Inquiry:
    entry: Entry
    steps: deque[Step]
    agents: list[Agent] | None = None
    """Those still in the running. None until the first call goes out."""
    version: int = -1
    changes: int = -1
    scores: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    victims: list[Entry] = field(default_factory=list)
    stop: Stop | None = None
    """Set if the question is whether `victims` may be preempted."""
    error: str | None = None

    @property
    def awaited(self) -> str:
        return f"extender {_name(self.steps[0][0])}" if self.steps else "an extender"


class Inquiries:
    def __init__(self, state: State, candidates: Callable[[State, Entry], list[Agent]]) -> None:
        self._state = state
        self._candidates = candidates
        self._ids = count(1)
        self._calls: dict[int, Inquiry] = {}
        self._in_flight: Counter[Extender] = Counter()
        self._backlog: dict[Extender, deque[Inquiry]] = {}

    def ask_about_hosts(self, entry: Entry) -> None:
        if entry.inquiry is None:
            steps: deque[Step] = deque((e, "filter") for e in entry.extenders if e.filter_verb)
            steps.extend((e, "prioritize") for e in entry.extenders if e.prioritize_verb)
            entry.inquiry = Inquiry(entry, steps)
            self._advance(entry.inquiry)

    def judged(self, entry: Entry, hosts: Mask, leeway: float = 0) -> Mask:
        """Those of `hosts` on which there is a fresh answer. If that is not all, ask again."""
        state, verdict = self._state, entry.verdict
        fresh = verdict is not None and state.now < verdict.stale_at + leeway
        covered = hosts & ~verdict.unasked(entry) if verdict and fresh else np.zeros_like(hosts)
        if entry.inquiry is None and (hosts != covered).any():
            self.ask_about_hosts(entry)
            state.alarms.set(Alarm.INQUIRY_SLOW, entry.inquiry, state.now + _PATIENCE)
        return covered

    def ask_about_victims(
        self, entry: Entry, agent: Agent, victims: list[Entry], stop: Stop
    ) -> None:
        steps: deque[Step] = deque((e, "preempt") for e in entry.extenders if e.preempt_verb)
        entry.inquiry = Inquiry(entry, steps, [agent], victims=victims, stop=stop)
        self._advance(entry.inquiry)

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
            self._state.tally.extender_errors += 1
            self._state.emit(Log("warning", message, inquiry.entry.id))
            if verb != "prioritize" and not extender.ignorable:
                inquiry.error = message
        self._advance(inquiry)
        backlog = self._backlog.get(extender)
        while backlog and self._in_flight[extender] < _MAX_CALLS_IN_FLIGHT:
            self._advance(backlog.popleft())

    def _advance(self, inquiry: Inquiry) -> None:
        state, entry = self._state, inquiry.entry
        if entry.inquiry is not inquiry:
            return
        if inquiry.steps and not inquiry.error:
            extender, verb = inquiry.steps[0]
            if self._in_flight[extender] >= _MAX_CALLS_IN_FLIGHT:
                self._backlog.setdefault(extender, deque()).append(inquiry)
                return
            if inquiry.agents is None:
                inquiry.agents = self._candidates(state, entry)
                inquiry.version = entry.pool.fleet.version
                inquiry.changes = entry.pool.parking.changes
            if len(inquiry.agents) > (1 if verb == "prioritize" else 0):
                self._call(inquiry, inquiry.agents)
                return
        state.alarms.set(Alarm.INQUIRY_DONE, inquiry, state.now)

    def _call(self, inquiry: Inquiry, agents: list[Agent]) -> None:
        call_id, (extender, verb) = next(self._ids), inquiry.steps[0]
        self._calls[call_id] = inquiry
        self._in_flight[extender] += 1
        hosts = tuple(agent.host for agent in agents)
        victims, running = {}, {}
        if verb == "preempt":
            victims[hosts[0].name] = tuple(victim.record.job for victim in inquiry.victims)
            running[hosts[0].name] = tuple(task.id for task in agents[0].tasks)
        job = inquiry.entry.record.job
        self._state.emit(CallExtender(call_id, extender, verb, job, hosts, victims, running))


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
        named = set(answer.victims.get(agents[0].hostname, ()))
        inquiry.victims = [task for task in agents[0].tasks if task.id in named]
        inquiry.agents = agents if inquiry.victims else []


def _name(extender: Extender) -> str:
    """Its address without any password."""
    return extender.url_prefix.partition("://")[2].rpartition("@")[2].rstrip("/")
