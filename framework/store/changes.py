"""Writing jobs. All that derives from them changes in the same transaction, so it is exact."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Insert, bindparam, select

from framework.store import notices, queries
from framework.store.accounting import Ledger
from framework.store.annotations import COMMAND
from framework.store.codec import encode_job, encode_progress, instance_id
from framework.store.queries import AnyRow, chunks, with_ids
from framework.store.tables import instances, jobs, tallies, upsert
from placement.model.jobs import Job
from placement.model.lifecycle import AttemptState
from placement.model.records import JobRecord
from placement.model.uris import without_uris

_TALLIED = select(jobs.c.id, jobs.c.serial, jobs.c.owner, jobs.c.pool, jobs.c.state)
_STORED = _TALLIED.add_columns(
    jobs.c.launches, jobs.c.attempts, jobs.c.accounted, jobs.c.settled_at
)
_UPDATE = jobs.update().where(jobs.c.serial == bindparam("target"))
_SEARCHED_CHARACTERS = 1000


class Milestones(NamedTuple):
    """The jobs that one save stored as launched for the first time, and as settled."""

    launched: list[JobRecord]
    settled: list[JobRecord]


def add(db: Connection, records: Sequence[JobRecord]) -> None:
    """Store new jobs, which have no attempts yet."""
    db.execute(jobs.insert(), [_new_row(record) for record in records])
    _tally(db, Counter((each.job.user, each.job.pool, each.state.value) for each in records))


def _new_row(record: JobRecord) -> dict[str, Any]:
    job = record.job
    return {
        "id": job.id,
        "owner": job.user,
        "pool": job.pool,
        "name": job.name,
        "group_id": job.group.id if job.group else None,
        "upload": job.upload or None,
        "command": _searched_command(job),
        "submitted_at": record.submitted_at,
        "job": encode_job(job),
        **_changing_columns(record),
    }


def _searched_command(job: Job) -> str:
    return dict(job.annotations).get(COMMAND, job.command)[:_SEARCHED_CHARACTERS]


def save(db: Connection, records: Collection[JobRecord]) -> Milestones:
    """Replace the records of jobs, each named once. Only those of others' pods may be new."""
    latest = {record.job.id: record for record in records}
    if pods := [record for record in records if record.job.workload]:
        stored = queries.states(db, [record.job.id for record in pods])
        new = (each for each in pods if each.job.id not in stored)
        if arrived := [JobRecord(each.job, each.number, each.submitted_at) for each in new]:
            add(db, arrived)
    moves: Counter[tuple[str, str, str]] = Counter()
    ledger = Ledger()
    updates, tasks = [], []
    reached = Milestones([], [])
    for row in with_ids(db, _STORED, latest):
        job_id, serial, owner, pool, state, launches, had_attempts, accounted, settled_at = row
        record = latest[job_id]
        attempts = record.attempts
        if attempts and not had_attempts:
            reached.launched.append(record)
        if settled_at is None and record.settled:
            reached.settled.append(record)
        moves[owner, pool, state] -= 1
        moves[owner, pool, record.state.value] += 1
        if launches != record.launches:
            tasks += [{"id": instance_id(it.task_id), "job": serial} for it in attempts[accounted:]]
        ended = accounted
        while ended < len(attempts) and not attempts[ended].live:
            ended += 1
        ledger.add(record, range(accounted, ended))
        counts = {"launches": record.launches, "attempts": len(attempts), "accounted": ended}
        updates.append({"target": serial, **counts, **_changing_columns(record)})
    if updates:
        db.execute(_UPDATE, updates)
    if tasks:
        db.execute(upsert(db.dialect.name, instances).on_conflict_do_nothing(), tasks)
    ledger.store(db)
    notices.add(db, reached.settled)
    _tally(db, moves)
    return reached


def save_retry(db: Connection, records: Collection[JobRecord], revived: Mapping[str, bool]) -> None:
    save(db, records)
    if marks := [{"target": job_id, "revived": mark} for job_id, mark in revived.items()]:
        db.execute(jobs.update().where(jobs.c.id == bindparam("target")), marks)


def save_all_again(db: Connection) -> None:
    """Fill in whatever a migration has added that derives from the records."""
    for ids in chunks(db.scalars(select(jobs.c.id).order_by(jobs.c.serial)).all()):
        records = [*map(_with_private_uris, queries.get(db, ids).values())]
        save(db, records)
        commands = [{"target": it.job.id, "command": _searched_command(it.job)} for it in records]
        db.execute(jobs.update().where(jobs.c.id == bindparam("target")), commands)


def remove(db: Connection, ids: Collection[str]) -> None:
    _delete(db, list(with_ids(db, _TALLIED, ids)))


def prune(db: Connection, settled_before: float, limit: int) -> int:
    """Delete up to `limit` old jobs, and say how many went."""
    old = _TALLIED.where(jobs.c.settled_at < settled_before).order_by(jobs.c.settled_at)
    rows = db.execute(old.limit(limit)).all()
    _delete(db, rows)
    return len(rows)


def _changing_columns(record: JobRecord) -> dict[str, Any]:
    latest = record.latest
    preempted_at = None
    for attempt in record.attempts:
        if attempt.state is AttemptState.PREEMPTED:
            preempted_at = attempt.ended_at
    return {
        "state": record.state.value,
        "settled_at": (record.ended_at or record.submitted_at) if record.settled else None,
        "hosts": f" {' '.join(dict.fromkeys(each.host for each in latest))} " if latest else None,
        "backfilled": any(each.flagged and each.live for each in latest) or None,
        "preempted_at": preempted_at,
        "failed_by": record.failed_by,
        "progress": encode_progress(record),
    }


def _delete(db: Connection, rows: Sequence[AnyRow]) -> None:
    for chunk in chunks(rows):
        db.execute(jobs.delete().where(jobs.c.serial.in_([row.serial for row in chunk])))
    moves: Counter[tuple[str, str, str]] = Counter()
    moves.subtract((row.owner, row.pool, row.state) for row in rows)
    _tally(db, moves)


def _tally(db: Connection, moves: Counter[tuple[str, str, str]]) -> None:
    rows = [
        {"owner": owner, "pool": pool, "state": state, "jobs": change}
        for (owner, pool, state), change in moves.items()
        if change
    ]
    if rows:
        db.execute(_tallying(db.dialect.name), rows)


@cache
def _tallying(dialect: str) -> Insert:
    insert = upsert(dialect, tallies)
    added = {"jobs": tallies.c.jobs + insert.excluded.jobs}
    return insert.on_conflict_do_update(index_elements=tallies.primary_key, set_=added)


def _with_private_uris(record: JobRecord) -> JobRecord:
    """Older formats kept a cluster's messages as they came."""
    job = record.job
    if not job.uris:
        return record
    attempts = tuple(
        each._replace(
            reason=without_uris(each.reason, job),
            stop=each.stop and each.stop._replace(reason=without_uris(each.stop.reason, job)),
        )
        for each in record.attempts
    )
    return record._replace(reason=without_uris(record.reason, job), attempts=attempts)
