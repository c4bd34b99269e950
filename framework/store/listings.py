"""Lists for people to read: jobs with each group as one row, and the jobs preempted lately."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection, select

from framework.store import queries
from framework.store.queries import JobQuery
from framework.store.tables import jobs
from placement.model.records import JobRecord


class Row(NamedTuple):
    record: JobRecord
    """Of a group, the newest member that matches."""
    members: Counter[str] | None
    """The progress of the whole group. None if the row is one job."""


def rows(
    db: Connection, query: JobQuery, limit: int, cursor: str | None
) -> tuple[list[Row], str | None]:
    """Like `queries.find`, but several members of a group that match are one row."""
    found: list[Row] = []
    groups: set[tuple[str, str]] = set()
    while True:
        rest = replace(query, outside_groups=tuple(groups))
        records, cursor = queries.find(db, rest, limit - len(found), cursor)
        for record in records:
            owner, group = record.job.user, record.job.group
            if group is None or query.group:
                found.append(Row(record, None))
            elif (group.id, owner) not in groups:
                groups.add((group.id, owner))
                [newest], more = queries.find(
                    db, replace(query, group=group.id, user=owner), 1, None
                )
                if newest.job.id == record.job.id:  # Or else an earlier page had the group.
                    members = queries.group_progress(db, group.id, owner) if more else None
                    found.append(Row(record, members))
        if cursor is None or len(found) == limit:
            return found, cursor


def preempted(db: Connection, pool: str, user: str | None, limit: int) -> list[JobRecord]:
    """Those whose last preemption is the most recent."""
    ids = select(jobs.c.id).where(jobs.c.preempted_at.is_not(None), jobs.c.pool == pool)
    if user is not None:
        ids = ids.where(jobs.c.owner + "" == user)  # Not by the owner's long index.
    latest = db.scalars(ids.order_by(jobs.c.preempted_at.desc()).limit(limit)).all()
    return list(queries.get(db, latest).values())
