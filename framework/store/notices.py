"""Posts that are owed. Each is noted in the transaction that stores the end of its job."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, select

from framework.store.annotations import NOTIFY
from framework.store.tables import jobs, notices, upsert
from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.records import JobRecord

_UNFINISHED = [state.value for state in JobState if state not in JOB_ENDS]


class Notice(NamedTuple):
    owner: str
    subject: str
    """The id of a job, or of a group."""
    of_group: bool
    url: str
    due_at: float
    failures: int = 0


def add(db: Connection, settled: Iterable[JobRecord]) -> None:
    """The members of a group share one for each address."""
    owed = {}
    for record in settled:
        job = record.job
        if url := dict(job.annotations).get(NOTIFY):
            key = job.user, job.group.id if job.group else job.id, bool(job.group), url
            owed[key] = Notice(*key, due_at=record.ended_at or 0)._asdict()
    if owed:
        insert = upsert(db.dialect.name, notices)
        afresh = {"due_at": insert.excluded.due_at, "failures": 0}
        replacing = insert.on_conflict_do_update(index_elements=notices.primary_key, set_=afresh)
        db.execute(replacing, list(owed.values()))


def due(db: Connection, now: float, limit: int) -> list[Notice]:
    """That of a group waits for its last member."""
    unfinished = select(jobs.c.serial).where(
        notices.c.of_group,
        jobs.c.group_id == notices.c.subject,
        jobs.c.owner + "" == notices.c.owner,  # So that the group's index is the one used.
        jobs.c.state.in_(_UNFINISHED),
    )
    ready = select(notices).where(notices.c.due_at <= now, ~unfinished.exists())
    return [Notice(*row) for row in db.execute(ready.order_by(notices.c.due_at).limit(limit))]


def remove(db: Connection, notice: Notice) -> None:
    db.execute(notices.delete().where(_unchanged(notice)))


def put_off(db: Connection, notice: Notice, until: float) -> None:
    later = {"due_at": until, "failures": notice.failures + 1}
    db.execute(notices.update().where(_unchanged(notice)).values(later))


def _unchanged(notice: Notice) -> ColumnElement[bool]:
    """A job that was retried, and has ended again meanwhile, is owed another."""
    return and_(*(notices.c[name] == value for name, value in notice._asdict().items()))
