"""When waiting jobs would start, if nobody were preempted and each kept the room it is given."""

import heapq
import math
from collections.abc import Hashable, Iterator
from itertools import islice

import numpy as np

from placement.planning.backfill import Backfill
from placement.planning.guards import Guards
from placement.planning.plan import Plan
from placement.planning.planner import NEAR_THE_FRONT
from placement.planning.timeline import Start
from placement.queue.entry import Entry

_STEPS = 30_000
"""Hosts that one forecast may look at in all, since the engine waits meanwhile."""
_NEVER = Start(math.inf, 0, ())


def set_guards(plan: Plan) -> None:
    """As a cycle would that could place nothing."""
    guards, near = Guards(plan), dict.fromkeys(islice(plan.unplaced(), 1 + NEAR_THE_FRONT))
    for position, entry in enumerate(near):
        if not plan.is_claiming(entry):
            guards.add(entry, even_with_room=not position)
    if not guards.are_complete() and len(near) > NEAR_THE_FRONT:
        for entry in Backfill(plan, guards, ()).far_back(to_guard=True):
            if entry not in near and not plan.is_claiming(entry) and plan.runnable.includes(entry):
                guards.add(entry, even_with_room=False)
        guards.current()


def forecast(plan: Plan) -> Iterator[tuple[Entry, Start]]:
    """In rank order, each job gets the room that it guards, or the soonest that is left.

    It ends early if the queue is too long to be followed.
    """
    search, last = _StartSearch(plan), plan.now
    guarded = {guard.entry: guard.start for guard in plan.guards if guard.start.at < math.inf}
    for entry, start in guarded.items():
        plan.timeline.book(entry, start)
    for entry in plan.unplaced():
        if claim := plan.fleet.claims.get(entry.id):
            ends = (task.ends_by for agent in claim.agents for task in agent.tasks if task.dying)
            start = Start(max([plan.now, *ends]), 0, ())
        elif entry in guarded:
            start = guarded[entry]
        else:
            start = search.soonest(entry)
            if search.steps_left <= 0:
                return
            if not (entry.job.backfill and plan.pool.policy.lets_pass):
                start = start._replace(at=max(start.at, last))
            if start.at < math.inf:
                plan.timeline.book(entry, start)
        last = max(start.at, last)
        yield entry, start


class _StartSearch:
    """Bookings only put starts off, so each host's last answer is a bound for the next like job."""

    def __init__(self, plan: Plan) -> None:
        self.steps_left = _STEPS
        self._plan = plan
        self._heaps: dict[Hashable, list[tuple[float, int]]] = {}

    def soonest(self, entry: Entry) -> Start:
        plan, timeline = self._plan, self._plan.timeline
        if entry.job.gang > 1:
            rows = plan.runnable.rows_of(entry)
            self.steps_left -= len(rows) // 2
            return timeline.soonest(entry, rows) or _NEVER
        heap = self._heap(entry)
        while heap and heap[0][0] < math.inf and self.steps_left > 0:
            bound, row = heap[0]
            start = timeline.soonest(entry, [row]) or _NEVER
            self.steps_left -= 1 + timeline.steps_on(plan.fleet.agents[row]) // 8
            if start.at <= bound:
                return start
            heapq.heapreplace(heap, (start.at, row))
        return _NEVER

    def _heap(self, entry: Entry) -> list[tuple[float, int]]:
        plan, fleet = self._plan, self._plan.fleet
        key = entry.shape(), plan.timeline.lasts(entry), entry.job.max_runtime
        if key not in self._heaps:
            rows = np.flatnonzero(plan.runnable.hosts_of(entry))
            bounds = np.where(fleet.spare().covering(entry.need), plan.now, fleet.next_ends())[rows]
            order = np.argsort(bounds, kind="stable")
            self._heaps[key] = [*zip(bounds[order].tolist(), rows[order].tolist(), strict=True)]
            self.steps_left -= 8 + len(rows) // 16
        return self._heaps[key]
