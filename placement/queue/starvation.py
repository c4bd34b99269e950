"""DRU alone ranks a big job behind small ones for ever. This finds those to send to the front."""

import math

from placement.model.records import StopCause
from placement.queue.accounts import Allowance
from placement.queue.dru import DruRanking
from placement.queue.entry import Entry
from placement.queue.queue import Queue


def promote_starved(queue: Queue, ranking: DruRanking) -> float:
    """Promote each user's long-standing first job. Returns when the next one falls due."""
    now, accounts, starved = queue.effects.now, queue.accounts, []
    if ranking.moved:
        _note_firsts(queue, ranking)
    next_due, split = math.inf, None
    for account, (entry, since) in ranking.firsts.items():
        if now < (due := since + queue.settings.queue.starve_after):
            next_due = due
            break
        split = split or accounts.equal_split(queue.fleet.supply())
        if accounts.divisors(account, split).dru(ranking.running(account)) < 1:
            starved.append(entry)
    for entry in starved:
        entry.note(now, "went to the front, having been its owner's first job for so long")
        queue.promote(entry)
        del ranking.firsts[entry.account]
    return next_due


def _note_firsts(queue: Queue, ranking: DruRanking) -> None:
    out_of_order, allowance = False, Allowance()
    for account in ranking.moved:
        first = None
        for entry in ranking.lanes[account].eligible(allowance) if account.queued else ():
            if not entry.tasks:
                first = entry
                break
        known = ranking.firsts.get(account)
        if known is None or known[0] is not first or first.promoted_at is not None:
            ranking.firsts.pop(account, None)
            if first is not None and first.promoted_at is None:
                ranking.firsts[account] = first, (since := _first_since(queue, first))
                out_of_order |= since < queue.effects.now
    ranking.moved.clear()
    if out_of_order:
        ranking.firsts = dict(sorted(ranking.firsts.items(), key=lambda item: item[1][1]))


def _first_since(queue: Queue, entry: Entry) -> float:
    """Runs that the rebalancer cut short do not restart the clock, or a job might never finish."""
    for attempt in entry.record.attempts:
        if attempt.stop and attempt.stop.cause is StopCause.REBALANCE and attempt.ended_at:
            return attempt.ended_at
    return queue.waiting_since(entry, entry.account.tasks)
