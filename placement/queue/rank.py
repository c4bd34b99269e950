"""The one rank: short jobs go first, waiting earns a place, and heavy use costs one.

    due = clock + min(3 * expected run time, a day) + a day * log2(1 + (DRU + remembered DRU) / 2)

Jobs whose DRU is below 1 go first, and within each of the two classes the earliest due time.
Before both go those that their team's guarantee has room for.
"""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import tee
from math import inf, log2, nextafter
from typing import NamedTuple

from placement.model.resources import Resources
from placement.model.units import DAY
from placement.queue.accounts import Account
from placement.queue.entry import Entry
from placement.queue.usage import WHOLE_SHARE, Divisors

_MOST_CREDIT = 2 * DAY
"""For waiting behind the owner's other jobs. Without a bound, an old backlog would shut all out."""

Ranked = tuple[int, float, int, str, Entry]
"""Its class, its due time, what breaks ties, and the job."""
_GUARANTEED = -1
"""The class before those whose DRU is below 1, which is False, and the rest, which is True."""


class Usage(NamedTuple):
    """What an account has, had and should have."""

    used: Resources
    remembered: float
    """As a DRU."""
    share: Divisors


def clock(entry: Entry, now: float) -> float:
    first_since = entry.first_since if entry.first_since < now else now
    submitted_at, earliest = entry.record.submitted_at, first_since - _MOST_CREDIT
    return submitted_at if submitted_at > earliest else earliest


def delay_for_length(expected_runtime: float) -> float:
    return 3 * expected_runtime if 3 * expected_runtime < DAY else DAY


def delay_for_usage(dru: float, remembered: float) -> float:
    return DAY * log2(1 + (dru + remembered) / 2)


def with_dru(line: Iterable[Entry], usage: Usage) -> Iterator[tuple[Entry, float]]:
    """Each job's DRU counts its owner's tasks and the jobs ahead of it, but not the job itself."""
    share_cpus, share_mem, share_gpus = usage.share
    cpus, mem, _, gpus, _, _ = usage.used
    dru = 0.0
    for entry in line:
        own_cpus, own_mem, _, own_gpus, _, _ = entry.total
        if entry.tasks:
            cpus, mem, gpus = cpus - own_cpus, mem - own_mem, gpus - own_gpus
        dru = max(dru, cpus / share_cpus, mem / share_mem, gpus / share_gpus)
        yield entry, dru
        cpus, mem, gpus = cpus + own_cpus, mem + own_mem, gpus + own_gpus


def by_rank(
    line: Iterable[Entry], usage: Usage, now: float, shortest: float, lookahead: int
) -> Iterator[Ranked]:
    """One user's jobs, which come by priority and then by age. None runs less than `shortest`.

    Down the line the clock and the DRU only grow. So it is read only as far as a later job could
    still be due sooner, and never more than `lookahead` jobs ahead.
    """
    read: list[Ranked] = []
    remembered, least_delay = usage.remembered, delay_for_length(shortest)
    priority, base = None, -inf
    latest = floor = -inf
    for entry, dru in with_dru(line, usage):
        if entry.priority != priority:  # No job is due before one of a higher priority.
            priority, base, floor = entry.priority, -inf, nextafter(latest, inf)
        beyond = dru >= WHOLE_SHARE
        base = max(base, clock(entry, now) + delay_for_usage(dru, remembered))
        due = max(base + delay_for_length(entry.expected_runtime()), floor)
        if due > latest:
            latest = due
        heappush(read, (beyond, due, entry.number, entry.id, entry))
        any_later = beyond, max(base + least_delay, floor), entry.number + 1
        while read and (read[0] < any_later or len(read) >= lookahead):
            yield heappop(read)
    while read:
        yield heappop(read)


def by_team_rank(
    members: Iterator[Ranked], team: Account, usage: Usage, now: float
) -> Iterator[Ranked]:
    """A team's jobs keep the order of their merge, and rank among others by the team's usage."""
    members, jobs = tee(members)
    guaranteed = team.used
    for within, (entry, dru) in zip(
        members, with_dru((each[4] for each in jobs), usage), strict=True
    ):
        its_class: int = dru >= WHOLE_SHARE
        if not entry.tasks and team.guarantees(entry.total, guaranteed):
            its_class, guaranteed = _GUARANTEED, guaranteed.plus(entry.total)
        due = clock(entry, now) + delay_for_usage(dru, usage.remembered)
        due += delay_for_length(entry.expected_runtime())
        yield _GUARANTEED if within[0] == _GUARANTEED else its_class, due, *within[2:]


def earliest_rank(
    line: Iterable[Entry], usage: Usage, now: float, shortest: float
) -> tuple[int, float, int]:
    """No job of one user's line ranks before this, now or later, unless their usage falls."""
    first, dru = next(with_dru(line, usage))
    due = clock(first, now) + delay_for_usage(dru, usage.remembered) + delay_for_length(shortest)
    return dru >= WHOLE_SHARE, due, first.number
