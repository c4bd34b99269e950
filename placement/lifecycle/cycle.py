"""The scheduling cycle, and the rebalancer's pass."""

import math

from placement.actions import ReportCycle
from placement.alarms import Alarm
from placement.lifecycle.commit import commit
from placement.lifecycle.deadlines import set_deadlines
from placement.lifecycle.offers import review_kept_offers
from placement.lifecycle.state import State
from placement.lifecycle.supply import match_demand
from placement.planning.plan import Plan
from placement.planning.planner import plan_cycle
from placement.planning.pool import Pool
from placement.planning.rebalancer import plan_rebalance
from placement.planning.reclaim import plan_reclaim
from placement.planning.turns import take_turns
from placement.queue.admission import admit_members, turn_all_away
from placement.queue.dru import DruRanking
from placement.queue.entry import Entry
from placement.queue.starvation import promote_starved


def run_cycle(state: State, pool: Pool) -> None:
    """Rank, plan, commit, resize the window."""
    queue = pool.queue
    _catch_up(state, pool)
    plan = Plan(pool, queue.moment())
    head = plan.first_unplaced()
    if head is not queue.head:
        queue.set_head(head, tried=False)

    active = state.connected and not queue.paused
    tried = active and head is not None and pool.changes.untried and bool(pool.fleet.offering)
    if tried:
        plan_cycle(plan)
    elif active and head:
        plan_reclaim(plan, head)

    turns = take_turns(plan.ranked(), plan.placements)
    backfilled = commit(state, plan, turns, tried=tried)
    if plan.vetting.turned_away:
        turn_all_away([entry for entry in plan.vetting.turned_away if not entry.tasks])

    if tried and head:
        _resize_window(state, plan, head, backfilled)
    if turns.head is None:
        pool.window.reset()
    if turns.head is not head:
        queue.set_head(turns.head, tried=True)
    _close(state, plan, new_head=turns.head is not head)


def rebalance(state: State, pool: Pool) -> None:
    queue, passes = pool.queue, pool.passes
    if not (state.connected and pool.rebalances and queue.queued) or queue.paused:
        passes.call_off()
        return
    pool.fleet.write_off_unoffered(state.revived_at)
    plan, for_all = Plan(pool, queue.moment()), state.now >= passes.full_at
    plan_rebalance(plan, None if for_all else queue.news)
    if plan.clearings and not for_all:  # Jobs that have waited longer may have the better claim.
        plan, for_all = Plan(pool, queue.moment()), True
        plan_rebalance(plan)
    commit(state, plan)
    passes.ran(state.now, for_all=for_all, preempted=bool(plan.clearings), retry_at=plan.retry_at)
    state.alarms.set(Alarm.REBALANCE, pool, passes.full_at)


def _catch_up(state: State, pool: Pool) -> None:
    if state.dependencies.costly:
        state.dependencies.lend_urgency()
    if pool.queue.holding_back:
        admit_members(pool.queue)
    if pool.fleet.awaited and not state.suppressed:
        pool.fleet.write_off_unoffered(state.revived_at)


def _resize_window(state: State, plan: Plan, head: Entry, backfilled: int) -> None:
    window, head_placed = plan.pool.window, head in plan.placements
    used, placed = window.size, len(plan.placements)
    window.resize(head_placed=head_placed)
    considered, name = max(plan.considered, placed), plan.pool.name
    state.emit(
        ReportCycle(
            state.now, name, used, considered, placed, backfilled, head.id, head_placed, window.size
        )
    )
    if plan.more_to_try:
        plan.pool.changes.note()


def _close(state: State, plan: Plan, *, new_head: bool) -> None:
    pool, queue, starves_at = plan.pool, plan.pool.queue, math.inf
    promoted = len(queue.front)
    if isinstance(queue.ranking, DruRanking):
        starves_at = promote_starved(queue, queue.ranking, short_first=pool.policy.least_work_first)
    set_deadlines(state, plan, starves_at, new_head=new_head)
    if pool.kept_offers:
        review_kept_offers(state, pool)
    was_idle = pool.idle
    match_demand(state, pool)
    pool.changes.cycle_ran(revived=was_idle and not pool.idle)
    untried = pool.changes.untried and pool.fleet.offering and not queue.paused
    # A promoted job is the new head, which may reclaim even with no offer in hand.
    if queue.queued and queue.head and (untried or len(queue.front) > promoted):
        pool.changes.request_cycle()
