"""When waiting jobs would start, if nobody were preempted and each kept the room it is given."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Hashable

import numpy as np

from placement.cluster.agent import Agent
from placement.model.devices import fit
from placement.model.resources import Resources
from placement.planning.guards import soonest_start
from placement.planning.plan import Plan
from placement.queue.entry import Entry
from placement.rules.gangs import hard_layout, most_per_host


class _Timeline:
    """What is free on one host from each time on."""

    def __init__(self, plan: Plan, agent: Agent) -> None:
        self.times, self.free = [plan.now], [plan.free_on(agent)]
        self.agent = agent
        for end, held in plan.ends(agent):
            if end == math.inf:
                break
            if end > self.times[-1]:
                self.times.append(end)
                self.free.append(self.free[-1])
            self.free[-1] = self.free[-1].plus(held)
        if agent.exclusive_tasks:
            self.add(plan.now, max(end for end, _ in plan.ends(agent)), agent.spare, -1)

    def earliest(self, need: Resources, lasts: float) -> float:
        start = math.inf
        for time, free in zip(self.times, self.free, strict=True):
            if time >= start + lasts and time > start:
                break
            if not fit(free, need):
                start = math.inf
            elif start == math.inf:
                start = time
        return start

    def add(self, start: float, end: float, amount: Resources, sign: int) -> None:
        first = self._split(start)
        for step in range(first, self._split(end)):
            free = self.free[step]
            self.free[step] = free.plus(amount) if sign > 0 else free.minus(amount)

    def at(self, time: float) -> Resources:
        return self.free[bisect_right(self.times, time) - 1]

    def _split(self, time: float) -> int:
        if time == math.inf:
            return len(self.times)
        step = bisect_right(self.times, time)
        if self.times[step - 1] == time:
            return step - 1
        self.times.insert(step, time)
        self.free.insert(step, self.free[step - 1])
        return step


class Forecast:
    def __init__(self, plan: Plan, steps: int) -> None:
        self.steps_left = steps
        """A forecast holds up the engine, so its work is bounded."""
        self._plan = plan
        self._timelines: dict[int, _Timeline] = {}
        self._hosts: dict[Hashable, list[tuple[float, int]]] = {}
        """By kind of job, a heap of rows, each with a time before which it has no room."""

    def book(self, entry: Entry) -> float:
        """Give the job the soonest room that is left, and return when that is, or infinity."""
        lasts, members = self._plan.runtime(entry), entry.job.gang
        # A gang's members wait for each other, so each needs its room from then on.
        needed_for = lasts if members == 1 else math.inf
        heap = self._heap(entry, needed_for)
        booked: list[tuple[_Timeline, float, Resources]] = []
        while len(booked) < members and (found := self._soonest(entry, heap, needed_for)):
            timeline, at, held = found
            timeline.add(at, at + needed_for, held, -1)
            booked.append(found)
            if members > 1 and most_per_host(entry.job) == 1:
                heapq.heappop(heap)
        start = max(at for _, at, _ in booked) if len(booked) == members else math.inf
        if members > 1 and hard_layout(entry.job).same:
            start = max(start, soonest_start(self._plan, entry))
            self.steps_left -= 4 * len(self._plan.fleet.agents)
        if members > 1:
            del self._hosts[entry.shape(), needed_for]
            for timeline, at, held in booked:
                timeline.add(at if start == math.inf else start + lasts, math.inf, held, 1)
        return start

    def _soonest(
        self, entry: Entry, heap: list[tuple[float, int]], lasts: float
    ) -> tuple[_Timeline, float, Resources] | None:
        while heap and heap[0][0] < math.inf and self.steps_left > 0:
            bound, row = heap[0]
            timeline = self._timelines.get(row)
            if timeline is None:
                timeline = self._timelines[row] = _Timeline(
                    self._plan, self._plan.fleet.agents[row]
                )
            need = timeline.agent.size if entry.job.exclusive else entry.need
            at = timeline.earliest(need, lasts)
            self.steps_left -= 2 + len(timeline.times)
            if at + (entry.job.max_runtime or 0) > timeline.agent.unavailable_at:
                at = math.inf
            if at <= bound:
                return timeline, at, fit(timeline.at(at), need) or need
            heapq.heapreplace(heap, (at, row))
        return None

    def _heap(self, entry: Entry, lasts: float) -> list[tuple[float, int]]:
        key, plan, fleet = (entry.shape(), lasts), self._plan, self._plan.fleet
        if key not in self._hosts:
            rows = np.flatnonzero(plan.vetting.hosts_of(entry))
            bounds = np.where(fleet.spare().covering(entry.need), plan.now, fleet.next_ends())[rows]
            order = np.argsort(bounds, kind="stable")
            self._hosts[key] = [*zip(bounds[order].tolist(), rows[order].tolist(), strict=True)]
            self.steps_left -= 30 + len(rows) // 4
        return self._hosts[key]
