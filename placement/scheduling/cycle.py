"""The scheduling cycle."""

import math

from placement.actions import ReportCycle
from placement.matching.rules import MAINTENANCE
from placement.preemption.reclaim import reclaim_for_head
from placement.queueing.admission import turn_away
from placement.queueing.dru import DruRanking
from placement.queueing.starvation import promote_starved
from placement.scheduling.backfill import take_turns, upgrade
from placement.scheduling.launching import launch
from placement.scheduling.line import Line
from placement.scheduling.placer import Placer
from placement.scheduling.plan import pack_window
from placement.scheduling.stall import watch_for_stall
from placement.scheduling.suppression import match_demand
from placement.state.alarms import Alarm
from placement.state.entry import Entry
from placement.state.pool import Pool
from placement.state.state import State


def run_cycle(state: State, pool: Pool) -> None:
    """Rank, take the window, pack, flag, upgrade, launch, resize the window."""
    line = Line(state, pool)
    head = next(line.unplaced(), None)
    if head is not pool.head:
        pool.set_head(head, state.now)
        pool.touch()

    can_try = head is not None and pool.untried and pool.fleet.offering and not pool.paused
    placer = pack_window(state, pool, line) if can_try else None
    turns = take_turns(line, placer.placed if placer else ())
    for entry in turns.upgrades:
        upgrade(state, entry)
    if placer and head:
        pool.untried = False
        backfilled = launch(state, placer.placed, turns.in_turn)
        _resize_window(state, pool, head, placer, backfilled)
    for entry in line.turned_away:
        turn_away(state, entry)

    if turns.head is not head:
        pool.set_head(turns.head, state.now)
    if turns.head is None:
        pool.window.reset()
    _look_ahead(state, pool)


def _resize_window(state: State, pool: Pool, head: Entry, placer: Placer, backfilled: int) -> None:
    window, placed, head_placed = pool.window, len(placer.placed), head in placer.placed
    used = window.size
    window.resize(head_placed=head_placed)
    state.emit(
        ReportCycle(
            state.now,
            pool.name,
            used,
            placer.considered,
            placed,
            backfilled,
            head.id,
            head_placed,
            window.size,
        )
    )
    refused = placer.considered - placed
    reach = window.size if pool.settings.policy == "window" else window.max
    others_move_up = placed and refused < min(pool.queued, reach)
    if pool.queued and (head_placed or others_move_up):
        pool.touch()


def _look_ahead(state: State, pool: Pool) -> None:
    """Act for jobs that have waited long, and ask to be woken when more will have."""
    now, review_at = state.now, math.inf
    pool.last_cycle = now
    if not state.suppressed:
        pool.fleet.forget_stale_spare(now, state.revived_at)
    if isinstance(pool.ranking, DruRanking):
        review_at = promote_starved(pool, pool.ranking, now)
        if pool.head and pool.settings.rebalancer.enabled:
            state.alarms.ensure(Alarm.REBALANCE, pool, now + pool.settings.rebalancer.interval)
    if pool.head and pool.window.shrinks and state.connected and not pool.paused:
        review_at = min(review_at, reclaim_for_head(state, pool, pool.head))
        watch_for_stall(state, pool)
    if pool.head and pool.fleet.in_maintenance:
        state.alarms.set(Alarm.HOST_CLOSING, pool, MAINTENANCE.next_closing(pool.head, now))
    state.alarms.set(Alarm.REVIEW, pool, review_at)
    match_demand(state, pool)
    pool.cycle_due = False
    if pool.untried and pool.queued and pool.head and pool.fleet.offering and not pool.paused:
        pool.request_cycle()
