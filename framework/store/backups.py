"""Copies of a whole store. A backup is an SQLite store, whichever kind it was taken from."""

import time
from collections.abc import Mapping
from pathlib import Path

import sqlalchemy as sa

from framework.store import changes, entries, queries
from framework.store.database import Database, format_of
from framework.store.entries import Kind
from framework.store.errors import UnusableStoreError
from framework.store.tables import jobs, leader
from placement.model.lifecycle import JobState

_ROWS_AT_ONCE = 2000
_NOT_COPIED = ("alembic_version", leader.name)


def write_snapshot(db: sa.Connection, name: str, file: Path) -> int:
    """Copy a store to a new file, in the format that it has. Returns how many jobs it holds.

    Only its owner can read the file, and it appears only once it is whole.
    """
    found = format_of(db, name)
    if found is None:
        raise UnusableStoreError(f"{name} is not a store of offerpack")
    with Database.drafting(file, found) as target:
        replace_contents(target, db)
        return target.execute(sa.select(sa.func.count(jobs.c.id))).scalar_one()


def replace_contents(target: sa.Connection, source: sa.Connection) -> None:
    """Both are in the same format, which need not be the latest."""
    schema = sa.MetaData()
    # Of the two, the backup holds no other program's tables.
    schema.reflect(target if target.dialect.name == "sqlite" else source)
    tables = [table for table in schema.sorted_tables if table.name not in _NOT_COPIED]
    for table in reversed(tables):
        target.execute(table.delete())
    for table in tables:
        with source.execute(table.select().execution_options(yield_per=_ROWS_AT_ONCE)) as found:
            for rows in found.mappings().partitions():
                target.execute(table.insert(), [dict(row) for row in rows])
    if target.dialect.name == "postgresql":
        sequence = sa.func.pg_get_serial_sequence(jobs.name, jobs.c.serial.name)
        target.execute(sa.select(sa.func.setval(sequence, sa.func.max(jobs.c.serial))))


def skip_used_task_ids(db: sa.Connection) -> None:
    """Tasks launched since the backup may still be dying, so no job may use their ids again.

    No job has been launched as often as the clock has milliseconds, even after an earlier restore.
    """
    launches = int(time.time() * 1000)
    may_run = sa.select(jobs.c.id).where(jobs.c.state != JobState.SUCCEEDED.value)
    for ids in queries.chunks(db.scalars(may_run).all()):
        records = queries.get(db, ids).values()
        changes.save(db, [record._replace(launches=launches) for record in records])


def replace_tokens(db: sa.Connection, tokens: Mapping[str, object]) -> None:
    """Keep only these, and end every session."""
    for kind in (Kind.SESSION, Kind.TOKEN):
        for key in entries.load(db, kind):
            entries.put(db, kind, key, None)
    for digest, token in tokens.items():
        entries.put(db, Kind.TOKEN, digest, token)
