"""The way into the queue, and the two ways out of it short of running: backoff and parking."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from placement.alarms import Alarm, doubled
from placement.model.constraints import Group, GroupRule
from placement.model.phrases import no_host_because
from placement.plugins import Hint
from placement.queue.entry import NONE_LAST_TIME, Entry, Status
from placement.queue.queue import Queue
from placement.rules.eligibility import any_capable, capable, is_static, rule_out, static_mask
from placement.rules.filters import EXTENDERS, GROUP
from placement.rules.request import Moment

_EFFORT_PER_EVENT = 50_000
"""Some hundredths of a second. A request takes several turns of the loop, each behind an event."""
_JUDGED_AT_ONCE = 300


def enqueue(queue: Queue, entry: Entry) -> None:
    """Put a job that has no live attempt in the queue, unless free resources cannot help it."""
    if not _is_known_to_fit(queue, entry) and not has_a_host(queue, entry, queue.moment()):
        turn_away(queue, entry)
    elif entry.verdict is None and EXTENDERS in entry.rules:
        queue.move(entry, Status.ASKING)
        queue.inquiries.ask_about_hosts(entry, queue.fleet)
    elif (members := queue.members_of(entry)) and not members.admits(entry):
        queue.fleet.release(entry.id)
        queue.move(entry, Status.CAPPED)
    else:
        if entry.flushed:
            entry.flushed = False
            queue.effects.tally.flush_rescues += bool(queue.fleet.by_id)
        queue.move(entry, Status.QUEUED)


def has_a_host(queue: Queue, entry: Entry, moment: Moment) -> bool:
    """Whether free resources could help it. With no host known yet, that is all it lacks."""
    fleet = queue.fleet
    if not fleet.by_id:
        return True
    if entry.job.constraints and _too_much_work(queue, entry):
        return False
    if not is_static(entry, moment):
        return any_capable(entry, moment)
    if not (
        any_capable(entry, moment)
        if entry.job.gang > 1
        else fleet.could_hold(entry.need, static_mask(entry, moment))
    ):
        return False
    entry.had_host_in = fleet.version
    return True


def turn_away(queue: Queue, entry: Entry) -> None:
    """Take out a job that no host will have, or on which a plugin broke."""
    members = queue.members_of(entry)
    if members and entry.shape() in members.crowded_out:
        _crowd_out(queue, entry)
        return
    if entry.job.constraints and _too_much_work(queue, entry):
        _postpone(queue, entry)
        return
    found = rule_out(entry, queue.moment())
    if found.error:
        back_off(queue, entry, found.error)
    elif found.capable.any():
        # Something changed while it was being tried, and no hint will be told of that again.
        back_off(queue, entry, NONE_LAST_TIME)
    elif found.hints[-1:] == (GROUP,) and not (entry.filters or entry.extenders):
        entry.note(queue.effects.now, f"parked: {no_host_because(found.ruled_out)}")
        _crowd_out(queue, entry)
    else:
        park(queue, entry, found.hints, no_host_because(found.ruled_out))


def turn_all_away(queue: Queue, entries: Sequence[Entry]) -> None:
    for count, entry in enumerate(entries):
        (turn_away if count < _JUDGED_AT_ONCE or entry.job.group else _postpone)(queue, entry)


def test_more_constraints(queue: Queue) -> None:
    for entry in [*islice(queue.untested, _JUDGED_AT_ONCE)]:
        if _too_much_work(queue, entry):
            break
        queue.move(entry, Status.NONE)
        queue.fleet.attributes.hard(entry.job.constraints)
        enqueue(queue, entry)
    if queue.untested:
        queue.effects.alarms.set(Alarm.CONSTRAINT_TESTS, queue, queue.effects.now)


def admit_members(queue: Queue) -> None:
    """Let in as many of each group's waiting members as could now start, and no more."""
    for members in list(queue.holding_back):
        if members.tried_at != (versions := (queue.fleet.version, members.version)):
            members.tried_at = versions
            for alike in list(members.crowded_out.values()):
                for entry in alike[: _places_for(queue, alike[0], members.group, len(alike))]:
                    queue.move(entry, Status.NONE)
                    enqueue(queue, entry)
        while members.capped and members.active < members.group.max_running:
            queue.move(members.capped[0], Status.QUEUED)
        if not (members.capped or members.crowded_out):
            del queue.holding_back[members]


