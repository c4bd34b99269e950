"""What keeps a queued job from the hosts that could take it some day, as they are now."""

from typing import NamedTuple

import numpy as np

from placement.model.phrases import RuledOut
from placement.packing.amounts import Mask
from placement.planning.guards import binding, closed_to, gone_by, would_delay
from placement.planning.plan import Plan
from placement.planning.pool import Guard
from placement.queue.entry import Entry
from placement.rules.filters import counted_as
from placement.rules.gangs import hard_layout, together
from placement.rules.shortages import shortages
from placement.rules.unlike_gangs import arrange

NOT_EMPTY = "needs a host to itself"


class Obstacles(NamedTuple):
    closed: list[RuledOut]
    short: list[RuledOut]
    guarded: list[RuledOut]
    members: int
    """How many of its members there is room for, guarded or not."""
    guards: list[Guard]
    """Those that leave it too little of that room."""


def obstacles(
    plan: Plan, entry: Entry, capable: Mask, ahead: list[Guard], *, in_window: bool
) -> Obstacles:
    fleet, job = plan.fleet, entry.job
    own = fleet.claims[entry.id].agents if entry.id in fleet.claims else ()
    closing = {
        "resting after repeated failures": fleet.mask(fleet.resting),
        "held for another job": fleet.mask(
            agent for claim in fleet.claims.values() for agent in claim.agents if agent not in own
        ),
        "taken by an exclusive job": fleet.mask(a for a in fleet.agents if a.exclusive_tasks),
        NOT_EMPTY: ~fleet.idle() & job.exclusive,
    }
    closed, left = [], capable
    for reason, rows in closing.items():
        closed += counted_as(left & rows, reason)
        left = left & ~rows
    spare = fleet.spare()
    slots = spare.slots(entry.need) * left

    def members() -> int:
        if entry.subgangs:
            return len(arrange(entry, plan.moment, spare, slots > 0) or ())
        return min(job.gang, int(together(hard_layout(job), fleet, slots).max(initial=0)))

    fitting, guarded, guards = members(), [], []
    delayed = would_delay(ahead, gone_by(plan, entry))
    for guard in binding(plan, delayed, entry, in_window=in_window):
        rows = np.zeros_like(left)
        rows[closed_to(entry, [guard])] = True
        if found := counted_as(rows & (slots > 0), f"guarded for job {guard.entry.id}"):
            guarded += found
            guards.append(guard)
            slots[rows] = 0
    short = shortages(entry.need, spare, left)
    return Obstacles(closed, short, guarded, fitting, guards if members() < job.gang else [])
