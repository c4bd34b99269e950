"""Reading jobs. Every query follows an index. Only names and hosts are compared row by row."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, func, or_, select, true, tuple_

from framework.store.codec import decode_job, decode_record, instance_id
from framework.store.errors import UnusableStoreError
from framework.store.tables import instances, jobs, tallies
from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.records import Attempt, JobRecord

_Item = TypeVar("_Item")
_Query = Select[*tuple[Any, ...]]
AnyRow = Row[*tuple[Any, ...]]

_MAX_PARAMETERS = 1000
_RECORDS = select(jobs.c.id, jobs.c.job, jobs.c.progress)
_STATES = select(jobs.c.id, jobs.c.state)
# A killed task is flagged until it is gone. `NOT IN` keeps the planner off the state's long index.
_BACKFILLED = (jobs.c.backfilled == true()) & jobs.c.state.not_in(sorted(map(str, JOB_ENDS)))


@dataclass(frozen=True, slots=True)
class JobQuery:
    user: str | None = None
    states: Collection[JobState] = ()
    """None at all means any."""
    pool: str | None = None
    group: str | None = None
    name: str | None = None
    """`*` stands for any text."""
    since: float | None = None
    until: float | None = None
    """Bounds on the submit time. `since` is included and `until` is not."""
    search: str | None = None
    """Any part of the name or id, in any letter case. `*` stands for any text."""
    host: str | None = None
    """Where the latest attempt runs or ran."""
    backfilled: bool | None = None
    """Whether it is running out of turn."""
    backfilled_are_running: bool = False
    """If true, the state `running` also takes in those, although they are `waiting`."""
    text: str | None = None
    """Like `search`, but also in the owner's name and in the command."""
    reader: str | None = None
    """If given, `text` is sought in no command but this user's. A match would give one away."""
    outside_groups: Collection[tuple[str, str]] = ()
    """Each by its id and owner."""


class Page(NamedTuple):
    records: list[JobRecord]
    cursor: str | None
    """Asks for the next page. None on the last."""


def chunks(items: Collection[_Item]) -> Iterator[list[_Item]]:
    """Pieces small enough for one `IN`."""
    listed = list(items)
    for start in range(0, len(listed), _MAX_PARAMETERS):
        yield listed[start : start + _MAX_PARAMETERS]


def get(db: Connection, ids: Collection[str]) -> dict[str, JobRecord]:
    return {row.id: _record(row) for row in with_ids(db, _RECORDS, ids)}


def as_submitted(db: Connection, ids: Collection[str]) -> dict[str, Job]:
    """Without later changes of priority or attempts."""
    rows = with_ids(db, select(jobs.c.id, jobs.c.job), ids)
    return {row.id: decode_job(row.job) for row in rows}


def endings(db: Connection, ids: Collection[str]) -> dict[str, JobState]:
    """The final states of those that have settled."""
    settled = _STATES.where(jobs.c.settled_at.is_not(None))
    return {row.id: JobState(row.state) for row in with_ids(db, settled, ids)}


def ended_while_awaiting(db: Connection, ids: Collection[str]) -> list[JobRecord]:
    """Those of them that never got past their prerequisites, and likewise of those, and so on."""
    unstarted = _RECORDS.where(jobs.c.settled_at.is_not(None), jobs.c.launches == 0)
    found: list[JobRecord] = []
    seen = set(ids)
    while records := [each for each in map(_record, with_ids(db, unstarted, ids)) if each.awaiting]:
        found += records
        ids = sorted({job_id for record in records for job_id in record.awaiting} - seen)
        seen.update(ids)
    return found


def states(db: Connection, ids: Collection[str]) -> dict[str, JobState]:
    return {row.id: JobState(row.state) for row in with_ids(db, _STATES, ids)}


def with_ids(db: Connection, query: _Query, ids: Collection[str]) -> Iterator[AnyRow]:
    for chunk in chunks(ids):
        yield from db.execute(query.where(jobs.c.id.in_(chunk))).all()


def with_prefix(db: Connection, prefix: str, limit: int) -> list[str]:
    query = select(jobs.c.id).where(jobs.c.id >= prefix, jobs.c.id < prefix + chr(0x10FFFF))
    return list(db.scalars(query.order_by(jobs.c.id).limit(limit)))


def by_instance(db: Connection, ids: Collection[str]) -> dict[str, tuple[JobRecord, Attempt]]:
    found: dict[str, tuple[JobRecord, Attempt]] = {}
    for chunk in chunks(ids):
        owners = select(instances.c.job).where(instances.c.id.in_(chunk))
        for record in _records(db, _RECORDS.where(jobs.c.serial.in_(owners))):
            found |= {instance_id(each.task_id): (record, each) for each in record.attempts}
    return {wanted: found[wanted] for wanted in ids if wanted in found}


def in_group(db: Connection, group_id: str, owner: str) -> list[JobRecord]:
    return _records(db, _members(_RECORDS, group_id, owner).order_by(jobs.c.serial))


