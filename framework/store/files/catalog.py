"""The list of what is in the file store. Nothing is deleted from there that is not on it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, ScalarSelect, exists, func, select

from framework.store.tables import archives, jobs

_BATCH = 500
_WHOLE = archives.c.size.is_not(None)
_CONDEMNED = {"size": None, "used_at": 0}


class Row(NamedTuple):
    """An upload has a digest, and an output the rest."""

    key: str
    owner: str
    digest: str | None = None
    job_id: str | None = None
    member: int | None = None
    task_id: str | None = None


def begin(db: Connection, row: Row, now: float) -> None:
    fields = row._asdict()
    job = _serial(fields.pop("job_id"))
    db.execute(archives.insert().values(**fields, job=job, used_at=now))


def finish(db: Connection, row: Row, size: int) -> list[str]:
    """Returns the keys of the outputs that it replaces, which nobody is shown from now on."""
    this = archives.update().where(archives.c.key == row.key, archives.c.used_at > 0)
    begun_at = db.scalar(this.values(size=size).returning(archives.c.used_at))
    if begun_at is None:  # A later one has overtaken it.
        return [row.key]
    if row.job_id is None:
        return []
    older = archives.c.used_at < begun_at, _is_output(row.job_id, row.member)
    replaced = archives.update().where(*older).values(_CONDEMNED)
    return list(db.scalars(replaced.returning(archives.c.key)))


def upload(db: Connection, owner: str, digest: str) -> str | None:
    found = select(archives.c.key).where(archives.c.owner == owner, archives.c.digest == digest)
    key: str | None = db.scalar(found.where(_WHOLE).order_by(archives.c.used_at.desc()).limit(1))
    return key


def uploaded(db: Connection, owner: str) -> int:
    """The bytes of all their uploads."""
    theirs = archives.c.owner == owner, archives.c.digest.is_not(None)
    return int(db.scalar(select(func.sum(archives.c.size)).where(*theirs)) or 0)


def use(db: Connection, owner: str, digest: str, now: float) -> str | None:
    if key := upload(db, owner, digest):
        db.execute(archives.update().where(archives.c.key == key).values(used_at=now))
    return key


def output(db: Connection, job_id: str, member: int) -> tuple[str, str] | None:
    """Its key, and the task that left it."""
    found = select(archives.c.key, archives.c.task_id).where(_is_output(job_id, member), _WHOLE)
    row = db.execute(found.order_by(archives.c.used_at.desc())).first()
    return (row.key, row.task_id) if row else None


def unwanted(db: Connection, unused_since: float) -> list[str]:
    """The keys of some archives that no job has."""
    return list(db.scalars(select(archives.c.key).where(_is_unwanted(unused_since)).limit(_BATCH)))


def condemn(db: Connection, keys: Collection[str], unused_since: float) -> list[str]:
    """Withdraw those that are still unwanted, and return their keys."""
    still = archives.update().where(archives.c.key.in_(keys), _is_unwanted(unused_since))
    return list(db.scalars(still.values(_CONDEMNED).returning(archives.c.key)))


def forget(db: Connection, keys: Collection[str]) -> None:
    db.execute(archives.delete().where(archives.c.key.in_(keys)))


def _is_unwanted(unused_since: float) -> ColumnElement[bool]:
    old = archives.c.used_at < unused_since
    named = exists().where(jobs.c.upload == archives.c.digest, jobs.c.owner == archives.c.owner)
    orphaned = archives.c.job.is_(None) & (archives.c.digest.is_(None) | (old & ~named))
    return orphaned | (old & ~_WHOLE)


def _serial(job_id: str | None) -> ScalarSelect[int]:
    return select(jobs.c.serial).where(jobs.c.id == job_id).scalar_subquery()


def _is_output(job_id: str, member: int | None) -> ColumnElement[bool]:
    return (archives.c.job == _serial(job_id)) & (archives.c.member == member)
