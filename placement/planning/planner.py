"""One cycle's plan. In rank order each job starts, or else claims room, or else guards it."""

import math
from collections.abc import Iterator
from itertools import chain, islice

from placement.planning.backfill import Backfill
from placement.planning.claims import Claims
from placement.planning.guards import Guards
from placement.planning.plan import Plan
from placement.planning.timeline import LATE
from placement.queue.entry import Entry

NEAR_THE_FRONT = 32
"""Beyond so many jobs, and beyond the window, those that cannot fit are skipped by shape."""


def plan_cycle(plan: Plan, *, placing: bool, rebalancing: bool) -> None:
    """Unless `placing`, no offer is tried. Unless `rebalancing`, only the head may claim."""
    pool, queue = plan.pool, plan.unplaced()
    if placing:
        for claimant in plan.claimants:
            plan.considered += bool(plan.place_on_claim(claimant))
        if pool.fleet.fitness == "aligned":
            for table in pool.fleet.tables().values():
                table.expect(
                    job.need for job in chain(pool.queue.shapes.of, pool.queue.shapes.unfiled)
                )
    claims = Claims(plan, guards := Guards(plan), rebalancing=rebalancing)
    for position, entry in enumerate(queue):
        if position == pool.window.max:
            plan.more_to_try = True
            return
        plan.considered += placing
        if not (placing and plan.place(entry)):
            if pool.policy.lets_pass:
                _plan_behind(entry, position, queue, guards, claims, placing=placing)
            break
    claims.conclude()


def _plan_behind(
    head: Entry,
    position: int,
    queue: Iterator[Entry],
    guards: Guards,
    claims: Claims,
    *,
    placing: bool,
) -> None:
    plan, pool = claims.plan, claims.plan.pool
    if not claims.weigh(head, is_head=True):
        guards.add(head)
    if placing:
        pool.queue.shapes.file()
        plan.more_to_try |= bool(pool.queue.shapes.unfiled)
    backfill, seen = Backfill(plan, guards, pool.queue.shapes if placing else ()), {head}

    def in_rank() -> Iterator[tuple[Entry, bool]]:
        """Each job behind the head that may start, claim or guard, and if it is in the window."""
        within, shape_of = pool.window.size - position - 1, pool.queue.shapes.of
        for behind, entry in enumerate(islice(queue, max(within, NEAR_THE_FRONT))):
            seen.add(entry)
            if claims.rebalancing or guards.has_room or shape_of.get(entry) in backfill.open:
                yield entry, behind < within
        if backfill.open and len(seen) > NEAR_THE_FRONT:
            for entry in backfill.far_back(to_guard=not guards.are_complete()):
                if entry not in seen and plan.runnable.includes(entry):
                    yield entry, False

    if backfill.open:
        guards.current()
    jobs = in_rank()
    while backfill.open or (claims.rebalancing and not guards.may_be_complete()):
        entry, in_window = next(jobs, (None, False))
        if entry is None:
            break
        if len(plan.placements) >= pool.window.max:
            plan.more_to_try = True
            break
        if not (backfill.place(entry, in_window=in_window) or claims.weigh(entry)):
            guards.add(entry, even_with_room=entry.job.backfill)
    if backfill.open and pool.reclaims:  # A task that outlives its time lets longer jobs pass.
        begin = (guard.start.at for guard in plan.guards if guard.start.at > plan.now)
        plan.retry_at = min(begin, default=math.inf) + LATE
