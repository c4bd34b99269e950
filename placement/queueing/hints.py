"""Waking parked jobs: by queueing hints, and by the flush that backs them up."""

import math
from collections.abc import Iterable
from itertools import takewhile

from placement.actions import Log
from placement.matching.eligibility import describe_error
from placement.matching.rules import GROUP, is_balanced
from placement.model.jobs import Job
from placement.model.resources import NOTHING
from placement.plugins import Change, ChangeKind, Hint
from placement.queueing.admission import on_backoff_over, wake
from placement.queueing.parking import Bays
from placement.scheduling.stall import STALLED
from placement.state.agent import Agent
from placement.state.alarms import Alarm
from placement.state.entry import Entry
from placement.state.pool import Pool
from placement.state.state import State


def announce(
    state: State, pool: Pool, kind: ChangeKind, agent: Agent | None = None, job: Job | None = None
) -> None:
    """Ask whatever refused each parked job, and nothing else, whether this change could help."""
    pool.parking.changes += 1
    if job and job.group and is_balanced(job):
        pool.touch()  # Its queued peers may now use hosts whose offers are no news.
    if not pool.parking.by_hint:
        return
    pool.parking.changed_at = state.now
    state.alarms.ensure(Alarm.FLUSH, pool, state.now + pool.settings.queue.flush_after)
    change = Change(kind, agent.host if agent else None, job, agent.offered if agent else NOTHING)
    woken: dict[Entry, None] = {}
    for hint, bays in pool.parking.by_hint.values():
        for alike in _concerned(hint, bays, change):
            if _could_help(state, hint, next(iter(alike)), change):
                woken |= alike
    for entry in woken:
        wake(state, entry)


def flush(state: State, pool: Pool) -> None:
    """Try long-parked jobs without asking any hint. One that passes shows a hint to be wrong."""
    after, parked = pool.settings.queue.flush_after, pool.parking.since
    for entry in list(takewhile(lambda entry: parked[entry] + after <= state.now, parked)):
        if not any(hint is STALLED for hint in entry.rejected_by):
            entry.flushed = True
            on_backoff_over(state, entry)
    oldest = next(iter(parked.values()), math.inf)
    # Built-in rules change their minds only on a change, and the next one sets this alarm again.
    if oldest <= pool.parking.changed_at or state.plugins or state.settings.extenders:
        state.alarms.set(Alarm.FLUSH, pool, max(oldest + after, state.now + after / 10))
    else:
        state.alarms.cancel(Alarm.FLUSH, pool)


def _concerned(hint: Hint, bays: Bays, change: Change) -> Iterable[dict[Entry, None]]:
    if change.kind not in hint.wakes_on:
        return ()
    if hint is GROUP and change.job:
        peers = bays.get(GROUP.reads(change.job))
        return [peers] if peers else ()
    return bays.values()


def _could_help(state: State, hint: Hint, entry: Entry, change: Change) -> bool:
    try:
        return bool(hint.hint(entry.record.job, change))
    except Exception as error:
        state.tally.hint_errors += 1
        message = f"queueing hint on {change.kind}: {describe_error(hint, error)}"
        state.emit(Log("error", message, entry.id))
        return True
