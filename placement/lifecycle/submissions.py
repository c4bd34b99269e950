"""Refuses a batch that could never be taken, and numbers one that can. Changes nothing."""

import math
import re
from collections.abc import Mapping, Sequence, Set
from functools import lru_cache

from placement.errors import RefusedError
from placement.lifecycle.state import State
from placement.model.constraints import Group, GroupRule
from placement.model.devices import charged, refusal
from placement.model.jobs import Job
from placement.model.lifecycle import JobState
from placement.model.phrases import beyond_quota
from placement.model.records import JobRecord
from placement.model.resources import NOTHING, Resources
from placement.model.units import format_duration
from placement.queue.accounts import Account, Accounts, is_within
from placement.queue.dependencies import refuse_cycles
from placement.settings import Runtime

# What Mesos allows in a task id, with room left for the attempt's number.
_ID = re.compile(r"[^/\\\x00-\x1f\x7f\ud800-\udfff]+")
_MAX_ID_BYTES = 240
_MAX_AMOUNT = 2**53
_MAX_GANG = 10_000


def check_and_number(
    state: State,
    jobs: Sequence[Job],
    now: float,
    ended: Mapping[str, JobState],
    any_id: bool = False,
) -> tuple[JobRecord, ...]:
    ids: set[str] = set()
    groups: dict[tuple[str, str], Group] = {}
    accounts: dict[str, Accounts] = {}
    waiting: list[Job] = []
    records: list[JobRecord] = []
    for job in jobs:
        if job.id in ids or job.id in state.jobs:
            raise RefusedError(job.id, "id", "another job has this id")
        ids.add(job.id)
        if not any_id:
            _check_id(job)
        _check_values(job)
        if job.pool not in accounts:
            accounts[job.pool] = state.accounts(job.pool)
        pool = accounts[job.pool]
        job = _limited(job, pool.settings.runtime)
        if job.team or state.roster.teams:
            job = state.roster.with_team(job)
        if (account := pool.of(job.user, job.team)).capped or not job.borrow:
            _check_allowed(job, account)
        if job.group:
            _check_group(state, job, groups.setdefault((job.user, job.group.id), job.group))
        record = JobRecord(job, state.next_number + len(records), now)
        if job.after or job.after_any:
            waiting.append(job)
            record = record._replace(awaiting=tuple(dict.fromkeys(job.after + job.after_any)))
        records.append(record)
    if waiting:
        _check_prerequisites(state, waiting, ids, ended)
    return tuple(records)


def _check_prerequisites(
    state: State, waiting: Sequence[Job], batch: Set[str], ended: Mapping[str, JobState]
) -> None:
    checked = set(batch)
    for job in waiting:
        for other in sorted({*job.after, *job.after_any} - checked):
            checked.add(other)
            if not any(other in known for known in (state.jobs, ended, state.recently_ended)):
                raise RefusedError(job.id, "after", f"there is no job {other}")
    refuse_cycles(waiting)


def _check_id(job: Job) -> None:
    if not _ID.fullmatch(job.id) or len(job.id.encode()) > _MAX_ID_BYTES:
        reason = f"an id has 1 to {_MAX_ID_BYTES} bytes, with no slash or control character"
        raise RefusedError(job.id, "id", reason)


def _check_values(job: Job) -> None:
    if fault := _fault_in(job.resources):
        raise RefusedError(job.id, *fault)
    if not 1 <= job.gang <= _MAX_GANG:
        raise RefusedError(job.id, "gang", f"a gang has 1 to {_MAX_GANG:,} members")
    if job.gang > 1 and job.group and job.group.rule is not GroupRule.ANY:
        raise RefusedError(job.id, "group", "a gang has its own rules of placement, not a group's")
    if job.group and job.group.max_running < 0:
        raise RefusedError(job.id, "group", "max_running cannot be negative")
    if job.start_by is not None and math.isnan(job.start_by):
        raise RefusedError(job.id, "start_by", "it must be a moment")
    if job.expected_runtime is not None and not 0 <= job.expected_runtime < math.inf:
        raise RefusedError(job.id, "expected_runtime", "it must be a number of seconds")
    if job.max_attempts < 1:
        raise RefusedError(job.id, "max_attempts", "it must be at least 1")
    if job.max_runtime is not None and not 0 <= job.max_runtime < math.inf:
        raise RefusedError(job.id, "max_runtime", "it must be a number of seconds")


@lru_cache(maxsize=4096)
def _fault_in(need: Resources) -> tuple[str, str] | None:
    """The field and the cause."""
    amounts = *need[:5], *dict(need.scalars).values()
    if min(amounts) < 0 or max(amounts) > _MAX_AMOUNT:
        return "resources", "an amount is negative or absurdly large"
    cause = refusal(need) if need.gpus or need.scalars else None
    return ("gpus", cause) if cause else None


def _limited(job: Job, rules: Runtime) -> Job:
    if job.max_runtime is None:
        limit = min(rules.default or math.inf, rules.max or math.inf)
        return job if limit == math.inf else job._replace(max_runtime=limit)
    if rules.max and job.max_runtime > rules.max:
        reason = f"pool {job.pool} allows at most {format_duration(rules.max)}"
        raise RefusedError(job.id, "max_runtime", reason)
    return job


def _check_allowed(job: Job, account: Account) -> None:
    need = charged(job.total)
    for each in account.path:
        if part := each.excess(need, job.gang):
            reason = beyond_quota(need, job.gang, each.title, part, getattr(each.quota, part))
            raise RefusedError(job.id, "quota", reason)
    if not (job.borrow or is_within(account.parent.promised, need, NOTHING)):
        lack = f"team {job.team} has no guarantee in pool {job.pool} that could hold it"
        raise RefusedError(job.id, "borrow", lack if job.team else f"{job.user} is in no team")


def _check_group(state: State, job: Job, first: Group) -> None:
    pool = state.pools.get(job.pool)
    known = pool.queue.groups.get((job.user, first.id)) if pool else None
    if job.group != (known.group if known else first):
        raise RefusedError(job.id, "group", f"group {first.id} already has other rules")
