"""One pass over the window."""

from collections.abc import Iterator
from itertools import chain, islice

from placement.planning.lookahead import pass_without_delaying
from placement.planning.plan import Plan
from placement.planning.reclaim import plan_reclaim
from placement.queue.entry import Entry
from placement.rules.eligibility import capable


def plan_window(plan: Plan) -> None:
    pool, policy = plan.pool, plan.pool.policy
    for job_id, claim in pool.fleet.claims.items():
        if not claim.launched:
            plan.place_on_claim(pool.jobs[job_id])
    for table in pool.fleet.tables().values():
        ranking = pool.queue.order(plan.allowance)
        table.expect(entry.need for entry in islice(ranking, pool.window.max))

    size = pool.window.size
    waiting = islice(plan.walk.unplaced(), pool.window.max)
    plan.guarded = None
    for position, entry in enumerate(waiting, 1 if pool.queue.head in plan.placements else 0):
        if position >= size and policy.ends_at_window:
            break
        if plan.place(entry):
            continue
        if policy.shrinks and not plan.placements and plan.walk.starts_with(entry):
            # Now rather than after the pass, or a job could start there only to be killed.
            plan_reclaim(plan, entry)
        within = max(0, size - position - 1)
        if policy.goes_by_limits:
            pass_without_delaying(plan, entry, waiting, within)
        elif policy.lets_pass:
            _pass_within_window(plan, entry, waiting, within)
        break


def _pass_within_window(plan: Plan, blocked: Entry, behind: Iterator[Entry], within: int) -> None:
    """Jobs within the window may go anywhere; the rest only where the head never could."""
    for entry in islice(behind, within):
        if entry.may_backfill:
            plan.place(entry)
    first = next(behind, None) if blocked is plan.pool.queue.head else None
    if first is None:
        return
    unguarded = ~capable(blocked, plan.moment)
    if any(unguarded[agent.row] for agent in plan.fleet.offering):
        for entry in chain([first], behind):
            if entry.may_backfill:
                plan.place(entry, unguarded)
