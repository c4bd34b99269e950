"""Lookahead: guard only the host where the head can start soonest, going by run-time limits."""

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from placement.matching.eligibility import capable, is_static, static_mask
from placement.matching.rules import are_peers
from placement.model.resources import Resources
from placement.packing.amounts import Mask
from placement.scheduling.placer import Placer
from placement.state.agent import Agent
from placement.state.entry import Entry
from placement.state.state import State

_ENDS_BY = attrgetter("ends_by")


class Reservation(NamedTuple):
    agent: Agent
    start: float
    slack: Resources
    """What will be free there beyond the head's need when it starts."""


def pass_without_delaying(
    state: State, placer: Placer, blocked: Entry, behind: Iterator[Entry], within: int
) -> None:
    """Any job may start on the guarded host if that cannot delay `blocked`, and no other may."""
    pool, now, free_cpus = blocked.pool, state.now, placer.free_cpus
    jobs = list(behind)
    fitting = [
        (position, entry)
        for position, entry in enumerate(jobs)
        if entry.need.cpus <= free_cpus and entry.may_backfill
    ]
    placer.considered += len(jobs) - len(fitting)
    if not fitting and len(pool.fleet.present) == 1:
        return
    reservation = None if blocked.held_host else reserve(state, blocked)
    guarded = pool.guarded = blocked.held_host or (
        reservation.agent if reservation else nearest_host(state, blocked)
    )
    if pool.settings.policy == "lookahead":
        fitting.sort(key=lambda job: job[1].record.job.max_runtime or math.inf)
    elsewhere: Mask | None = None
    for position, entry in fitting:
        job = entry.record.job
        ends_by = math.inf if job.max_runtime is None else now + job.max_runtime
        if reservation is None:
            harmless = position < within
        else:
            harmless = ends_by <= reservation.start or (
                reservation.slack.covers(entry.need) and _may_share_a_host(blocked, entry)
            )
        if harmless or guarded is None:
            lot = placer.place(entry)
            if lot and reservation and lot.agent is guarded and ends_by > reservation.start:
                reservation = reservation._replace(slack=reservation.slack.minus(entry.need))
        elif len(pool.fleet.present) > 1:
            if elsewhere is None:
                elsewhere = np.arange(len(pool.fleet.agents)) != guarded.row
            placer.place(entry, elsewhere)
        else:
            placer.considered += 1


def reserve(state: State, entry: Entry) -> Reservation | None:
    """Where and when the job can start soonest. None if no host has a known start."""
    best = None
    allowed = static_mask(entry) if is_static(entry) else capable(state, entry)
    for agent in entry.pool.fleet.present:
        if agent.timeline is None:
            limited = [task for task in agent.tasks if task.ends_by < math.inf]
            agent.timeline = sorted(limited, key=_ENDS_BY)
        if not agent.spare.covers(entry.need) and (
            not agent.timeline or (best and agent.timeline[0].ends_by >= best.start)
        ):
            continue
        if agent.cordoned or agent.held_for or agent.resting_until is not None:
            continue
        if allowed is None or allowed[agent.row]:
            found = _soonest_on(agent, agent.timeline, entry, state.now)
            if found and (best is None or found.start < best.start):
                best = found
    return best


def nearest_host(state: State, entry: Entry) -> Agent | None:
    """The host that lacks the least of what the job needs."""
    fleet = entry.pool.fleet
    allowed = capable(state, entry)
    if entry.record.job.exclusive and allowed.any():
        return min((fleet.agents[row] for row in np.flatnonzero(allowed)), key=_task_count)
    row = fleet.spare().nearest(entry.need, allowed)
    return fleet.agents[row] if row >= 0 else None


def _may_share_a_host(one: Entry, other: Entry) -> bool:
    return not (one.record.job.exclusive or other.record.job.exclusive or are_peers(one, other))


def _task_count(agent: Agent) -> int:
    return len(agent.tasks)


def _soonest_on(
    agent: Agent, timeline: list[Entry], entry: Entry, now: float
) -> Reservation | None:
    need, free, start = entry.need, agent.spare, now
    must_end = len(agent.tasks) if entry.record.job.exclusive or agent.exclusive_tasks else 0
    for task in timeline:
        if task.ends_by > start and must_end <= 0 and free.covers(need):
            break
        start = max(start, task.ends_by)
        free = free.plus(task.need)
        must_end -= 1
    in_time = start + (entry.record.job.max_runtime or 0) <= agent.unavailable_at
    fits = must_end <= 0 and free.covers(need) and in_time
    return Reservation(agent, start, free.minus(need)) if fits else None