def park(queue: Queue, entry: Entry, hints: tuple[Hint, ...], reason: str) -> None:
    effects = queue.effects
    _set_back(queue, entry, Status.PARKED, reason)
    queue.parking.add(entry, hints, effects.now)
    effects.alarms.ensure(Alarm.FLUSH, queue, effects.now + queue.settings.queue.flush_after)


def back_off(queue: Queue, entry: Entry, reason: str) -> None:
    _set_back(queue, entry, Status.BACKOFF, reason)
    queue.effects.alarms.set(Alarm.BACKOFF, entry, entry.backoff_until)


def set_aside(queue: Queue, entry: Entry, reason: str) -> None:
    """A backoff that no time ends."""
    entry.reason, entry.backoff_until = reason, -math.inf
    entry.note(queue.effects.now, reason)
    queue.withdraw(entry, Status.BACKOFF)


def back_off_after_failure(queue: Queue, entry: Entry, tries: int, reason: str) -> None:
    """Or a job that fails at once would go round and round at the front of the queue."""
    entry.setbacks = tries - 1
    back_off(queue, entry, f"attempt {tries} ended: {reason}")


def wake(queue: Queue, entry: Entry) -> None:
    """Try a parked job again, once its backoff is over. Time spent parked counts towards that."""
    effects = queue.effects
    entry.reason = NONE_LAST_TIME
    queue.move(entry, Status.BACKOFF)
    effects.alarms.set(Alarm.BACKOFF, entry, max(effects.now, entry.backoff_until))


def try_again(queue: Queue, entry: Entry) -> None:
    if entry.status is Status.BACKOFF or entry.status is Status.PARKED:
        entry.forget_extenders(verdict=True)
        enqueue(queue, entry)


def _set_back(queue: Queue, entry: Entry, status: Status, reason: str) -> None:
    now = queue.effects.now
    entry.setbacks += 1
    rules = queue.settings.queue
    entry.backoff_until = now + doubled(rules.backoff, entry.setbacks, rules.max_backoff)
    entry.reason = reason
    entry.flushed = False
    entry.forget_extenders()
    entry.note(now, f"{'parked' if status is Status.PARKED else 'backed off'}: {reason}")
    queue.fleet.release(entry.id)
    queue.effects.alarms.cancel(Alarm.BACKOFF, entry)
    queue.move(entry, status)


def _postpone(queue: Queue, entry: Entry) -> None:
    entry.reason = "its constraints are still being tested"
    queue.withdraw(entry, Status.BACKOFF)
    queue.untested[entry] = None
    queue.effects.alarms.ensure(Alarm.CONSTRAINT_TESTS, queue, queue.effects.now)


def _crowd_out(queue: Queue, entry: Entry) -> None:
    entry.flushed = False
    queue.fleet.release(entry.id)
    queue.move(entry, Status.CROWDED_OUT)


def _places_for(queue: Queue, entry: Entry, group: Group, waiting: int) -> int:
    if queue.fleet.any_maintenance:
        return waiting  # Their limits differ, and so may their hosts.
    hosts = capable(entry, queue.moment())
    if group.rule is not GroupRule.UNIQUE:
        return waiting if hosts.any() else 0
    return len(np.unique(queue.fleet.attributes.codes(group.attribute)[hosts]))


def _too_much_work(queue: Queue, entry: Entry) -> bool:
    """Patterns are tried on every host, so thousands of new ones would hold up the event."""
    index = queue.fleet.attributes
    if queue.effort_before[0] != queue.effects.events:
        queue.effort_before = queue.effects.events, index.effort
    spent = index.effort - queue.effort_before[1]
    return spent > _EFFORT_PER_EVENT and not index.knows(entry.job.constraints)


def _is_known_to_fit(queue: Queue, entry: Entry) -> bool:
    """The common case, without the cost of asking the rules."""
    fleet = queue.fleet
    if not entry.plain or fleet.any_maintenance or not fleet.could_hold(entry.need, None):
        return False
    entry.had_host_in = fleet.version
    return True
