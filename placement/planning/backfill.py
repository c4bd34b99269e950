"""Who may start while an earlier job cannot: guards are set, and the rest goes around them."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from operator import attrgetter

import numpy as np

from placement.model.resources import NOTHING, Resources
from placement.packing.amounts import Mask
from placement.planning.guards import closed_to, guard_for, use_slack
from placement.planning.placer import both
from placement.planning.plan import Plan
from placement.planning.pool import Guard
from placement.queue.accounts import Account
from placement.queue.backlog import Shape
from placement.queue.entry import Entry

_NUMBER = attrgetter("number")
_MOST_GUARDS = 6
_NEAR_THE_FRONT = 32
"""So many jobs behind the head may guard in their exact order. The rest are taken by shape."""


class Backfill:
    """One pass behind `head`, the first job that the plan has not placed."""

    def __init__(self, plan: Plan, head: Entry, shapes: list[Shape], window: int) -> None:
        """`shapes` may fit, and `window` is how many jobs behind the head are within the window."""
        self.head = head
        self.open = dict.fromkeys(shapes)
        """The shapes that may still fit."""
        self._plan = plan
        self._window = window
        self._shape_of = plan.pool.queue.backlog.shape_of
        self._within: set[Entry] = set()
        self._rest_of_window: Iterator[Entry] | None = None
        self._tried: set[Entry] = {head}
        self._guards_ahead: dict[Entry, int] = {}
        self._refused_from: dict[Shape, float] = {}
        """The earliest end with which a job of the shape found only guarded room."""
        self._misses = 0

    def run(self) -> None:
        plan, policy = self._plan, self._plan.pool.policy
        self.set_guards(placing=policy.least_work_first)
        if not policy.least_work_first:
            for entry in islice(self._behind(), self._window):
                if self._shape_of.get(entry) in self.open:
                    self._try(entry)
                    if not self.open:
                        return
        if policy.least_work_first or (policy.sees_all and plan.pool.queue.queued > self._window):
            self._try_by_shape()

    def set_guards(self, *, placing: bool) -> None:
        """If `placing`, a job near the front first gets any host that no earlier one guards."""
        plan, head = self._plan, self.head
        depth = min(plan.pool.policy.max_guards, plan.pool.settings.window.guard_depth)
        if depth and not plan.guards and not plan.is_claiming(head):
            plan.guards += filter(None, [guard_for(plan, head)])
        if len(plan.fleet.agents) < 2 or depth < 2:
            return
        hostless: set[Shape | None] = set()
        unwanted: Mask | None = None
        for entry in self._next_in_rank():
            shape = self._shape_of.get(entry)
            if (placing and not self.open) or len(hostless) == len(plan.pool.queue.backlog):
                return
            if shape in hostless or plan.is_claiming(entry):
                continue
            if len(plan.guards) >= depth:
                # Beyond the depth, a job guards only if it is the first to want some host.
                unwanted = self._unwanted() if unwanted is None else unwanted
                if len(plan.guards) >= max(depth, _MOST_GUARDS) or not unwanted.any():
                    return
                if not (unwanted & plan.walk.hosts_of(entry)).any():
                    hostless.add(shape)
                    continue
            if shape in self.open and self._fits_unguarded(entry, placing=placing):
                continue
            if guard := guard_for(plan, entry):
                plan.guards.append(guard)
                unwanted = None
            else:
                hostless.add(shape)

    def guards_for(self, entry: Entry) -> list[Guard]:
        """Those of the jobs ahead of it."""
        guards = self._plan.guards
        return guards[: self._guards_ahead[entry]] if entry in self._guards_ahead else guards

    def _unwanted(self) -> Mask:
        """The hosts that no job with a guard could ever use."""
        unwanted = self._plan.fleet.usable.copy()
        for guard in self._plan.guards:
            unwanted &= ~self._plan.walk.hosts_of(guard.entry)
        return unwanted

    def _fits_unguarded(self, entry: Entry, *, placing: bool) -> bool:
        plan = self._plan
        among = self._without([row for guard in plan.guards for row in guard.rows])
        if placing and entry.may_backfill:
            plan.considered += 1
            return bool(plan.place(entry, among))
        slots = plan.fleet.spare().slots(entry.need)[both(plan.walk.hosts_of(entry), among)]
        return bool(slots.sum() >= entry.job.gang)

    def _behind(self) -> Iterator[Entry]:
        unplaced = self._plan.walk.unplaced()
        for entry in unplaced:
            if entry is self.head:
                break
        return unplaced

    def _next_in_rank(self) -> Iterator[Entry]:
        """The jobs near the front, and then the oldest of each other shape that cannot fit."""
        plan = self._plan
        for entry in islice(self._behind(), _NEAR_THE_FRONT):
            self._guards_ahead[entry] = len(plan.guards)
            yield entry
        if len(self._guards_ahead) == _NEAR_THE_FRONT:
            seen = {self._shape_of.get(entry) for entry in (self.head, *self._guards_ahead)}
            firsts = [
                min((jobs[0] for jobs in shape.alike.values()), key=_NUMBER)
                for shape in plan.pool.queue.backlog.shapes()
                if shape not in seen
            ]
            for entry in filter(plan.walk.takes, heapq.nsmallest(_NEAR_THE_FRONT, firsts, _NUMBER)):
                self._guards_ahead[entry] = len(plan.guards)
                yield entry

    def _is_in_window(self, entry: Entry) -> bool:
        if self._window >= self._plan.pool.queue.queued - 1 or entry in self._within:
            return True
        if self._rest_of_window is None:
            from_head = dropwhile(lambda job: job is not self.head, self._plan.walk)
            self._rest_of_window = islice(
                (job for job in from_head if not job.tasks), 1, self._window + 1
            )
        for other in self._rest_of_window:
            self._within.add(other)
            if other is entry:
                return True
        return False

    def _try_by_shape(self) -> None:
        """Of jobs that are alike, the next is tried only once the last was placed."""
        plan, policy = self._plan, self._plan.pool.policy
        usage_rank = plan.pool.queue.ranking.usage_rank() if policy.by_owner else None
        taken: dict[Account, Resources] = {}
        heap: list[tuple[tuple[float, int], float, int, str, Entry, Shape, Iterator[Entry]]] = []

        def push(shape: Shape, rest: Iterator[Entry]) -> None:
            for entry in rest:
                if entry not in plan.placements:
                    if entry.may_backfill and entry not in self._tried:
                        work = (
                            plan.runtime(entry) * (shape.total_cpus or 1)
                            if policy.least_work_first
                            else 0
                        )
                        heapq.heappush(
                            heap, (turn(entry), work, entry.number, entry.id, entry, shape, rest)
                        )
                    return

        def turn(entry: Entry) -> tuple[float, int]:
            return usage_rank(entry, taken.get(entry.account, NOTHING)) if usage_rank else (0, 0)

        for shape in self.open:
            for alike in shape.alike.values():
                push(shape, iter(alike))
        while heap and self.open and len(plan.placements) < plan.pool.window.max:
            was, _, _, _, entry, shape, rest = heapq.heappop(heap)
            if shape not in self.open:
                continue
            if entry.account in taken and turn(entry) != was:
                push(shape, chain([entry], rest))
            elif plan.walk.takes(entry) and self._try(entry):
                taken[entry.account] = taken.get(entry.account, NOTHING).plus(entry.total)
                push(shape, rest)

    def _try(self, entry: Entry) -> bool:
        plan, shape, policy = self._plan, self._shape_of[entry], self._plan.pool.policy
        self._tried.add(entry)
        plan.considered += 1
        if entry.total.cpus > plan.free_cpus:
            del self.open[shape]
            return False
        if not entry.may_backfill:
            return False
        guards, ends_at = self.guards_for(entry), plan.now + plan.runtime(entry)
        # Room that costs no guard anything comes first, also for a job that may have any.
        in_window = policy.guards_all and self._is_in_window(entry)
        closed, binding = closed_to(plan, guards, entry, ends_at, in_window=in_window)
        refused = shape in self._refused_from and ends_at >= self._refused_from[shape]
        if len(closed) < len(plan.fleet.agents) and not (refused and binding):
            if slots := plan.place(entry, self._without(closed)):
                if use_slack(binding, slots):
                    return True
                plan.take_back(entry)
                if plan.place(entry, self._without([r for guard in binding for r in guard.rows])):
                    return True
            self._missed(shape, ends_at if binding else None)
        strict = [g for g in binding if not policy.may_take(g.begins, ends_at, in_window=True)]
        if len(strict) < len(binding) and shape in self.open and self._is_in_window(entry):
            if plan.place(entry, self._without([row for guard in strict for row in guard.rows])):
                return True
            self._missed(shape, ends_at if strict else None)
        return False

    def _missed(self, shape: Shape, ends_at: float | None) -> None:
        """`ends_at` is None if no guard stood in the way."""
        plan = self._plan
        if not plan.fleet.any_maintenance:  # Or its limit may be the cause.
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
    """The shapes that may fit on the offers that the plan leaves. No other does."""
    found, fleet = [], plan.fleet
    roomy: set[int] = set()
    unchanged = None if fleet.any_maintenance else (fleet.version, None)
    for shape in _within_offers(plan, shapes):
        if shape.ruled:
            known = shape.hosts
            if shape.cpus and known and known.rows is not None and known.versions == unchanged:
                roomy = roomy or {agent.row for agent in fleet.offering if agent.offered.cpus}
                if roomy.isdisjoint(known.rows):
                    continue
            if not plan.may_fit(next(iter(shape.alike.values()))[0]):
                continue
        found.append(shape)
    return found


def _within_offers(plan: Plan, shapes: list[Shape]) -> list[Shape]:
    """Those for which some host has the cpus and memory on offer, and some the gpus."""
    if not plan.free_cpus and plan.pool.queue.needs_cpus:
        return []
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
