"""The scheduling cycle."""

from placement.actions import ReportCycle
from placement.lifecycle.commit import commit
from placement.lifecycle.deadlines import set_deadlines
from placement.lifecycle.offers import review_kept_offers
from placement.lifecycle.state import State
from placement.lifecycle.supply import match_demand
from placement.planning.plan import Plan
from placement.planning.planner import plan_cycle
from placement.planning.pool import Pool
from placement.planning.turns import take_turns
from placement.queue.admission import admit_members, turn_all_away
from placement.queue.entry import Entry


def run_cycle(state: State, pool: Pool) -> None:
    """Rank, plan, commit, resize the window."""
    queue = pool.queue
    _catch_up(state, pool)
    plan = Plan(pool, queue.moment())
    head = next(plan.unplaced(), None)
    if head is not queue.head:
        queue.set_head(head, tried=False)

    active = state.connected and not queue.paused and queue.queued > 0
    placing = active and head is not None and pool.changes.untried and bool(pool.fleet.offering)
    rebalancing = active and state.now >= pool.next_rebalancing
    if active:
        plan_cycle(plan, placing=placing, rebalancing=rebalancing)

    turns = take_turns(plan.ranked(), plan.placements)
    backfilled = commit(state, plan, turns, tried=placing)
    if plan.runnable.turned_away:
        turn_all_away(queue, [entry for entry in plan.runnable.turned_away if not entry.tasks])

    if placing and head:
        _resize_window(state, plan, head, backfilled)
    if turns.head is None:
        pool.window.reset()
    if turns.head is not head:
        queue.set_head(turns.head, tried=True)
    if active:
        set_deadlines(state, plan, rebalanced=rebalancing)
    _close(state, pool)


def _catch_up(state: State, pool: Pool) -> None:
    if state.dependencies.costly:
        state.dependencies.lend_urgency()
    if pool.queue.holding_back:
        admit_members(pool.queue)
    if pool.fleet.awaited and not state.suppressed:
        pool.fleet.write_off_unoffered(state.revived_at)
    pool.queue.refresh()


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
    # If jobs have passed the next head already, its window begins to shrink at once.
    if plan.more_to_try or (head_placed and backfilled):
        plan.pool.changes.note()


def _close(state: State, pool: Pool) -> None:
    if pool.kept_offers:
        review_kept_offers(state, pool)
    was_idle, queue = pool.idle, pool.queue
    match_demand(state, pool)
    pool.changes.cycle_ran(revived=was_idle and not pool.idle)
    if (
        queue.head
        and queue.queued
        and pool.changes.untried
        and pool.fleet.offering
        and not queue.paused
    ):
        pool.changes.request_cycle()
