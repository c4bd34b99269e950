"""One pass of the packer over the window. Policies differ in who may pass a blocked job."""

from collections.abc import Iterator
from itertools import chain, islice

from placement.matching.eligibility import capable
from placement.preemption.reclaim import reclaim_for_head
from placement.scheduling.line import Line
from placement.scheduling.lookahead import pass_without_delaying
from placement.scheduling.placer import Placer
from placement.state.entry import Entry
from placement.state.pool import Pool
from placement.state.state import State


def pack_window(state: State, pool: Pool, line: Line) -> Placer:
    placer = Placer(state, pool)
    for claimant in pool.claimants:
        if claimant.agent is None:
            placer.place_on_held_host(claimant)
    for table in pool.fleet.tables.values():
        table.expect(entry.need for entry in islice(pool.ranking, pool.window.max))

    policy, size = pool.settings.policy, pool.window.size
    waiting = islice(line.unplaced(), pool.window.max)
    pool.guarded = None
    for position, entry in enumerate(waiting, start=1 if pool.head in placer.placed else 0):
        if position >= size and policy == "window":
            break
        if placer.place(entry):
            continue
        if pool.window.shrinks and not placer.placed and line.starts_with(entry):
            # Now rather than after the pass, or a job could start there only to be killed.
            reclaim_for_head(state, pool, entry)
            pool.fleet.prepare_tables()
        within = max(0, size - position - 1)
        if policy in ("window", "greedy"):
            _pass_within_window(state, placer, entry, waiting, within)
        elif policy != "fcfs":
            pass_without_delaying(state, placer, entry, waiting, within)
        break
    return placer


def _pass_within_window(
    state: State, placer: Placer, blocked: Entry, behind: Iterator[Entry], within: int
) -> None:
    """Jobs within the window may go anywhere; the rest only where the head never could."""
    pool = blocked.pool
    for entry in islice(behind, within):
        if entry.may_backfill:
            placer.place(entry)
    first = next(behind, None) if blocked is pool.head else None
    if first is None:
        return
    unguarded = ~capable(state, blocked)
    if any(unguarded[agent.row] for agent in pool.fleet.offering):
        for entry in chain([first], behind):
            if entry.may_backfill:
                placer.place(entry, unguarded)
