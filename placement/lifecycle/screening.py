"""Refuses a batch that could never be taken, and numbers one that can. Changes nothing."""

import math
import re
from collections.abc import Mapping, Sequence

from placement.errors import RefusedError
from placement.lifecycle.state import State
from placement.model.constraints import Group
from placement.model.jobs import Job
from placement.model.lifecycle import JobState
from placement.model.phrases import beyond_quota
from placement.model.records import JobRecord
from placement.model.resources import MILLI
from placement.queue.accounts import Accounts
from placement.queue.dependencies import refuse_cycles

# What Mesos allows in a task id, with room left for the attempt's number.
_ID = re.compile(r"[^/\\\x00-\x1f\x7f\ud800-\udfff]+")
_MAX_ID_BYTES = 240
_MAX_AMOUNT = 2**53


def screen(
    state: State, jobs: Sequence[Job], now: float, ended: Mapping[str, JobState]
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
        _check_values(job)
        if job.pool not in accounts:
            accounts[job.pool] = state.accounts(job.pool)
        _check_quota(job, accounts[job.pool])
        if job.group:
            _check_group(state, job, groups.setdefault((job.user, job.group.id), job.group))
        if job.after:
            waiting.append(job)
        awaiting = tuple(dict.fromkeys(job.after)) if job.after else ()
        records.append(JobRecord(job, state.next_number + len(records), now, awaiting=awaiting))
    for job in waiting:
        for other in job.after:
            if not any(other in known for known in (ids, state.jobs, ended, state.recently_ended)):
                raise RefusedError(job.id, "after", f"there is no job {other}")
    if waiting:
        refuse_cycles(waiting)
    return tuple(records)


def _check_values(job: Job) -> None:
    if not _ID.fullmatch(job.id) or len(job.id.encode()) > _MAX_ID_BYTES:
        reason = f"an id has 1 to {_MAX_ID_BYTES} bytes, with no slash or control character"
        raise RefusedError(job.id, "id", reason)
    amounts: tuple[int, ...] = job.resources[:5]
    if job.resources.scalars:
        amounts += tuple(dict(job.resources.scalars).values())
    if min(amounts) < 0 or max(amounts) > _MAX_AMOUNT:
        raise RefusedError(job.id, "resources", "an amount is negative or absurdly large")
    if job.resources.gpus % MILLI:
        raise RefusedError(job.id, "gpus", "Mesos gives only whole gpus")
    if job.max_attempts < 1:
        raise RefusedError(job.id, "max_attempts", "it must be at least 1")
    if job.max_runtime is not None and not 0 <= job.max_runtime < math.inf:
        raise RefusedError(job.id, "max_runtime", "it must be a number of seconds")


def _check_quota(job: Job, accounts: Accounts) -> None:
    account = accounts.of(job.user)
    if account.capped and (part := account.excess(job.resources, 1)):
        reason = beyond_quota(job.resources, job.user, part, getattr(account.quota, part))
        raise RefusedError(job.id, "quota", reason)


def _check_group(state: State, job: Job, first: Group) -> None:
    pool = state.pools.get(job.pool)
    known = pool.queue.groups.get((job.user, first.id)) if pool else None
    if job.group != (known[0] if known else first):
        raise RefusedError(job.id, "group", f"group {first.id} already has other rules")
