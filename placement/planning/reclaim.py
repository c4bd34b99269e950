"""Reclaim: a head that has waited long takes a host back from backfilled tasks."""

import math
from typing import NamedTuple

import numpy as np

from placement.cluster.agent import Agent
from placement.cluster.fleet import SPARE_LIFETIME
from placement.model.records import Stop, StopCause
from placement.model.units import format_duration
from placement.packing.amounts import Mask
from placement.planning.lookahead import reserve
from placement.planning.plan import Clearing, Plan
from placement.planning.pool import Pool
from placement.planning.room import Room
from placement.planning.victims import clearable
from placement.queue.entry import Entry

_SEARCH_STEPS = 2000
"""The cheapest set is a knapsack problem. This is exact for about ten tasks on a host."""


class _Choice(NamedTuple):
    lost_work: float
    agent: Agent
    victims: list[Entry]


def plan_reclaim(plan: Plan, head: Entry) -> float:
    """Returns when to look again, should nothing else happen first."""
    pool, queue, rules, now = plan.pool, plan.pool.queue, plan.pool.settings.backfill, plan.now
    if not rules.reclaim or not queue.backfilled or plan.is_claiming(head):
        return math.inf
    due = max(queue.head_since + rules.reclaim_after - head.head_time, head.claim_after)
    if now < due:
        return due
    hosts = clearable(plan, head)
    roomy = np.flatnonzero(hosts & pool.fleet.spare().covering(head.need))
    if any(Room.of(pool.fleet.agents[row]).fits(head) for row in roomy):
        # It needs only the offer. If that never comes, those resources are soon written off.
        return now + SPARE_LIFETIME if pool.fleet.awaited else math.inf
    choice = _cheapest_clearing(pool, head, hosts, now)
    if choice and _pays(plan, head, choice):
        waited = format_duration(queue.head_wait(now))
        reason = f"it was backfilled, and the head of the queue had waited {waited}"
        stop = Stop(StopCause.RECLAIM, reason, head.id, head.account.user)
        plan.clear(Clearing(head, (choice.agent,), choice.victims, stop))
    return math.inf


def _pays(plan: Plan, head: Entry, choice: _Choice) -> bool:
    reservation = reserve(plan, head) if plan.pool.policy.weighs_reclaim else None
    if reservation is None:
        return True
    gain = head.need.cpus * (reservation.start - plan.now)
    return gain >= plan.pool.settings.backfill.lookahead_payoff * choice.lost_work


def _cheapest_clearing(pool: Pool, head: Entry, hosts: Mask, now: float) -> _Choice | None:
    candidates: dict[Agent, list[Entry]] = {}
    for task in (*(entry.tasks[0] for entry in pool.queue.backfilled), *pool.fleet.dying):
        if task.agent.fleet is pool.fleet and hosts[task.agent.row]:
            there = candidates.setdefault(task.agent, [])
            if not task.dying:
                there.append(pool.jobs[task.job.id])
    best = None
    for agent, tasks in candidates.items():
        room = Room.of(agent)
        if room.without(tasks).fits(head):
            costs = {task: task.work_done(now) for task in tasks}
            victims = cheapest_victims(room, head, costs, best.lost_work if best else math.inf)
            lost_work = sum(costs[victim] for victim in victims)
            if best is None or (lost_work, len(victims)) < (best.lost_work, len(best.victims)):
                best = _Choice(lost_work, agent, victims)
    return best


def cheapest_victims(
    room: Room, head: Entry, costs: dict[Entry, float], to_beat: float = math.inf
) -> list[Entry]:
    """The tasks that make room at the least cost, with no needless one. All together suffice."""
    tasks = sorted(costs, key=costs.__getitem__)
    best = room.needed(head, tasks)
    bound = min(to_beat, sum(costs[task] for task in best))
    stack: list[tuple[int, Room, float, tuple[Entry, ...]]] = [(0, room, 0.0, ())]
    for _ in range(_SEARCH_STEPS):
        if not stack:
            break
        index, left, cost, chosen = stack.pop()
        if cost < bound and left.fits(head):
            best, bound = room.needed(head, chosen), cost
        elif index < len(tasks) and cost + costs[tasks[index]] < bound:
            task = tasks[index]
            stack.append((index + 1, left, cost, chosen))
            stack.append((index + 1, left.without([task]), cost + costs[task], (*chosen, task)))
    return best
