"""What attempts have used, summed for each hour, owner, pool and team. The sums outlive the jobs.

An attempt is added once, in the transaction that stores its end. A job's column `accounted` says
how many of its attempts that has happened to. The others are added up when someone asks.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal

from sqlalchemy import Column, Connection, Insert, case, func, select

from framework.store import queries
from framework.store.tables import accounting, jobs, upsert
from placement.events import PastUsage
from placement.model.devices import charged
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt, JobRecord, StopCause
from placement.model.resources import MILLI, Resources

HOUR = 3600
_HOURS_RECALLED = 7 * 24

Grouping = Literal["user", "pool", "team"]


@dataclass(slots=True)
class Totals:
    """The counts and waits belong to the hour of the launch."""

    jobs: int = 0
    """Launched for the first time."""
    attempts: int = 0
    preemptions: int = 0
    cpus: float = 0
    """Times seconds, like the next four. Memory is in MB."""
    mem: float = 0
    gpus: float = 0
    lost_cpus: float = 0
    lost_gpus: float = 0
    wait: float = 0
    """From submission to the first launch."""
    longest_wait: float = 0

    @property
    def mean_wait(self) -> float:
        return self.wait / self.jobs if self.jobs else 0

    def merge(self, other: "Totals") -> None:
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.longest_wait = max(self.longest_wait, other.longest_wait)


_SUMS = [field.name for field in fields(Totals) if field.name != "longest_wait"]


class Ledger:
    """Totals in memory, by hour since 1970, owner, pool and team."""

    def __init__(self) -> None:
        self.hours: defaultdict[tuple[int, str, str, str], Totals] = defaultdict(Totals)

    def add(self, record: JobRecord, positions: Iterable[int], now: float = 0) -> None:
        """These of its attempts. One that is live counts until `now`."""
        job = record.job
        for position in positions:
            attempt = record.attempts[position]
            totals = self.hours[int(attempt.launched_at // HOUR), job.user, job.pool, attempt.team]
            totals.attempts += 1
            totals.preemptions += attempt.state is AttemptState.PREEMPTED
            if position == 0:
                wait = max(0, attempt.launched_at - record.submitted_at)
                totals.jobs += 1
                totals.wait += wait
                totals.longest_wait = max(totals.longest_wait, wait)
            # A launch that was stored but never sent is lost, however long the server was away.
            if attempt.started_at is not None or attempt.state is not AttemptState.LOST:
                self._add_time(record, attempt, now if attempt.live else attempt.ended_at or 0)

    def _add_time(self, record: JobRecord, attempt: Attempt, end: float) -> None:
        job, size, lost = record.job, charged(record.job.size_of(attempt.member)), _is_lost(attempt)
        start = attempt.started_at or attempt.launched_at
        for hour in range(int(start // HOUR), math.ceil(end / HOUR)):
            span = max(0, min(end, (hour + 1) * HOUR) - max(start, hour * HOUR)) / MILLI
            totals = self.hours[hour, job.user, job.pool, attempt.team]
            totals.cpus += size.cpus * span
            totals.mem += size.mem * span
            totals.gpus += size.gpus * span
            if lost:
                totals.lost_cpus += size.cpus * span
                totals.lost_gpus += size.gpus * span

    def store(self, db: Connection) -> None:
        """Add them to the stored ones."""
        rows = [
            {"hour": hour, "owner": owner, "pool": pool, "team": team}
            | {name: getattr(totals, name) for name in (*_SUMS, "longest_wait")}
            for (hour, owner, pool, team), totals in self.hours.items()
        ]
        if rows:
            db.execute(_adding(db.dialect.name), rows)


@cache
def _adding(dialect: str) -> Insert:
    insert = upsert(dialect, accounting)
    old, new = accounting.c, insert.excluded
    merged = {name: old[name] + new[name] for name in _SUMS}
    longer = (new.longest_wait > old.longest_wait, new.longest_wait)
    merged["longest_wait"] = case(longer, else_=old.longest_wait)
    return insert.on_conflict_do_update(index_elements=accounting.primary_key, set_=merged)


def _is_lost(attempt: Attempt) -> bool:
    """Whether its work was thrown away through no fault of its own."""
    for_its_gang = attempt.stop is not None and attempt.stop.cause is StopCause.GANG
    return for_its_gang or attempt.state in (AttemptState.PREEMPTED, AttemptState.LOST)


@dataclass(frozen=True, slots=True)
class AccountingQuery:
    by: Grouping
    hours: range
    """Since 1970."""
    user: str | None = None
    pool: str | None = None
    teams: Collection[str] | None = None


def totals(db: Connection, query: AccountingQuery, now: float) -> dict[str, Totals]:
    """By the name of the user, pool or team, running attempts included."""
    found = defaultdict(Totals, {key[0]: part for key, part in _stored(db, query)})
    for (name, _), part in _running(db, query, now):
        found[name].merge(part)
    return dict(sorted(found.items()))


def hourly(db: Connection, query: AccountingQuery, now: float) -> dict[tuple[str, int], Totals]:
    """The same, by name and hour."""
    found = defaultdict(Totals, _stored(db, query, accounting.c.hour))
    for key, part in _running(db, query, now):
        found[key].merge(part)
    return dict(found)


def past_usage(db: Connection, now: float) -> tuple[PastUsage, ...]:
    """Of the attempts that have ended, for as far back as it bears on the rank."""
    column, found = accounting.c, []
    sums = select(*accounting.primary_key, column.cpus, column.mem, column.gpus)
    for row in db.execute(sums.where(column.hour >= int(now // HOUR) - _HOURS_RECALLED)):
        began = row.hour * HOUR
        if (span := min(HOUR, now - began)) > 0:
            held = Resources.of(row.cpus / span, row.mem / span, gpus=row.gpus / span)
            found.append(PastUsage(row.pool, row.owner, held, began, began + span, row.team))
    return tuple(found)


def _running(
    db: Connection, query: AccountingQuery, now: float
) -> Iterator[tuple[tuple[str, int], Totals]]:
    ledger = Ledger()
    behind = select(jobs.c.id, jobs.c.accounted).where(jobs.c.accounted < jobs.c.attempts)
    accounted = {row.id: row.accounted for row in db.execute(behind)}
    for job_id, record in queries.get(db, accounted).items():
        ledger.add(record, range(accounted[job_id], len(record.attempts)), now)
    for (hour, owner, pool, team), part in ledger.hours.items():
        wanted = hour in query.hours and query.user in (None, owner) and query.pool in (None, pool)
        if wanted and (query.teams is None or team in query.teams):
            yield ({"user": owner, "pool": pool, "team": team}[query.by], hour), part


def _stored(
    db: Connection, query: AccountingQuery, *also_by: Column[Any]
) -> Iterator[tuple[Any, Totals]]:
    column = accounting.c
    keys = column["owner" if query.by == "user" else query.by], *also_by
    # PostgreSQL would sum whole numbers to a decimal.
    sums = (func.sum(column[each]).cast(column[each].type) for each in _SUMS)
    grouped = select(*keys, *sums, func.max(column.longest_wait)).group_by(*keys)
    grouped = grouped.where(column.hour >= query.hours.start, column.hour < query.hours.stop)
    for narrowed, wanted in ((column.owner, query.user), (column.pool, query.pool)):
        if wanted is not None:
            grouped = grouped.where(narrowed == wanted)
    if query.teams is not None:
        grouped = grouped.where(column.team.in_(query.teams))
    return ((row[: len(keys)], Totals(*row[len(keys) :])) for row in db.execute(grouped))
