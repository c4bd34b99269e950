"""Cook's routes that read and raise a job's total of attempts."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from framework.api import operations
from framework.api.access import Context
from framework.api.batches import BatchRoute
from framework.api.schemas.fields import Attempts, Flag
from framework.cook.callers import CookUser
from framework.cook.lookups import References, find_members
from framework.cook.reasons import retries_of
from framework.cook.submissions import CookBody, Reference
from framework.service.errors import ConflictError
from placement.errors import InputError
from placement.model.lifecycle import JobState
from placement.model.records import JobRecord

router = APIRouter(prefix="/retry", route_class=BatchRoute)
_FAILED = JobState.FAILED, JobState.KILLED
_MOST_NAMED = 10


class JobRetry(CookBody):
    job: Reference | None = None
    jobs: Annotated[tuple[Reference, ...], Field(fail_fast=True)] = ()
    retries: Attempts | None = None
    """The new total of attempts."""
    increment: Attempts | None = None

    def named_jobs(self, in_query: list[str]) -> list[str]:
        given = {tuple(ids) for ids in (in_query, self.jobs, self.job and [self.job]) if ids}
        if len(given) > 1:
            raise InputError("give the jobs once: as job in the query, or job or jobs in the body")
        if (self.retries is None) == (self.increment is None):
            raise InputError("give either retries or increment")
        return list(given.pop()) if given else []

    def total_for(self, record: JobRecord) -> int:
        return self.retries or retries_of(record).allowed + (self.increment or 0)


class GroupRetry(JobRetry):
    groups: Annotated[tuple[Reference, ...], Field(fail_fast=True)] = ()
    failed_only: Flag | None = None
    """The default is true if groups are given."""


@router.get("")
async def cook_retries(context: CookUser, job: Annotated[list[Reference], Query()]) -> int:
    """The first job's total of attempts."""
    await operations.records_of(context, job)
    return retries_of(await context.service.jobs.one(job[0])).allowed


@router.put("", status_code=201, responses={200: {"model": int}})
async def cook_retry(
    body: GroupRetry, context: CookUser, job: References, response: Response
) -> int:
    """Reopen failed jobs, and give the first one's new total. With none to reopen: 200, and 0."""
    ids = body.named_jobs(job)
    if not (ids or body.groups):
        raise InputError("give a job or a group")
    records = await _owned(context, ids) + await find_members(context, body.groups)
    context.caller.require_owner(records)
    if bool(body.groups) if body.failed_only is None else body.failed_only:
        records = [record for record in records if record.state in _FAILED]
    if not records:
        response.status_code = 200
        return 0
    return await _reopen(context, records, body)


@router.post("", status_code=201)
async def cook_retry_jobs(body: JobRetry, context: CookUser, job: References) -> int:
    """The older form, which takes no groups."""
    ids = body.named_jobs(job)
    if not ids:
        raise InputError("give a job")
    return await _reopen(context, await _owned(context, ids), body)


async def _owned(context: Context, ids: list[str]) -> list[JobRecord]:
    """In the order asked."""
    found = {record.job.id: record for record in await operations.records_of(context, ids)}
    context.caller.require_owner(found.values())
    return [found[job_id] for job_id in ids]


async def _reopen(context: Context, records: list[JobRecord], asked: JobRetry) -> int:
    by_attempts: dict[int, list[JobRecord]] = defaultdict(list)
    conflicts = []
    for record in {record.job.id: record for record in records}.values():
        spent, total = retries_of(record).spent, asked.total_for(record)
        if total < spent:
            raise InputError(f"retries: job {record.job.id} has already used {spent}")
        if record.state not in _FAILED or not record.settled:
            state = "still stopping" if record.state in _FAILED else record.state
            conflicts.append(f"{record.job.id} ({state})")
        elif total == spent:
            conflicts.append(f"{record.job.id} (it has used all {spent})")
        by_attempts[total - spent].append(record)
    if conflicts:
        named = ", ".join(conflicts[:_MOST_NAMED])
        raise ConflictError(f"only a failed job with attempts left can be retried, unlike {named}")
    for attempts, alike in by_attempts.items():
        await operations.retry(context, alike, attempts)
    return asked.total_for(records[0])