def ids_in_group(db: Connection, group_id: str, owner: str) -> list[str]:
    return list(db.scalars(_members(select(jobs.c.id), group_id, owner).order_by(jobs.c.serial)))


def one_of_each_group(db: Connection, group_ids: Collection[str]) -> list[JobRecord]:
    """One for each user who has a group with one of these ids."""
    members = []
    for chunk in chunks(group_ids):
        firsts = select(func.min(jobs.c.serial)).where(jobs.c.group_id.in_(chunk))
        firsts = firsts.group_by(jobs.c.group_id, jobs.c.owner)
        members += _records(db, _RECORDS.where(jobs.c.serial.in_(firsts)))
    return members


def revived(db: Connection, ids: Collection[str]) -> set[str]:
    """Those of them that were last queued again by the retry of a prerequisite."""
    return {row.id for row in with_ids(db, select(jobs.c.id, jobs.c.revived), ids) if row.revived}


def failed_because_of(
    db: Connection, ids: Collection[str], wanted: Callable[[JobRecord], bool]
) -> list[JobRecord]:
    """Other jobs that failed only because these did not succeed, along chains of wanted ones."""
    seen = set(ids)
    found: list[JobRecord] = []
    while ids:
        dependants = [
            record
            for chunk in chunks(ids)
            for record in _records(db, _RECORDS.where(jobs.c.failed_by.in_(chunk)))
            if record.job.id not in seen and wanted(record)
        ]
        found += dependants
        ids = [record.job.id for record in dependants]
        seen.update(ids)
    return found


def active_between(db: Connection, since: float, until: float, limit: int) -> list[JobRecord]:
    """Jobs that were launched, and that had not settled for the whole of this time."""
    lasting = or_(jobs.c.settled_at.is_(None), jobs.c.settled_at >= since)
    launched = _RECORDS.where(jobs.c.hosts.is_not(None), jobs.c.submitted_at < until)
    return _records(db, launched.where(lasting).limit(limit))


def unsettled(db: Connection) -> list[JobRecord]:
    return _records(db, _RECORDS.where(jobs.c.settled_at.is_(None)).order_by(jobs.c.serial))


def agents_in_use(db: Connection) -> set[str]:
    launched = _RECORDS.where(jobs.c.settled_at.is_(None), jobs.c.attempts > jobs.c.accounted)
    return {it.agent_id for record in _records(db, launched) for it in record.latest if it.live}


def latest_successes(db: Connection, limit: int) -> list[JobRecord]:
    """Oldest first."""
    # Not the bare column, whose index would make it sort every job that has succeeded.
    succeeded = jobs.c.state.concat("") == JobState.SUCCEEDED.value
    settled = _RECORDS.where(jobs.c.settled_at.is_not(None), succeeded)
    return _records(db, settled.order_by(jobs.c.settled_at.desc()).limit(limit))[::-1]


def pods_in_preemptions(db: Connection, since: float) -> list[JobRecord]:
    """The jobs of others' pods that have ended since, and were victims or replaced one."""
    involved = jobs.c.progress.contains('"for_job"') | jobs.c.job.contains('"preemptions"')
    lately = _RECORDS.where(jobs.c.settled_at >= since, involved)
    return [record for record in _records(db, lately) if record.job.workload]


def of_pod(db: Connection, namespace: str, name: str) -> JobRecord | None:
    """The latest job that stands for a pod of this name."""
    naming = jobs.c.job.contains(f'"name":"{name}"', autoescape=True)
    latest_first = _RECORDS.where(jobs.c.owner == namespace, naming).order_by(jobs.c.serial.desc())
    for record in map(_record, db.execute(latest_first)):
        if record.job.workload and any(pod.name == name for pod in record.job.workload.pods):
            return record
    return None


def counts(db: Connection, user: str | None, pool: str | None) -> dict[JobState, int]:
    query = select(tallies.c.state, func.sum(tallies.c.jobs)).group_by(tallies.c.state)
    for column, wanted in ((tallies.c.owner, user), (tallies.c.pool, pool)):
        if wanted is not None:
            query = query.where(column == wanted)
    return _by_state(db, query)


def group_counts(db: Connection, group_id: str, owner: str) -> dict[JobState, int]:
    members = _members(select(jobs.c.state, func.count()), group_id, owner)
    return _by_state(db, members.group_by(jobs.c.state))


def group_progress(db: Connection, group_id: str, owner: str) -> Counter[str]:
    """Like `group_counts`, but a backfilled job counts as running."""
    progress: Counter[str] = Counter()
    kinds = jobs.c.state, jobs.c.backfilled
    members = _members(select(*kinds, func.count()), group_id, owner).group_by(*kinds)
    for state, backfilled, count in db.execute(members):
        progress[JobState.RUNNING if backfilled and state == JobState.WAITING else state] += count
    return progress


