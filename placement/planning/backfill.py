"""Starting jobs while an earlier one cannot: they go around the guards."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np

from placement.packing.amounts import Mask
from placement.planning.fitting import fitting
from placement.planning.guards import Guards, binding, closed_to, gone_by, take_slack, would_delay
from placement.planning.plan import Plan
from placement.planning.pool import Guard
from placement.queue.accounts import Account
from placement.queue.entry import Entry
from placement.queue.shapes import Shape


class Backfill:
    """Room only shrinks within a plan, so one refusal stands for all later jobs of its shape."""

    def __init__(self, plan: Plan, guards: Guards, shapes: Iterable[Shape]) -> None:
        self.open = dict.fromkeys(fitting(plan, shapes))
        """The shapes that may still fit."""
        self._plan = plan
        self._guards = guards
        self._shape_of = plan.pool.queue.shapes.of
        self._refused_from: dict[Shape, float] = {}
        """Guards keep out the jobs of that shape that would run until then, or longer."""
        self._misses = 0
        self._fitted_with = len(plan.placements)

    def place(self, entry: Entry, *, in_window: bool) -> bool:
        plan, shape = self._plan, self._shape_of.get(entry)
        if shape is None or shape not in self.open or not entry.job.backfill:
            return False
        if shape.total_cpus > plan.free_cpus:
            self.open = {each: None for each in self.open if each.total_cpus <= plan.free_cpus}
            return False
        plan.considered += 1
        ends_at = gone_by(plan, entry)
        delayed = would_delay(self._guards.current(), ends_at)
        # Room that costs no guard anything comes first, also for a job that may have any.
        refused_from = self._refused_from.get(shape)
        if refused_from is None or ends_at < refused_from:
            if self._place_around(entry, delayed, delayed):
                return True
            if not plan.fleet.any_maintenance:  # Or its limit may be the cause.
                self._refused_from[shape] = ends_at
        bound_by = binding(plan, delayed, entry, in_window=in_window)
        if len(bound_by) < len(delayed) and self._place_around(entry, bound_by, delayed):
            return True
        if not (bound_by or plan.fleet.any_maintenance):
            del self.open[shape]
        self._note_miss()
        return False

    def far_back(self, *, to_guard: bool) -> Iterator[Entry]:
        """The jobs that may still fit, by rank, however many that cannot are ahead of them.

        `to_guard` adds the first of each other shape.
        """
        plan, queue = self._plan, self._plan.pool.queue
        lists: dict[Account, list[Iterable[Entry]]] = {}
        for shape in queue.shapes if to_guard else self.open:
            for alike in shape.alike.values():
                if alike[0].fronted_at is None:
                    if self._may_fit(alike[0]):
                        lists.setdefault(alike[0].account, []).append(
                            takewhile(self._may_fit, alike)
                        )
                    elif to_guard:
                        lists.setdefault(alike[0].account, []).append(alike[:1])
                        if shape not in self.open:
                            break
        return queue.order_among(lists, plan.now, plan.allowance, plan.ranks)

    def _may_fit(self, entry: Entry) -> bool:
        plan, shape = self._plan, self._shape_of[entry]
        if shape not in self.open or not entry.job.backfill:
            return False
        refused_from = self._refused_from.get(shape)
        if refused_from is not None and gone_by(plan, entry) >= refused_from:
            return False
        return entry in plan.placements or plan.allowance.admits(entry)

    def _place_around(self, entry: Entry, bound_by: list[Guard], delayed: list[Guard]) -> bool:
        """On unguarded hosts, or in what the guards leave over on theirs."""
        plan, closed = self._plan, closed_to(entry, bound_by)
        if len(closed) == len(plan.fleet.agents):
            return False
        slots = plan.place(entry, self._without(closed))
        if slots and not take_slack(bound_by, slots, force=False):  # Members shared a host.
            plan.take_back(entry)
            slots = plan.place(entry, self._without([r for guard in bound_by for r in guard.slack]))
        if slots and bound_by is not delayed:
            take_slack([guard for guard in delayed if guard not in bound_by], slots, force=True)
        return bool(slots)

    def _note_miss(self) -> None:
        """After enough of them, it pays to look again at which shapes may fit at all."""
        plan = self._plan
        self._misses += 1
        cost = (len(self.open) + len(plan.fleet.offering)) // 16
        if self._misses > cost and len(plan.placements) > self._fitted_with:
            self._misses, self._fitted_with = 0, len(plan.placements)
            self.open = dict.fromkeys(fitting(plan, self.open))

    def _without(self, rows: list[int]) -> Mask | None:
        if not rows:
            return None
        mask = np.ones(len(self._plan.fleet.agents), np.bool_)
        mask[rows] = False
        return mask
