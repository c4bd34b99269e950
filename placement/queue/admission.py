"""The way into the queue, and the two ways out of it short of running: backoff and parking."""

from placement.alarms import Alarm, doubled
from placement.model.phrases import no_host_because
from placement.plugins import Hint
from placement.queue.entry import Entry, Status
from placement.rules.eligibility import any_capable, is_static, sieve, static_mask
from placement.rules.filters import EXTENDERS
from placement.rules.request import Moment

_NONE_LAST_TIME = "its last try found no host"


def enqueue(entry: Entry) -> None:
    """Put a job that has no live attempt in the queue, unless free resources cannot help it."""
    queue = entry.queue
    if not has_a_host(entry, queue.moment()):
        turn_away(entry)
    elif entry.verdict is None and EXTENDERS in entry.rules:
        queue.move(entry, Status.ASKING)
        queue.inquiries.ask_about_hosts(entry, queue.fleet)
    else:
        if entry.flushed:
            entry.flushed = False
            queue.effects.tally.flush_rescues += bool(queue.fleet.by_id)
        queue.move(entry, Status.QUEUED)


def has_a_host(entry: Entry, moment: Moment) -> bool:
    """Whether free resources could help it. With no host known yet, that is all it lacks."""
    fleet = entry.queue.fleet
    if not fleet.by_id:
        return True
    if not is_static(entry, moment):
        return any_capable(entry, moment)
    if not fleet.could_hold(entry.need, static_mask(entry, moment)):
        return False
    entry.vetted = fleet.version
    return True


def turn_away(entry: Entry) -> None:
    """Take out a job that no host will have, or on which a plugin broke."""
    found = sieve(entry, entry.queue.moment())
    if found.error:
        back_off(entry, found.error)
    elif found.capable.any():
        # Something changed while it was being tried, and no hint will be told of that again.
        back_off(entry, _NONE_LAST_TIME)
    else:
        park(entry, found.hints, no_host_because(found.ruled_out))


def park(entry: Entry, hints: tuple[Hint, ...], reason: str) -> None:
    queue, effects = entry.queue, entry.queue.effects
    _set_back(entry, Status.PARKED, reason)
    queue.parking.add(entry, hints, effects.now)
    effects.alarms.ensure(Alarm.FLUSH, queue, effects.now + queue.settings.queue.flush_after)


def back_off(entry: Entry, reason: str) -> None:
    _set_back(entry, Status.BACKOFF, reason)
    entry.queue.effects.alarms.set(Alarm.BACKOFF, entry, entry.backoff_until)


def back_off_after_failure(entry: Entry, tries: int, reason: str) -> None:
    """Or a job that fails at once would go round and round at the front of the queue."""
    entry.promoted_at, entry.setbacks = None, tries - 1
    back_off(entry, f"attempt {tries} ended: {reason}")


def wake(entry: Entry) -> None:
    """Try a parked job again, once its backoff is over. Time spent parked counts towards that."""
    effects = entry.queue.effects
    entry.reason = _NONE_LAST_TIME
    entry.queue.move(entry, Status.BACKOFF)
    effects.alarms.set(Alarm.BACKOFF, entry, max(effects.now, entry.backoff_until))


def try_again(entry: Entry) -> None:
    if entry.status is Status.BACKOFF or entry.status is Status.PARKED:
        entry.forget_extenders(verdict=True)
        enqueue(entry)


def _set_back(entry: Entry, status: Status, reason: str) -> None:
    queue, now = entry.queue, entry.queue.effects.now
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
