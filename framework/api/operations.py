"""What callers do to jobs, with the access rules and limits applied. Both APIs go through here."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from framework.addresses import is_allowed
from framework.api.access import Context
from framework.api.errors import ForbiddenError
from framework.api.groups import find_member, require_member, with_groups_expanded
from framework.api.names import require_pools_of
from framework.api.supplies import require_supplies
from framework.service.errors import NotFoundError, UnavailableError
from framework.service.jobs import Retried
from framework.store.annotations import NOTIFY
from framework.store.queries import JobQuery
from placement.errors import RefusedError
from placement.explain.answers import Explanation
from placement.explain.story import explain_ended
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.records import JobRecord

_PAGE = 1000
_LOGGED = 5
_MAX_WARNINGS = 10
_WARNING_SECONDS = 2


async def records_of(context: Context, ids: Sequence[str]) -> list[JobRecord]:
    found = await context.service.jobs.get(ids)
    for job_id in ids:
        if job_id not in found:
            raise NotFoundError(f"there is no job {job_id}")
    return list(found.values())


async def members_of(context: Context, group_id: str, user: str | None = None) -> list[JobRecord]:
    owner = (await require_member(context, group_id, user)).user
    return await context.service.jobs.in_group(group_id, owner)


async def one_member(context: Context, group_id: str) -> Job | None:
    return await find_member(context, group_id)


async def submit(context: Context, jobs: Sequence[Job], *, allow_repeats: bool) -> list[str]:
    """Store all the jobs or none, and return the ids of those that are new."""
    context.require_may_run(jobs)
    require_pools_of(context.service, jobs)
    _require_may_notify(context, jobs)
    await require_supplies(context, jobs)
    jobs = await asyncio.to_thread(list, map(context.service.cluster.admit, jobs))
    created = await context.service.jobs.submit(
        await with_groups_expanded(context, jobs),
        max_unfinished=context.settings.limits.queued_per_user,
        allow_repeats=allow_repeats,
    )
    _log(context, "submitted", created)
    return created


def _require_may_notify(context: Context, jobs: Sequence[Job]) -> None:
    asking = {url: job for job in jobs for name, url in job.annotations if name == NOTIFY}
    for url, job in asking.items():
        try:
            allowed = is_allowed(url, context.settings.notify.allow)
        except ValueError as error:
            raise RefusedError(job.id, "notify", str(error)) from None
        if not allowed:
            reason = "the server may not post there; the operator can add it to notify.allow"
            raise RefusedError(job.id, "notify", reason)


async def warnings_about(context: Context, jobs: Sequence[Job]) -> tuple[str, ...]:
    """Of jobs that no known host could ever run, once for all that ask for the same."""
    alike: dict[object, list[Job]] = {}
    for job in jobs:
        wishes = job.constraints, job.gang, job.gang_unique, job.gang_same, job.gang_soft
        alike.setdefault((job.pool, job.resources, wishes), []).append(job)
    warnings: list[str] = []
    give_up_at = time.monotonic() + _WARNING_SECONDS
    with suppress(UnavailableError):  # The jobs are stored, and the answer must say so.
        for first, *others in alike.values():
            if reason := context.service.view.no_host_for(first):
                more = f" and {len(others):,} more" if others else ""
                warnings.append(f"job {first.id}{more}: {reason}")
            if len(warnings) == _MAX_WARNINGS or time.monotonic() > give_up_at:
                break
            await asyncio.sleep(0)
    return tuple(warnings)


async def kill(context: Context, records: Sequence[JobRecord]) -> None:
    context.caller.require_owner(records)
    ids = [record.job.id for record in records]
    await context.service.jobs.kill(ids, context.caller.kill_reason)
    _log(context, "killed", [record.job.id for record in records if record.state not in JOB_ENDS])


async def kill_matching(context: Context, query: JobQuery) -> list[str]:
    """A page at a time, so that the scheduler goes on meanwhile. Returns the ids."""
    caller, jobs = context.caller, context.service.jobs
    if not (caller.operator or query.user == caller.user):
        raise ForbiddenError(f"you are {caller.user}, and may kill only that user's jobs")
    states = {*(query.states or JobState)} - JOB_ENDS
    killed: list[str] = []
    cursor, more = None, bool(states)
    try:
        while more:
            records, cursor = await jobs.find(replace(query, states=states), _PAGE, cursor)
            ids = [record.job.id for record in records if _is_still_on(record, query.host)]
            await jobs.kill(ids, caller.kill_reason)
            killed += ids
            more = cursor is not None
    finally:
        _log(context, "killed", killed)
    return killed


async def retry(context: Context, records: Sequence[JobRecord], attempts: int) -> Retried:
    """Like any change to a job, a revival takes its owner or the operator."""
    context.caller.require_owner(records)
    context.require_may_run(record.job for record in records)
    ids = [record.job.id for record in records]
    most = context.settings.limits.queued_per_user
    owner = None if context.caller.operator else context.caller.user
    retried = await context.service.jobs.retry(ids, attempts, owner=owner, max_unfinished=most)
    _log(context, "retried", [record.job.id for record in retried.named + retried.revived])
    return retried


async def explain(context: Context, job_id: str) -> Explanation:
    service = context.service
    return service.view.why(job_id, service.now()) or explain_ended(await service.jobs.one(job_id))


def _is_still_on(record: JobRecord, host: str | None) -> bool:
    return host is None or any(attempt.live and attempt.host == host for attempt in record.latest)


def _log(context: Context, verb: str, ids: Sequence[str]) -> None:
    if ids:
        count = "job" if len(ids) == 1 else f"{len(ids):,} jobs:"
        more = f" and {len(ids) - _LOGGED:,} more" if len(ids) > _LOGGED else ""
        context.log_change(f"{verb} {count} {', '.join(ids[:_LOGGED])}{more}")
