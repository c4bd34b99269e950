"""Lookahead: guard only the host where the head can start soonest, going by run-time limits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from placement.cluster.agent import Agent
from placement.model.resources import Resources
from placement.packing.amounts import Mask
from placement.planning.plan import Plan
from placement.queue.entry import Entry
from placement.rules.eligibility import capable, is_static, static_mask
from placement.rules.filters import are_peers


class Reservation(NamedTuple):
    agent: Agent
    start: float
    slack: Resources
    """What will be free there beyond the head's need when it starts."""


def pass_without_delaying(plan: Plan, blocked: Entry, behind: Iterator[Entry], within: int) -> None:
    """Any job may start on the guarded host if that cannot delay `blocked`, and no other may."""
    pool, now, free_cpus = plan.pool, plan.now, plan.free_cpus
    jobs = list(behind)
    fitting = [
        (position, entry)
        for position, entry in enumerate(jobs)
        if entry.need.cpus <= free_cpus and entry.may_backfill
    ]
    plan.considered += len(jobs) - len(fitting)
    if not fitting and len(pool.fleet.by_id) == 1:
        return
    claiming = plan.is_claiming(blocked)
    reservation = None if claiming else reserve(plan, blocked)
    claim = plan.clearings[0] if plan.clearings else pool.fleet.claims.get(blocked.id)
    guarded = plan.guarded = (
        claim.agents[0]
        if claim
        else reservation.agent
        if reservation
        else nearest_host(plan, blocked)
    )
    fitting.sort(key=lambda job: pool.policy.order(job[1].job))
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
            slots = plan.place(entry)
            if (
                slots
                and reservation
                and slots[0].row == reservation.agent.row
                and ends_by > reservation.start
            ):
                reservation = reservation._replace(slack=reservation.slack.minus(entry.need))
        elif len(pool.fleet.by_id) > 1:
            if elsewhere is None:
                elsewhere = np.arange(len(pool.fleet.agents)) != guarded.row
            plan.place(entry, elsewhere)
        else:
            plan.considered += 1


def reserve(plan: Plan, entry: Entry) -> Reservation | None:
    """Where and when the job can start soonest. None if no host has a known start."""
    best, moment = None, plan.moment
    allowed = static_mask(entry, moment) if is_static(entry, moment) else capable(entry, moment)
    for agent in plan.fleet.by_id.values():
        if agent.cordoned or agent.claims or agent.resting_until is not None:
            continue
        if allowed is None or allowed[agent.row]:
            found = _soonest_on(plan, agent, entry)
            if found and (best is None or found.start < best.start):
                best = found
    return best


def nearest_host(plan: Plan, entry: Entry) -> Agent | None:
    """The host that lacks the least of what the job needs."""
    fleet, allowed = plan.fleet, capable(entry, plan.moment)
    if entry.job.exclusive and allowed.any():
        agents = (fleet.agents[row] for row in np.flatnonzero(allowed))
        return min(agents, key=lambda agent: plan.room(agent).tasks)
    row = plan.spare().nearest(entry.need, allowed)
    return fleet.agents[row] if row >= 0 else None


def _may_share_a_host(one: Entry, other: Entry) -> bool:
    return not (one.job.exclusive or other.job.exclusive or are_peers(one, other.job))


def _soonest_on(plan: Plan, agent: Agent, entry: Entry) -> Reservation | None:
    need, start = entry.need, plan.now
    free, tasks, exclusive_tasks = plan.room(agent)
    must_end = tasks if entry.job.exclusive or exclusive_tasks else 0
    for end, held in plan.ends(agent):
        if end > start and must_end <= 0 and free.covers(need):
            break
        start = max(start, end)
        free = free.plus(held)
        must_end -= 1
    in_time = start + (entry.job.max_runtime or 0) <= agent.unavailable_at
    fits = must_end <= 0 and free.covers(need) and in_time
    return Reservation(agent, start, free.minus(need)) if fits else None