def find(db: Connection, query: JobQuery, limit: int, cursor: str | None) -> Page:
    """Newest first. Each state is read apart, since only then is its index in time order."""
    conditions = list(_conditions(query, db.dialect.name))
    if cursor is not None:
        conditions.append(tuple_(jobs.c.submitted_at, jobs.c.serial) < _position(cursor))
    newest = (
        _RECORDS.add_columns(jobs.c.submitted_at, jobs.c.serial)
        .where(*conditions)
        .order_by(jobs.c.submitted_at.desc(), jobs.c.serial.desc())
        .limit(limit + 1)
    )
    out_of_turn_too = query.backfilled_are_running and JobState.RUNNING in query.states
    rows: list[AnyRow] = []
    for state, count in counts(db, query.user, query.pool).items():
        if count and (state in query.states or not query.states):
            rows += db.execute(newest.where(jobs.c.state == state.value))
        elif count and state is JobState.WAITING and out_of_turn_too:
            rows += db.execute(newest.where(_BACKFILLED))
    rows.sort(key=lambda row: (row.submitted_at, row.serial), reverse=True)
    last = rows[limit - 1] if len(rows) > limit else None
    return Page(
        [_record(row) for row in rows[:limit]],
        f"{last.submitted_at!r}_{last.serial}" if last else None,
    )


def _conditions(query: JobQuery, dialect: str) -> Iterator[ColumnElement[bool]]:
    exact = (jobs.c.owner, query.user), (jobs.c.pool, query.pool), (jobs.c.group_id, query.group)
    yield from (column == wanted for column, wanted in exact if wanted is not None)
    if query.since is not None:
        yield jobs.c.submitted_at >= query.since
    if query.until is not None:
        yield jobs.c.submitted_at < query.until
    if query.name is not None:
        yield _name_matches(query.name, dialect)
    if query.search:
        yield or_(*(_holds(column, query.search, dialect) for column in (jobs.c.name, jobs.c.id)))
    if query.text:
        public = (
            _holds(each, query.text, dialect) for each in (jobs.c.name, jobs.c.id, jobs.c.owner)
        )
        readable = true() if query.reader is None else jobs.c.owner == query.reader
        yield or_(*public, readable & _holds(jobs.c.command, query.text, dialect))
    if query.outside_groups:
        group = tuple_(jobs.c.group_id, jobs.c.owner)
        yield jobs.c.group_id.is_(None) | group.not_in(query.outside_groups)
    if query.host is not None:
        # LIKE would take a host's name for a pattern.
        yield func.replace(jobs.c.hosts, f" {query.host} ", "") != jobs.c.hosts
    if query.backfilled is not None:
        yield _BACKFILLED if query.backfilled else jobs.c.backfilled.is_(None)


def _members(query: _Query, group_id: str, owner: str) -> _Query:
    # As an expression, the owner cannot lead the planner away from the group's index.
    return query.where(jobs.c.group_id == group_id, jobs.c.owner + "" == owner)


def _name_matches(pattern: str, dialect: str) -> ColumnElement[bool]:
    if dialect == "sqlite":  # Its LIKE ignores letter case.
        return jobs.c.name.bool_op("GLOB")(pattern.replace("[", "[[]").replace("?", "[?]"))
    escaped = pattern.replace("/", "//").replace("%", "/%").replace("_", "/_")
    return jobs.c.name.like(escaped.replace("*", "%"), escape="/")


def _holds(column: ColumnElement[str], part: str, dialect: str) -> ColumnElement[bool]:
    """Each letter is matched in each of its cases, since a database may fold only ASCII."""
    if dialect == "sqlite":
        # In brackets, these would lose their meaning or gain one. Every other sign is itself.
        pattern = "".join(each if each in "*^]" else f"[{_cases(each)}]" for each in part)
        return column.bool_op("GLOB")(f"*{pattern}*")
    letters = (".*" if each == "*" else f"[{re.escape(_cases(each))}]" for each in part)
    return column.regexp_match("".join(letters))


def _cases(letter: str) -> str:
    cases = {letter, letter.lower(), letter.upper()}
    return "".join(sorted(case for case in cases if len(case) == 1))


def _position(cursor: str) -> tuple[float, int]:
    time, _, serial = cursor.partition("_")
    try:
        if math.isfinite(float(time)) and 0 <= int(serial) < 2**63:
            return float(time), int(serial)
    except ValueError:
        pass
    raise InputError("cursor: pass the one that came with the previous page")


def _by_state(db: Connection, query: _Query) -> dict[JobState, int]:
    found = {JobState(state): int(count) for state, count in db.execute(query)}
    return dict.fromkeys(JobState, 0) | found


def _records(db: Connection, query: _Query) -> list[JobRecord]:
    return [_record(row) for row in db.execute(query)]


def _record(row: AnyRow) -> JobRecord:
    try:
        return decode_record(row.job, row.progress)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise UnusableStoreError(
            f"the store is corrupt: job {row.id} cannot be read; restore it from a backup"
        ) from error
