"""After a cycle: when the passing of time alone will call for another."""

import math

from placement.alarms import Alarm
from placement.lifecycle.stall import watch_for_stall
from placement.lifecycle.state import State
from placement.planning.plan import Plan
from placement.rules.filters import MAINTENANCE


def set_deadlines(state: State, plan: Plan, *, rebalanced: bool) -> None:
    """Each alarm runs a cycle. RETRY also has it try the offers again that it has tried already."""
    pool, queue, now, alarms = plan.pool, plan.pool.queue, state.now, state.alarms
    head, reclaim_at, rebalance_at = queue.head, plan.reclaim_at, pool.next_rebalancing
    if not queue.queued:
        rebalance_at = math.inf
    elif rebalanced:
        pool.note_rebalancing(now)
        rebalance_at = max(plan.rebalance_at, pool.next_rebalancing)
    alarms.set(Alarm.REBALANCE, pool, rebalance_at)
    if head and pool.window.shrinks:
        watch_for_stall(state, pool)
        due = head.queued_at + pool.settings.backfill.reclaim_after
        if plan.placements and queue.backfilled and pool.reclaims and due > now:
            reclaim_at = min(reclaim_at, due)
    alarms.set(Alarm.RECLAIM, pool, reclaim_at)
    retry_at = plan.retry_at if head else math.inf
    if head and pool.fleet.any_maintenance:
        retry_at = min(retry_at, MAINTENANCE.next_closing(head.job, pool.fleet, now))
    if plan.considered or retry_at < math.inf:
        alarms.set(Alarm.RETRY, pool, retry_at)
