"""DRU alone ranks a big job behind small ones for ever. This finds those to send to the front."""

import math
from itertools import islice

from placement.model.records import StopCause
from placement.model.resources import total
from placement.queue.accounts import Allowance
from placement.queue.dru import DruRanking, Lane
from placement.queue.entry import Entry, Status
from placement.queue.queue import Queue

_GIVES_WAY = 50
"""A starved job lets later ones go first for so many times what its batch has shown to take."""
_LONGEST_GIVING_WAY = 7 * 86400.0


def promote_starved(queue: Queue, ranking: DruRanking, *, short_first: bool) -> float:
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
    for first in starved:
        if first.promoted_at is None:
            first.note(now, "went to the front, having been its owner's first job for so long")
            gives_way = _gives_way(first, now) if short_first and not first.record.attempts else 0
            queue.promote(first, gives_way=gives_way)
        lane = ranking.lanes[first.account]
        if first.gives_way and (shorter := _shorter_job(first, lane, now)):
            shorter.note(now, f"went to the front, before job {first.id}, whose batch runs longer")
            queue.promote(shorter, gives_way=_gives_way(shorter, now))
            lane.went_ahead = shorter
        elif lane.went_ahead and lane.went_ahead.status is not Status.QUEUED:
            lane.went_ahead = None
        del ranking.firsts[first.account]
    return next_due


def _shorter_job(first: Entry, lane: Lane, now: float) -> Entry | None:
    """An equally urgent job of its owner that would come before it at the front."""
    room = first.due_at_front - now
    if lane.went_ahead and lane.went_ahead.status is Status.QUEUED:
        room = min(room, lane.went_ahead.due_at_front - now)
    best, best_due = None, math.inf
    for entry in islice(lane.eligible(Allowance()), first.queue.settings.window.max):
        if entry.tasks or entry.promoted_at is not None:
            continue
        if entry.priority < first.priority or entry.record.submitted_at >= best_due:
            break
        gives_way = _gives_way(entry, now)
        due = entry.record.submitted_at + gives_way
        # Much smaller jobs get by as backfill, and a stream of them must not use up its turns.
        if gives_way < room and due < best_due and total([entry.total] * 2).covers(first.total):
            best, best_due = entry, due
    return best


def _gives_way(entry: Entry, now: float) -> float:
    """By its batch alone: one that was judged by earlier jobs might never get to show itself."""
    return min(_GIVES_WAY * entry.batch.run_time(now), _LONGEST_GIVING_WAY)


def _note_firsts(queue: Queue, ranking: DruRanking) -> None:
    out_of_order, allowance = False, Allowance()
    for account in ranking.moved:
        first = None
        for entry in ranking.lanes[account].eligible(allowance) if account.queued else ():
            if not entry.tasks:
                first = entry
                break
        # One that gives way at the front may yet be joined by a shorter job of its owner.
        if first and first.promoted_at is not None and not first.gives_way:
            first = None
        known = ranking.firsts.get(account)
        if known is None or known[0] is not first:
            ranking.firsts.pop(account, None)
            if first is not None:
                since = _first_since(queue, first)
                if first.gives_way and ranking.lanes[account].went_ahead:
                    since -= queue.settings.queue.starve_after  # The next follows without a pause.
                ranking.firsts[account] = first, since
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
