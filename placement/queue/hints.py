"""Waking parked jobs: by queueing hints, and by the flush that backs them up."""

import math
from collections.abc import Iterable
from itertools import takewhile

from placement.actions import Log
from placement.alarms import Alarm
from placement.cluster.agent import Agent
from placement.effects import Effects
from placement.model.jobs import Job
from placement.model.resources import NOTHING
from placement.plugins import Change, ChangeKind, Hint
from placement.queue.admission import try_again, wake
from placement.queue.entry import Entry
from placement.queue.parking import Alike
from placement.queue.queue import Queue
from placement.rules.filters import GROUP, is_balanced
from placement.rules.request import PLUGIN_ERRORS, describe_error

_SHORTEST_FLUSH = 1.0


class _Stalled(Hint):
    wakes_on = frozenset({ChangeKind.LARGER_OFFER})

    def hint(self, job: Job, change: Change) -> bool:
        host = change.host
        return (
            host is not None
            and change.offered.covers(job.resources)
            and all(constraint.soft or constraint.allows(host) for constraint in job.constraints)
        )


STALLED = _Stalled()
"""For a head that was set aside because other frameworks have its hosts."""


def announce(
    queue: Queue, kind: ChangeKind, agent: Agent | None = None, job: Job | None = None
) -> None:
    """Ask whatever refused each parked job, and nothing else, whether this change could help."""
    queue.fleet.changes.announced += 1
    if job and job.group and is_balanced(job):
        queue.fleet.changes.note()  # Its queued peers may now use hosts whose offers are no news.
    if not queue.parking.by_hint:
        return
    now = queue.parking.changed_at = queue.effects.now
    queue.effects.alarms.ensure(Alarm.FLUSH, queue, now + queue.settings.queue.flush_after)
    change = Change(kind, agent.host if agent else None, job, agent.offered if agent else NOTHING)
    woken: dict[Entry, None] = {}
    for hint, by_reading in queue.parking.by_hint.values():
        for alike in _concerned(hint, by_reading, change):
            if _could_help(queue.effects, hint, next(iter(alike)), change):
                woken |= alike
    for entry in woken:
        wake(queue, entry)


def wake_refused_by(queue: Queue, rules: Iterable[Hint]) -> None:
    """For a change that only these rules can see."""
    filed = filter(None, map(queue.parking.by_hint.get, map(id, rules)))
    parked = (entry for _, by_reading in filed for alike in by_reading.values() for entry in alike)
    for entry in dict.fromkeys(parked):
        wake(queue, entry)


def flush(queue: Queue, *, outside_rules: bool) -> None:
    """Try long-parked jobs without asking any hint. One that passes shows a hint to be wrong."""
    after, parked, now = queue.settings.queue.flush_after, queue.parking.since, queue.effects.now
    for entry in list(takewhile(lambda entry: parked[entry] + after <= now, parked)):
        if not any(hint is STALLED for hint in entry.rejected_by):
            entry.flushed = True
            try_again(queue, entry)
    oldest = next(iter(parked.values()), math.inf)
    # Built-in rules change their minds only on a change, and the next one sets this alarm again.
    again = oldest <= queue.parking.changed_at or outside_rules
    at = max(oldest + after, now + max(after / 10, _SHORTEST_FLUSH)) if again else math.inf
    queue.effects.alarms.set(Alarm.FLUSH, queue, at)


def _concerned(hint: Hint, by_reading: dict[object, Alike], change: Change) -> Iterable[Alike]:
    if change.kind not in hint.wakes_on:
        return ()
    if hint is GROUP and change.job:
        peers = by_reading.get(GROUP.reads(change.job))
        return [peers] if peers else ()
    return by_reading.values()


def _could_help(effects: Effects, hint: Hint, entry: Entry, change: Change) -> bool:
    try:
        return bool(hint.hint(entry.job, change))
    except PLUGIN_ERRORS as error:
        effects.tally.hint_errors += 1
        message = f"queueing hint on {change.kind}: {describe_error(hint, error)}"
        effects.emit(Log("error", message, entry.id))
        return True
