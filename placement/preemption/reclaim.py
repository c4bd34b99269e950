"""Reclaim: a head that has waited long takes a host back from backfilled tasks."""

import math
from typing import NamedTuple

import numpy as np

from placement.model.records import Stop, StopCause
from placement.model.units import format_duration
from placement.packing.amounts import Mask
from placement.preemption.room import Room
from placement.preemption.stopping import clear_host, clearable
from placement.scheduling.lookahead import reserve
from placement.state.agent import Agent
from placement.state.entry import Entry
from placement.state.fleet import SPARE_LIFETIME
from placement.state.pool import Pool
from placement.state.state import State

_SEARCH_STEPS = 2000
"""The cheapest set is a knapsack problem. This is exact for about ten tasks on a host."""


class Clearing(NamedTuple):
    lost_work: float
    agent: Agent
    victims: list[Entry]


def reclaim_for_head(state: State, pool: Pool, head: Entry) -> float:
    """Returns when to look again, should nothing else happen first."""
    rules, now = pool.settings.backfill, state.now
    if not rules.reclaim or not pool.backfilled or head.held_host:
        return math.inf
    due = max(pool.head_since + rules.reclaim_after - head.head_time, head.claim_after)
    if now < due:
        return due
    hosts = clearable(state, head)
    roomy = np.flatnonzero(hosts & pool.fleet.spare().covering(head.need))
    if any(Room.of(pool.fleet.agents[row]).fits(head) for row in roomy):
        # It needs only the offer. If that never comes, those resources are soon written off.
        return now + SPARE_LIFETIME if pool.fleet.awaited else math.inf
    clearing = _cheapest_clearing(pool, head, hosts, now)
    if clearing and _pays(state, head, clearing):
        waited = format_duration(pool.head_wait(now))
        reason = f"it was backfilled, and the head of the queue had waited {waited}"
        stop = Stop(StopCause.RECLAIM, reason, head.id, head.account.user)
        clear_host(state, head, clearing.agent, clearing.victims, stop)
    return math.inf


def _pays(state: State, head: Entry, clearing: Clearing) -> bool:
    settings = head.pool.settings
    reservation = reserve(state, head) if settings.policy == "lookahead" else None
    if reservation is None:
        return True
    gain = head.need.cpus * (reservation.start - state.now)
    return gain >= settings.backfill.lookahead_payoff * clearing.lost_work


def _cheapest_clearing(pool: Pool, head: Entry, hosts: Mask, now: float) -> Clearing | None:
    candidates: dict[Agent, list[Entry]] = {}
    for task in (*pool.backfilled, *pool.dying):
        agent = task.agent
        if agent is not None and agent.pool is pool and hosts[agent.row]:
            there = candidates.setdefault(agent, [])
            if task not in agent.dying:
                there.append(task)
    best = None
    for agent, tasks in candidates.items():
        room = Room.of(agent)
        if room.without(tasks).fits(head):
            costs = {task: task.work_done(now) for task in tasks}
            victims = cheapest_victims(room, head, costs, best.lost_work if best else math.inf)
            lost_work = sum(costs[victim] for victim in victims)
            if best is None or (lost_work, len(victims)) < (best.lost_work, len(best.victims)):
                best = Clearing(lost_work, agent, victims)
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
