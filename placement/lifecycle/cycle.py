"""The scheduling cycle, and the rebalancer's pass."""

import math

from placement.actions import ReportCycle
from placement.alarms import Alarm
from placement.lifecycle.commit import commit
from placement.lifecycle.stall import watch_for_stall
from placement.lifecycle.state import State
from placement.lifecycle.supply import match_demand
from placement.planning.plan import Plan
from placement.planning.planner import plan_window
from placement.planning.pool import Pool
from placement.planning.rebalancer import plan_rebalance
from placement.planning.reclaim import plan_reclaim
from placement.planning.turns import take_turns
from placement.queue.admission import admit_members, turn_away
from placement.queue.dru import DruRanking
from placement.queue.entry import Entry
from placement.queue.starvation import promote_starved
from placement.rules.filters import MAINTENANCE


def run_cycle(state: State, pool: Pool) -> None:
    """Rank, plan, commit, resize the window."""
    if state.dependencies.costly:
        state.dependencies.lend_urgency()
    if pool.queue.holding_back:
        admit_members(pool.queue)
    queue, plan = pool.queue, Plan(pool, pool.queue.moment())
    head = next(plan.walk.unplaced(), None)
    if head is not queue.head:
        queue.set_head(head, tried=False)

    tried = head is not None and pool.changes.untried and pool.fleet.offering and not queue.paused
    if tried:
        plan_window(plan)
    turns = take_turns(plan.walk, plan.placements)
    backfilled = commit(state, plan, turns, tried=bool(tried))
    if tried and head:
        _resize_window(state, plan, head, backfilled)
    for entry in plan.walk.turned_away:
        turn_away(entry)

    if turns.head is not head:
        queue.set_head(turns.head, tried=True)
    if turns.head is None:
        pool.window.reset()
    _prepare_next(state, pool)


def rebalance(state: State, pool: Pool) -> None:
    if state.connected and not pool.queue.paused and pool.queue.queued:
        pool.fleet.write_off_unoffered(state.revived_at)
        plan = Plan(pool, pool.queue.moment())
        state.alarms.ensure(Alarm.REBALANCE, pool, plan_rebalance(plan))
        commit(state, plan)


def _resize_window(state: State, plan: Plan, head: Entry, backfilled: int) -> None:
    pool, window = plan.pool, plan.pool.window
    used, placed, head_placed = window.size, len(plan.placements), head in plan.placements
    window.resize(head_placed=head_placed)
    figures = used, plan.considered, placed, backfilled, head.id, head_placed, window.size
    state.emit(ReportCycle(state.now, pool.name, *figures))
    refused = plan.considered - placed
    reach = window.size if pool.policy.ends_at_window else window.max
    others_move_up = placed and refused < min(pool.queue.queued, reach)
    if pool.queue.queued and (head_placed or others_move_up):
        pool.changes.note()


def _prepare_next(state: State, pool: Pool) -> None:
    """Act for jobs that have waited long, and ask to be woken when more will have."""
    queue, now, review_at = pool.queue, state.now, math.inf
    if not state.suppressed:
        pool.fleet.write_off_unoffered(state.revived_at)
    if isinstance(queue.ranking, DruRanking):
        review_at = promote_starved(queue, queue.ranking)
        if queue.head and pool.settings.rebalancer.enabled:
            state.alarms.ensure(Alarm.REBALANCE, pool, now + pool.settings.rebalancer.interval)
    if queue.head and pool.window.shrinks and state.connected and not queue.paused:
        plan = Plan(pool, queue.moment())
        review_at = min(review_at, plan_reclaim(plan, queue.head))
        commit(state, plan)
        watch_for_stall(state, pool)
    if queue.head and pool.fleet.any_maintenance:
        closing = MAINTENANCE.next_closing(queue.head.job, pool.fleet, now)
        state.alarms.set(Alarm.HOST_CLOSING, pool, closing)
    state.alarms.set(Alarm.REVIEW, pool, review_at)
    match_demand(state, pool)
    pool.changes.cycle_ran()
    if (
        pool.changes.untried
        and queue.queued
        and queue.head
        and pool.fleet.offering
        and not queue.paused
    ):
        pool.changes.request_cycle()
