"""Jobs and groups: submit, find, explain, kill, retry."""

from typing import Annotated
from uuid import uuid4

from fastapi import APIRouter, Depends, Query, Response

from framework.api import operations
from framework.api.access import SignedIn
from framework.api.schemas.fields import Id, PoolName, ShortText, Time, UserName, Word
from framework.api.schemas.jobs import GroupInfo, JobInfo, JobPage, JobStates, Submitted, Why
from framework.api.schemas.requests import Batch, JobIds, NewPriority, Retry
from framework.service.errors import NotFoundError
from framework.store.queries import JobQuery
from placement.model.lifecycle import JobState

router = APIRouter(tags=["jobs"])
_BATCH = [Depends(operations.limit_batch)]


@router.post(
    "/jobs",
    status_code=201,
    dependencies=_BATCH,
    responses={200: {"model": Submitted}},
    response_model_exclude_defaults=True,
)
async def submit(batch: Batch, context: SignedIn, response: Response) -> Submitted:
    """Store a batch whole, or not at all. The answer is 200 if every job was there already."""
    user = context.caller.user
    jobs = [spec.to_job(spec.id or str(uuid4()), spec.user or user) for spec in batch.jobs]
    created = await operations.submit(context, jobs, allow_repeats=True)
    if not created:
        response.status_code = 200
    return Submitted(ids=[job.id for job in jobs], created=len(created))


@router.get("/jobs")
async def find_jobs(
    context: SignedIn,
    state: Annotated[list[JobState], Query(default_factory=list)],
    user: UserName | None = None,
    pool: PoolName | None = None,
    group: Id | None = None,
    name: Annotated[ShortText | None, Query(description="`*` matches anything")] = None,
    search: Annotated[
        ShortText | None, Query(description="Any part of the name or id, in any letter case")
    ] = None,
    since: Time | None = None,
    until: Time | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Word | None = None,
) -> JobPage:
    """List jobs, newest first. `since` and `until` bound the time of submission."""
    query = JobQuery(
        user=user,
        states=(*set(state),),
        pool=pool,
        group=group,
        name=name,
        search=search,
        since=since,
        until=until,
    )
    page = await context.service.jobs.find(query, limit, cursor)
    return JobPage(jobs=[context.caller.sees(record) for record in page.records], next=page.cursor)


@router.post("/jobs/states", dependencies=_BATCH)
async def job_states(body: JobIds, context: SignedIn) -> JobStates:
    """The state of many jobs at once. Unknown ids are left out."""
    return JobStates(states=await context.service.jobs.states(body.ids))


@router.post("/jobs/kill", status_code=204, dependencies=_BATCH)
async def kill_jobs(body: JobIds, context: SignedIn) -> None:
    """Kill all of these jobs, or none. One that has ended is left as it is."""
    await operations.kill(context, await operations.records_of(context, body.ids))


@router.post("/jobs/retry", dependencies=_BATCH)
async def retry_jobs(body: Retry, context: SignedIn) -> list[JobInfo]:
    """Queue all of these failed or killed jobs again, or none."""
    records = await operations.records_of(context, body.ids)
    reopened = await operations.retry(context, records, body.attempts)
    return [context.caller.sees(record) for record in reopened]


@router.get("/ids")
async def complete_id(prefix: Id, context: SignedIn) -> list[str]:
    """Up to 20 job ids that start with the prefix."""
    return await context.service.jobs.with_prefix(prefix, limit=20)


@router.get("/jobs/{job_id}")
async def get_job(job_id: Id, context: SignedIn) -> JobInfo:
    return context.caller.sees(await context.service.jobs.one(job_id))


@router.delete("/jobs/{job_id}", status_code=204)
async def kill_job(job_id: Id, context: SignedIn) -> None:
    await operations.kill(context, [await context.service.jobs.one(job_id)])


@router.put("/jobs/{job_id}/priority")
async def set_priority(job_id: Id, body: NewPriority, context: SignedIn) -> JobInfo:
    """Move a waiting job among its owner's others."""
    jobs = context.service.jobs
    context.caller.require_owner([await jobs.one(job_id)])
    return context.caller.sees(await jobs.set_priority(job_id, body.priority))


@router.get("/jobs/{job_id}/why")
async def why(job_id: Id, context: SignedIn) -> Why:
    return Why.of(await operations.explain(context, job_id))


@router.get("/groups/{group_id}")
async def get_group(group_id: Id, context: SignedIn) -> GroupInfo:
    """A group's rule and progress. `GET /v1/jobs?group=` lists its members."""
    job = await operations.one_member(context, group_id)
    if job is None or job.group is None:
        raise NotFoundError(f"there is no group {group_id}")
    states = await context.service.jobs.group_counts(group_id)
    return GroupInfo(user=job.user, group=job.group, states=states)


@router.delete("/groups/{group_id}", status_code=204)
async def kill_group(group_id: Id, context: SignedIn) -> None:
    await operations.kill(context, await operations.members_of(context, group_id))
