"""The way into the queue, and the two ways out of it short of running: backoff and parking."""

from placement.matching.eligibility import has_a_host, sieve
from placement.matching.rules import EXTENDERS
from placement.model.phrases import no_host_because
from placement.plugins import Hint
from placement.preemption.holds import release_hold
from placement.state.alarms import Alarm, doubled
from placement.state.entry import Entry, Place
from placement.state.state import State

_NONE_LAST_TIME = "its last try found no host"


def enqueue(state: State, entry: Entry) -> None:
    """Put a job that has no live attempt in the queue, unless free resources cannot help it."""
    pool = entry.pool
    if not has_a_host(state, entry):
        turn_away(state, entry)
    elif entry.verdict is None and EXTENDERS in entry.rules:
        pool.put(entry, Place.ASKING)
        state.inquiries.ask_about_hosts(entry)
    else:
        if entry.flushed:
            entry.flushed = False
            state.tally.flush_rescues += bool(pool.fleet.present)
        pool.put(entry, Place.QUEUED)
        pool.touch()


def turn_away(state: State, entry: Entry) -> None:
    """Take out a job that no host will have, or on which a plugin broke."""
    found = sieve(entry, state.now)
    if found.error:
        back_off(state, entry, found.error)
    elif found.capable.any():
        # Something changed while it was being tried, and no hint will be told of that again.
        back_off(state, entry, _NONE_LAST_TIME)
    else:
        park(state, entry, found.hints, no_host_because(found.ruled_out))


def park(state: State, entry: Entry, hints: tuple[Hint, ...], reason: str) -> None:
    _set_back(state, entry, Place.PARKED, reason)
    entry.pool.parking.add(entry, hints, state.now)
    flush_at = state.now + entry.pool.settings.queue.flush_after
    state.alarms.ensure(Alarm.FLUSH, entry.pool, flush_at)


def back_off(state: State, entry: Entry, reason: str) -> None:
    _set_back(state, entry, Place.BACKOFF, reason)
    state.alarms.set(Alarm.BACKOFF, entry, entry.backoff_until)


def wake(state: State, entry: Entry) -> None:
    """Try a parked job again, once its backoff is over. Time spent parked counts towards that."""
    entry.reason = _NONE_LAST_TIME
    entry.pool.put(entry, Place.BACKOFF)
    state.alarms.set(Alarm.BACKOFF, entry, max(state.now, entry.backoff_until))


def on_backoff_over(state: State, entry: Entry) -> None:
    if entry.place is Place.BACKOFF or entry.place is Place.PARKED:
        entry.verdict = None
        enqueue(state, entry)


def _set_back(state: State, entry: Entry, place: Place, reason: str) -> None:
    queue = entry.pool.settings.queue
    entry.setbacks += 1
    entry.backoff_until = state.now + doubled(queue.backoff, entry.setbacks, queue.max_backoff)
    entry.reason = reason
    entry.flushed = False
    entry.inquiry = None
    entry.note(state.now, f"{'parked' if place is Place.PARKED else 'backed off'}: {reason}")
    release_hold(state, entry)
    state.alarms.cancel(Alarm.BACKOFF, entry)
    entry.pool.put(entry, place)
