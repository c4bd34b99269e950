"""Who may start while an earlier job cannot: guards are set, and the rest goes around them."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Container, Iterator
from itertools import islice
from operator import attrgetter

import numpy as np

from placement.model.resources import NOTHING, Resources
from placement.packing.amounts import Mask
from placement.planning.guards import closed_to, guard_for, use_slack
from placement.planning.plan import Plan
from placement.planning.pool import Guard
from placement.queue.accounts import Account
from placement.queue.backlog import Shape
from placement.queue.entry import Entry

_NUMBER = attrgetter("number")
_NEAR_THE_FRONT = 32
"""So many jobs behind the head may guard in their exact order. The rest are taken by shape."""


class Backfill:
    """One pass behind `head`, the first job that the plan has not placed."""

    def __init__(self, plan: Plan, head: Entry, window: int) -> None:
        """`window` is how many of the jobs behind the head are within the window."""
        self._plan = plan
        self.head = head
        self._window = window
        self._backlog = plan.pool.queue.backlog
        self._shapes = self._backlog.shapes()
        self._tried: set[Entry] = {head}
        self._guards_ahead: dict[Entry, int] = {}
        self._refused_from: dict[Shape, float] = {}
        """The earliest end with which a job of the shape found only guarded room."""
        self._misses = 0
        self.open = dict.fromkeys(fitting(plan, self._shapes))
        """The shapes that may still fit."""

    def set_guards(self) -> None:
        plan, head = self._plan, self.head
        depth = min(plan.pool.policy.guards, plan.pool.settings.window.guard_depth)
        if depth and not plan.guards and not plan.is_claiming(head):
            plan.guards += filter(None, [guard_for(plan, head)])
        if len(plan.fleet.agents) < 2 or depth < 2:
            return
        hostless: set[Shape | None] = set()
        for entry in self._blocked(hostless):
            if guard := guard_for(plan, entry):
                plan.guards.append(guard)
            else:
                hostless.add(self._backlog.shape_of.get(entry))
            if len(plan.guards) >= depth or len(hostless) >= depth:
                return

    def run(self) -> None:
        plan, policy = self._plan, self._plan.pool.policy
        if policy.least_work_first:
            unknown = any(guard.begins == math.inf for guard in plan.guards)
            within = set(islice(self._behind(), self._window if unknown else 0))
            self._try_by_shape(within)
            return
        shape_of, open_shapes = self._backlog.shape_of, self.open
        for entry in islice(self._behind(), self._window):
            shape = shape_of.get(entry)
            if shape is None or shape in open_shapes:
                self._try(entry, in_window=True)
                if not open_shapes:
                    return
        if policy.sees_all and self._window < plan.pool.queue.queued - 1:
            self._try_by_shape(())

    def guards_for(self, entry: Entry) -> list[Guard]:
        """Those of the jobs ahead of it."""
        guards = self._plan.guards
        return guards[: self._guards_ahead[entry]] if entry in self._guards_ahead else guards

    def _behind(self) -> Iterator[Entry]:
        unplaced = self._plan.walk.unplaced()
        for entry in unplaced:
            if entry is self.head:
                break
        return unplaced

    def _blocked(self, hostless: set[Shape | None]) -> Iterator[Entry]:
        """The jobs behind the head that cannot fit now, less those of the shapes in `hostless`."""
        plan, shape_of, near = self._plan, self._backlog.shape_of, 0
        for entry in islice(self._behind(), _NEAR_THE_FRONT):
            near += 1
            self._guards_ahead[entry] = len(plan.guards)
            shape = shape_of.get(entry)
            if shape not in self.open and shape not in hostless and not plan.is_claiming(entry):
                yield entry
        if near == _NEAR_THE_FRONT:
            seen = {shape_of.get(entry) for entry in (self.head, *self._guards_ahead)}
            others = (s for s in self._shapes if s not in self.open and s not in seen)
            firsts = [
                min((jobs[0] for jobs in shape.alike.values()), key=_NUMBER) for shape in others
            ]
            for entry in heapq.nsmallest(_NEAR_THE_FRONT, firsts, key=_NUMBER):
                if plan.walk.takes(entry) and not plan.is_claiming(entry):
                    yield entry

    def _try_by_shape(self, within: Container[Entry]) -> None:
        """Of jobs that are alike, the next is tried only once the last was placed."""
        plan, queue = self._plan, self._plan.pool.queue
        taken: dict[Account, Resources] = {}
        heap: list[tuple[float, int, str, Entry, Shape, Iterator[Entry]]] = []
        rank = None if plan.pool.policy.least_work_first else queue.ranking.rough_rank()

        def push(shape: Shape, rest: Iterator[Entry]) -> None:
            for entry in rest:
                if entry in plan.placements:
                    continue
                if entry.may_backfill and entry not in self._tried:
                    if rank:
                        key = rank(entry, taken.get(entry.account, NOTHING))
                    else:
                        key = plan.runtime(entry) * max(shape.total_cpus, 1)
                    heapq.heappush(heap, (key, entry.number, entry.id, entry, shape, rest))
                return

        for shape in self.open:
            for alike in shape.alike.values():
                push(shape, iter(alike))
        while heap and self.open and len(plan.placements) < plan.pool.window.max:
            *_, entry, shape, rest = heapq.heappop(heap)
            if (
                shape in self.open
                and plan.walk.takes(entry)
                and self._try(entry, in_window=entry in within)
            ):
                taken[entry.account] = taken.get(entry.account, NOTHING).plus(entry.total)
                push(shape, rest)

    def _try(self, entry: Entry, *, in_window: bool) -> bool:
        plan, shape = self._plan, self._backlog.shape_of.get(entry)
        self._tried.add(entry)
        plan.considered += 1
        if entry.total.cpus > plan.free_cpus:
            self._missed(shape, None)
            return False
        if not entry.may_backfill:
            return False
        guards = self.guards_for(entry)
        ends_at = plan.now + plan.runtime(entry)
        # Room that costs no guard anything comes first, also for a job that may have any.
        tries_all = plan.pool.policy.guards_all and in_window
        closed, binding = closed_to(plan, guards, entry, ends_at, in_window=tries_all)
        refused = shape in self._refused_from and ends_at >= self._refused_from[shape]
        if not refused and len(closed) < len(plan.fleet.agents):
            if slots := plan.place(entry, self._without(closed)):
                if use_slack(binding, slots):
                    return True
                plan.take_back(entry)
                if plan.place(entry, self._without([r for g in binding for r in g.rows])):
                    return True
            self._missed(shape, None if not binding else ends_at)
        if in_window and binding and (shape is None or shape in self.open):
            narrower = len(binding)
            closed, binding = closed_to(plan, guards, entry, ends_at, in_window=True)
            if len(binding) < narrower:
                if plan.place(entry, self._without([r for g in binding for r in g.rows])):
                    return True
                self._missed(shape, None if not binding else ends_at)
        return False

    def _missed(self, shape: Shape | None, ends_at: float | None) -> None:
        """`ends_at` is None if no guard stood in the way."""
        plan = self._plan
        if shape is not None and not plan.fleet.any_maintenance:  # Or its limit may be the cause.
            if ends_at is None:
                self.open.pop(shape, None)
            else:
                self._refused_from[shape] = min(ends_at, self._refused_from.get(shape, math.inf))
        self._misses += 1
        if self._misses > 4 + len(plan.fleet.offering) // 16 and plan.placements:
            self._misses = -len(self.open) // 16
            for gone in self.open.keys() - fitting(plan, [*self.open]):
                del self.open[gone]

    def _without(self, rows: list[int]) -> Mask | None:
        if not rows:
            return None
        mask = np.ones(len(self._plan.fleet.agents), np.bool_)
        mask[rows] = False
        return mask


def fitting(plan: Plan, shapes: list[Shape]) -> list[Shape]:
    """The shapes for which some host has the cpus and memory on offer, and some the gpus."""
    added, rooms, gpus, total = plan.moment.added, [], 0, plan.free_cpus
    for agent in plan.fleet.offering:
        free = agent.offered
        for _, held in added.get(agent.row, ()):
            free = free.minus(held)
        rooms.append((free.cpus, free.mem))
        gpus = max(gpus, free.gpus)
    if len(rooms) == 1:
        [(cpus, mem)] = rooms
        return [s for s in shapes if s.total_cpus <= cpus and s.mem <= mem and s.gpus <= gpus]
    # The hosts that no other beats in both, by ascending cpus and so descending memory.
    steps_cpus: list[int] = []
    steps_mem = [-1]
    for cpus, mem in sorted(rooms, reverse=True):
        if mem > steps_mem[-1]:
            steps_cpus.append(cpus)
            steps_mem.append(mem)
    steps_cpus.reverse()
    steps_mem.reverse()
    return [
        s
        for s in shapes
        if s.mem <= steps_mem[bisect_left(steps_cpus, s.cpus)]
        and s.gpus <= gpus
        and s.total_cpus <= total
    ]
