"""Who may start while an earlier job cannot: guards are set, and the rest goes around them."""

import math
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from itertools import dropwhile, islice
from operator import attrgetter

import numpy as np

from placement.packing.amounts import Mask
from placement.planning.fitting import fitting
from placement.planning.guards import closed_to, guard_for, use_slack
from placement.planning.overdue import Overdue, OverdueBatches
from placement.planning.passing import in_passing_order
from placement.planning.placer import Slot, both
from placement.planning.plan import LATE, Plan
from placement.planning.pool import Guard
from placement.planning.refusals import Refusals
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
        self._guards_yield = False
        """Whether a job within the window may have room that others may not."""
        self._overdue = OverdueBatches(plan)
        self._refusals = Refusals()
        self._misses = 0
        self._kept_out = False
        """Whether some job was refused room that it may have once it is within the window."""
        self._delayed_a_guard = False

    def run(self, untried: list[Shape]) -> None:
        plan, policy = self._plan, self._plan.pool.policy
        self.set_guards(placing=policy.least_work_first)
        for guard in plan.guards:
            self._guards_yield |= policy.may_take(guard.begins, math.inf, in_window=True)
        if plan.partial:
            self.open = {shape: None for shape in untried if shape in self.open}
        if not policy.least_work_first:
            self._try_in_order()
        beyond_window = plan.pool.queue.queued > self._window + 1
        if policy.least_work_first or (policy.sees_all and beyond_window):
            self._try_by_shape()
        if not self.open:
            return
        if plan.kept_hosts:
            plan.retry_at = min(plan.retry_at, self._overdue.next_look())
        if plan.placements:
            window = plan.pool.window
            widens = window.size > 1 or plan.pool.queue.head in plan.placements
            cut_short = len(plan.placements) >= window.max or (
                beyond_window and not policy.least_work_first
            )
            plan.more_to_try |= self._delayed_a_guard or cut_short or (self._kept_out and widens)
        for guard in plan.guards if plan.learns else ():
            if plan.now < guard.begins < plan.retry_at - LATE:
                plan.retry_at = guard.begins + LATE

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
                if not (unwanted & plan.vetting.hosts_of(entry)).any():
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
            unwanted &= ~self._plan.vetting.hosts_of(guard.entry)
        return unwanted

    def _fits_unguarded(self, entry: Entry, *, placing: bool) -> bool:
        plan = self._plan
        among = self._unguarded_by(plan.guards)
        if placing and entry.may_backfill:
            plan.considered += 1
            overdue = self._overdue.ahead_of(entry, plan.guards)
            placed = bool(self._place(entry, among, overdue))
            if placed or not overdue:  # Or it would guard the room that it must leave to them.
                return placed
        slots = plan.fleet.spare().slots(entry.need)[both(plan.vetting.hosts_of(entry), among)]
        return bool(slots.sum() >= entry.job.gang)

    def _behind(self) -> Iterator[Entry]:
        unplaced = self._plan.unplaced()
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
            oldest = nsmallest(_NEAR_THE_FRONT, firsts, _NUMBER)
            for entry in filter(plan.vetting.takes, oldest):
                self._guards_ahead[entry] = len(plan.guards)
                yield entry

    def _is_in_window(self, entry: Entry) -> bool:
        if self._window >= self._plan.pool.queue.queued - 1 or entry in self._within:
            return True
        if self._rest_of_window is None:
            from_head = dropwhile(lambda job: job is not self.head, self._plan.ranked())
            self._rest_of_window = islice(
                (job for job in from_head if not job.tasks), 1, self._window + 1
            )
        for other in self._rest_of_window:
            self._within.add(other)
            if other is entry:
                return True
        return False

    def _try_in_order(self) -> None:
        for entry in islice(self._behind(), self._window):
            if self._shape_of.get(entry) in self.open:
                self._try(entry, self._plan.runtime(entry))
                if not self.open:
                    return

    def _try_by_shape(self) -> None:
        plan = self._plan
        for entry, lasts in in_passing_order(plan, self.open, self._tried):
            if len(plan.placements) >= plan.pool.window.max:
                return
            self._try(entry, lasts)

    def _try(self, entry: Entry, lasts: float) -> None:
        plan, shape = self._plan, self._shape_of[entry]
        if not plan.vetting.takes(entry):
            return
        self._tried.add(entry)
        plan.considered += 1
        if shape.total_cpus > plan.free_cpus:
            self._close([each for each in self.open if each.total_cpus > plan.free_cpus])
            return
        if not entry.may_backfill:
            return
        # Room that costs no guard anything comes first, also for a job that may have any.
        at_once = plan.pool.policy.guards_all and self._is_in_window(entry)
        if self._offer_room(entry, plan.now + lasts, in_window=at_once):
            return
        if self._guards_yield and shape in self.open and not at_once:
            if not self._is_in_window(entry):
                self._kept_out = True
            elif self._offer_room(entry, plan.now + lasts, in_window=True):
                self._delayed_a_guard = True

    def _offer_room(self, entry: Entry, ends_at: float, *, in_window: bool) -> bool:
        """Place the job, if it fits in what the guards and the overdue batches leave to it."""
        plan, shape, guards = self._plan, self._shape_of[entry], self.guards_for(entry)
        overdue = self._overdue.ahead_of(entry, plan.guards)
        terms = None if entry.plain else shape, len(guards), overdue, in_window
        if self._refusals.rule_out(terms, entry.need, ends_at):
            return False
        closed, binding = closed_to(plan, guards, entry, ends_at, in_window=in_window)
        if len(closed) < len(plan.fleet.agents):
            if self._place_around(entry, closed, binding, overdue):
                return True
            self._note_miss()
        if plan.fleet.any_maintenance:
            return False  # Its limit may be the cause, which says nothing of other jobs.
        if binding or overdue:
            self._refusals.add(terms, entry.need, ends_at)
        else:
            self._close([shape])
        return False

    def _place_around(
        self, entry: Entry, closed: list[int], binding: list[Guard], overdue: Overdue
    ) -> bool:
        """On unguarded hosts, or in what the guards leave over on theirs."""
        slots = self._place(entry, self._without(closed), overdue)
        if not slots or use_slack(binding, slots):
            return bool(slots)
        self._plan.take_back(entry)
        return bool(self._place(entry, self._unguarded_by(binding), overdue))

    def _place(self, entry: Entry, among: Mask | None, overdue: Overdue) -> tuple[Slot, ...]:
        if overdue:
            among = both(among, self._overdue.open_to(entry, overdue))
        return self._plan.place(entry, among)

    def _note_miss(self) -> None:
        """After enough of them, it pays to look again at which shapes may fit at all."""
        plan = self._plan
        self._misses += 1
        if self._misses > 4 + len(plan.fleet.offering) // 16 and plan.placements:
            self._misses = -len(self.open) // 16
            self._close(self.open.keys() - fitting(plan, [*self.open]))

    def _close(self, shapes: Iterable[Shape]) -> None:
        for shape in shapes:
            self.open.pop(shape, None)

    def _unguarded_by(self, guards: list[Guard]) -> Mask | None:
        return self._without([row for guard in guards for row in guard.rows])

    def _without(self, rows: list[int]) -> Mask | None:
        if not rows:
            return None
        mask = np.ones(len(self._plan.fleet.agents), np.bool_)
        mask[rows] = False
        return mask
