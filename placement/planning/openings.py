"""When a host will have room for a job, going by when its tasks are taken to end."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from placement.cluster.agent import Agent
from placement.model.devices import fit
from placement.model.resources import NOTHING, Resources, total
from placement.planning.plan import Plan
from placement.queue.entry import Entry
from placement.rules.gangs import most_per_host

_TIME, _HELD = itemgetter(0), itemgetter(1)


class Opening(NamedTuple):
    """Room for one member. They sort best first."""

    at: float
    lack: float
    """Of what the member needs, the share that is missing now, if `at` is not known."""
    row: int


def openings(plan: Plan, entry: Entry, rows: Iterable[int]) -> list[Opening]:
    found = []
    limit, most = entry.job.max_runtime or 0, most_per_host(entry.job)
    sizes = plan.fleet.slots(entry.need) if most > 1 else None
    for row in rows:
        agent = plan.fleet.agents[row]
        members = most if sizes is None else min(most, sizes[row])
        for member, at in enumerate(start_times(plan, entry, agent, members)):
            if at == math.inf:
                found.append(Opening(at, member + _lack(plan, entry, agent), row))
            elif at + limit <= agent.unavailable_at:
                found.append(Opening(at, 0, row))
    return found


def start_times(plan: Plan, entry: Entry, agent: Agent, members: int) -> list[float]:
    """When each of so many members could start there."""
    times: list[float] = []
    need, at, room = entry.need, plan.now, plan.room(agent)
    must_end = room.tasks if entry.job.exclusive or room.exclusive_tasks else 0
    # Cpus and memory are quick to add up, and most jobs need nothing else.
    free, wide = room.free, any(need[2:])
    cpus, mem = free.cpus - need.cpus, free.mem - need.mem
    ends = iter(plan.ends(agent))
    while len(times) < members:
        if cpus < 0 or mem < 0 or must_end > 0 or (wide and not fit(free, need)):
            for end, held in ends:
                cpus, mem, must_end = cpus + held.cpus, mem + held.mem, must_end - 1
                if wide:
                    free = free.plus(held)
                if cpus >= 0 and mem >= 0 and must_end <= 0 and (not wide or fit(free, need)):
                    at = end if end > at else at
                    break
            else:
                at = math.inf
        times.append(at)
        cpus, mem = cpus - need.cpus, mem - need.mem
        if wide:
            free = free.minus(fit(free, need) or need)
    return times


def left_over(plan: Plan, entry: Entry, agent: Agent, members: int, start: float) -> Resources:
    """What is free there once so many members have started. With no known start, of today's."""
    free, need = plan.free_on(agent), entry.need
    if start < math.inf:
        ends = plan.ends(agent)
        free = total(map(_HELD, ends[: bisect_right(ends, start, key=_TIME)]), free)
    for _ in range(members):
        free = free.minus((need.gpus and fit(free, need)) or need)
    return free if start < math.inf else free.most(NOTHING)


def _lack(plan: Plan, entry: Entry, agent: Agent) -> float:
    room, need = plan.room(agent), entry.need
    if entry.job.exclusive or room.exclusive_tasks:
        return room.tasks
    pairs = [*zip(need[:5], room.free[:5], strict=True)]
    pairs += [(amount, room.free.scalar(name)) for name, amount in need.scalars]
    missing = [1 - free / wanted for wanted, free in pairs if wanted > max(free, 0)]
    return max(missing, default=0) + sum(missing) / 1000
