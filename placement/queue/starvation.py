"""DRU alone ranks a big job behind small ones for ever. This sends it to the front."""

import math

from placement.model.records import StopCause
from placement.queue.accounts import Allowance
from placement.queue.dru import DruRanking
from placement.queue.entry import Entry
from placement.queue.queue import Queue


def promote_starved(queue: Queue, ranking: DruRanking) -> float:
    """Promote each user's long-standing first job. Returns when the next one falls due."""
    now = queue.effects.now
    _note_firsts(ranking, now)
    split = None
    for account, (entry, since) in ranking.firsts.items():
        due = since + queue.settings.queue.starve_after
        if now < due:
            return due
        if entry.promoted_at is None:
            split = split or queue.accounts.equal_split(queue.fleet.supply())
            if queue.accounts.divisors(account, split).dru(ranking.running(account)) < 1:
                entry.note(now, "went to the front, having been its owner's first job for so long")
                queue.promote(entry)
    return math.inf


def _note_firsts(ranking: DruRanking, now: float) -> None:
    out_of_order = False
    for account in ranking.moved:
        lane = ranking.lanes.get(account) if account.queued else None
        first = next((e for e in lane.eligible(Allowance()) if not e.tasks), None) if lane else None
        known = ranking.firsts.get(account)
        if known is None or known[0] is not first:
            ranking.firsts.pop(account, None)
            if first is not None:
                ranking.firsts[account] = first, (since := _first_since(first, now))
                out_of_order |= since < now
    ranking.moved.clear()
    if out_of_order:
        ranking.firsts = dict(sorted(ranking.firsts.items(), key=lambda item: item[1][1]))


def _first_since(entry: Entry, now: float) -> float:
    """Runs that the rebalancer cut short do not restart the clock, or a job might never finish."""
    for attempt in entry.record.attempts:
        if attempt.stop and attempt.stop.cause is StopCause.REBALANCE and attempt.ended_at:
            return attempt.ended_at
    return now
