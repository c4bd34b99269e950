"""After a cycle: when the passing of time alone will call for another, or for the rebalancer."""

import math

from placement.alarms import Alarm
from placement.lifecycle.stall import watch_for_stall
from placement.lifecycle.state import State
from placement.planning.plan import Plan
from placement.rules.filters import MAINTENANCE


def set_deadlines(state: State, plan: Plan, starves_at: float, *, new_head: bool) -> None:
    """REVIEW runs a cycle. RETRY also has it try the offers again that it has tried already."""
    pool, queue, now, alarms = plan.pool, plan.pool.queue, state.now, state.alarms
    head, review_at = queue.head, min(starves_at, plan.reclaim_at)
    if queue.queued and pool.rebalances:
        alarms.bring_forward(Alarm.REBALANCE, pool, pool.passes.schedule(now))
    if head and pool.window.shrinks and state.connected and not queue.paused:
        if queue.backfilled and (new_head or plan.placements):
            due = now + pool.settings.backfill.reclaim_after - queue.head_wait(now)
            review_at = min(review_at, due if due > now or new_head else math.inf)
        watch_for_stall(state, pool)
    retry_at = plan.retry_at if head else math.inf
    if head and pool.fleet.any_maintenance:
        retry_at = min(retry_at, MAINTENANCE.next_closing(head.job, pool.fleet, now))
    set_alarm = alarms.bring_forward if plan.partial else alarms.set
    set_alarm(Alarm.REVIEW, pool, review_at)
    if plan.considered or retry_at < math.inf:
        set_alarm(Alarm.RETRY, pool, retry_at)
