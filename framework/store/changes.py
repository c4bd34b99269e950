"""Writing jobs. The tallies change in the same transaction, so they are always exact."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite

from framework.store.codec import encode_job, encode_progress, instance_id
from framework.store.queries import AnyRow, chunks, with_ids
from framework.store.tables import instances, jobs, tallies
from placement.model.records import JobRecord

_TALLIED = select(jobs.c.id, jobs.c.serial, jobs.c.owner, jobs.c.pool, jobs.c.state)


def add(db: Connection, records: Sequence[JobRecord]) -> None:
    """Store new jobs, which have no attempts yet."""
    db.execute(jobs.insert(), [new_row(record) for record in records])
    _tally(db, Counter((each.job.user, each.job.pool, each.state.value) for each in records))


def new_row(record: JobRecord) -> dict[str, Any]:
    job = record.job
    return {
        "id": job.id,
        "owner": job.user,
        "pool": job.pool,
        "name": job.name,
        "group_id": job.group.id if job.group else None,
        "submitted_at": record.submitted_at,
        "job": encode_job(job),
        **_changing_columns(record),
    }


def save(db: Connection, records: Collection[JobRecord]) -> None:
    """Replace the records of stored jobs, each named once."""
    latest = {record.job.id: record for record in records}
    moves: Counter[tuple[str, str, str]] = Counter()
    updates, tasks = [], []
    for row in with_ids(db, _TALLIED, latest):
        record = latest[row.id]
        moves[row.owner, row.pool, row.state] -= 1
        moves[row.owner, row.pool, record.state.value] += 1
        updates.append({"target": row.serial, **_changing_columns(record)})
        tasks += [{"id": instance_id(each.task_id), "job": row.serial} for each in record.attempts]
    if updates:
        db.execute(jobs.update().where(jobs.c.serial == bindparam("target")), updates)
    if tasks:
        db.execute(upsert(db, instances).on_conflict_do_nothing(), tasks)
    _tally(db, moves)


def remove(db: Connection, ids: Collection[str]) -> None:
    _delete(db, list(with_ids(db, _TALLIED, ids)))


def prune(db: Connection, settled_before: float, limit: int) -> int:
    """Delete up to `limit` old jobs, and say how many went."""
    old = _TALLIED.where(jobs.c.settled_at < settled_before).order_by(jobs.c.settled_at)
    rows = db.execute(old.limit(limit)).all()
    _delete(db, rows)
    return len(rows)


def upsert(db: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if db.dialect.name == "sqlite" else postgresql.insert(table)


def _changing_columns(record: JobRecord) -> dict[str, Any]:
    return {
        "state": record.state.value,
        "settled_at": (record.ended_at or record.submitted_at) if record.settled else None,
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
        insert = upsert(db, tallies)
        added = {"jobs": tallies.c.jobs + insert.excluded.jobs}
        db.execute(
            insert.on_conflict_do_update(index_elements=tallies.primary_key, set_=added), rows
        )
