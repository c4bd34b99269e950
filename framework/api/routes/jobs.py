"""Jobs and groups: submit, find, explain, kill, retry."""

import asyncio
from inspect import signature
from typing import Annotated
from uuid import uuid4

from fastapi import APIRouter, Depends, Query, Request, Response

from framework.api import operations
from framework.api.access import SignedIn
from framework.api.batches import BatchRoute
from framework.api.groups import require_member
from framework.api.schemas.fields import Id, PoolName, ShortText, Time, UserName, Word
from framework.api.schemas.jobs import (
    GroupInfo,
    GroupSummary,
    JobChanges,
    JobInfo,
    JobPage,
    JobStates,
    Killed,
    PodInfo,
    Submitted,
    Why,
)
from framework.api.schemas.requests import Batch, JobIds, NewPriority, Retry, Watch
from framework.store.queries import JobQuery
from placement.errors import InputError
from placement.model.lifecycle import JobState

router = APIRouter(tags=["jobs"], route_class=BatchRoute)
_Owner = Annotated[
    UserName | None, Query(description="By default the caller, or else the only user who has one")
]


@router.post(
    "/jobs",
    status_code=201,
    responses={200: {"model": Submitted}},
    response_model_exclude_defaults=True,
)
async def submit(batch: Batch, context: SignedIn, response: Response) -> Submitted:
    """Store a batch whole, or not at all. The answer is 200 if every job was there already."""
    user = context.caller.user
    made = (spec.to_job(spec.id or str(uuid4()), spec.user or user) for spec in batch.jobs)
    jobs = await asyncio.to_thread(list, made)
    created = await operations.submit(context, jobs, allow_repeats=True)
    if not created:
        response.status_code = 200
    warnings = await operations.warnings_about(context, jobs)
    return Submitted(ids=[job.id for job in jobs], created=len(created), warnings=warnings)


async def _query(
    state: Annotated[
        tuple[JobState, ...], Query(description="`running` takes in backfilled jobs")
    ] = (),
    user: UserName | None = None,
    pool: PoolName | None = None,
    group: Id | None = None,
    name: Annotated[ShortText | None, Query(description="`*` matches anything")] = None,
    search: Annotated[
        ShortText | None, Query(description="Any part of the name or id, in any letter case")
    ] = None,
    host: Annotated[Word | None, Query(description="Of the latest attempt")] = None,
    backfilled: bool | None = None,
    since: Annotated[Time | None, Query(description="Submitted then, or later")] = None,
    until: Annotated[Time | None, Query(description="Submitted before then")] = None,
) -> JobQuery:
    return JobQuery(
        user=user,
        states=(*set(state),),
        pool=pool,
        group=group,
        name=name,
        since=since,
        until=until,
        search=search or None,
        host=host,
        backfilled=backfilled,
        backfilled_are_running=JobState.RUNNING in state,
    )


_Filters = Annotated[JobQuery, Depends(_query)]
_FILTER_NAMES = signature(_query).parameters.keys()


@router.get("/jobs")
async def find_jobs(
    context: SignedIn,
    query: _Filters,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Word | None = None,
) -> JobPage:
    """List jobs, newest first."""
    page = await context.service.jobs.find(query, limit, cursor)
    return JobPage(jobs=context.shown(page.records), next=page.cursor)


@router.delete("/jobs")
async def kill_matching_jobs(request: Request, context: SignedIn, query: _Filters) -> Killed:
    """Kill the jobs that `GET` would list. `host` takes only those that are there now."""
    # Here a filter that is misspelt, or empty, would widen what is killed.
    for name, value in request.query_params.multi_items():
        if name not in _FILTER_NAMES:
            raise InputError(f"{name}: there is no such filter")
        if not value:
            raise InputError(f"{name}: the filter is empty")
    if not request.query_params:
        raise InputError("give at least one filter, such as user")
    return Killed(ids=await operations.kill_matching(context, query))


@router.post("/jobs/changes")
async def job_changes(body: Watch, context: SignedIn) -> JobChanges:
    """Wait until some of these jobs are no longer as seen. The answer may come early and empty."""
    seen = {job.id: job.state for job in body.jobs}
    return JobChanges(states=await context.service.jobs.changes(seen, body.timeout))


@router.post("/jobs/states")
async def job_states(body: JobIds, context: SignedIn) -> JobStates:
    """The state of many jobs at once. Unknown ids are left out."""
    return JobStates(states=await context.service.jobs.states(body.ids))


@router.post("/jobs/kill", status_code=204)
async def kill_jobs(body: JobIds, context: SignedIn) -> None:
    """Kill all of these jobs, or none. One that has ended is left as it is."""
    await operations.kill(context, await operations.records_of(context, body.ids))


@router.post("/jobs/retry")
async def retry_jobs(body: Retry, context: SignedIn) -> list[JobInfo]:
    """Queue all of these failed or killed jobs again, or none.

    Jobs that failed only because of them are revived, and follow them in the answer.
    """
    records = await operations.records_of(context, body.ids)
    named, revived = await operations.retry(context, records, body.attempts)
    return context.shown(named + revived)


@router.get("/ids")
async def complete_id(prefix: Id, context: SignedIn) -> list[str]:
    """Up to 20 job ids that start with the prefix."""
    return await context.service.jobs.with_prefix(prefix, limit=20)


@router.get("/jobs/{job_id}")
async def get_job(job_id: Id, context: SignedIn) -> JobInfo:
    record = await context.service.jobs.one(job_id)
    [info], size = context.shown([record]), record.job.resources.amounts()
    names = filter(None, (context.service.cluster.pod_name(each.task_id) for each in record.latest))
    pods = info.pods or tuple(PodInfo(name=name, resources=size) for name in names)
    return info.model_copy(update={"pods": pods})


@router.get("/pods/{namespace}/{name}")
async def get_job_of_pod(namespace: Word, name: Word, context: SignedIn) -> JobInfo:
    """The job that stands for a pod which someone else created."""
    return context.shown([await context.service.jobs.of_pod(namespace, name)])[0]


@router.delete("/jobs/{job_id}", status_code=204)
async def kill_job(job_id: Id, context: SignedIn) -> None:
    await operations.kill(context, [await context.service.jobs.one(job_id)])


@router.put("/jobs/{job_id}/priority")
async def set_priority(job_id: Id, body: NewPriority, context: SignedIn) -> JobInfo:
    """Move a waiting job among its owner's others."""
    jobs = context.service.jobs
    context.caller.require_owner([await jobs.one(job_id)])
    record = await jobs.set_priority(job_id, body.priority)
    context.log_change(f"set the priority of job {job_id} to {body.priority}")
    return context.shown([record])[0]


@router.get("/jobs/{job_id}/why")
async def why(job_id: Id, context: SignedIn) -> Why:
    return Why.of(await operations.explain(context, job_id))


@router.get("/groups/{group_id}")
async def get_group(group_id: Id, context: SignedIn, user: _Owner = None) -> GroupInfo:
    """A group's rule and progress. `GET /v1/jobs?group=` lists its members."""
    job = await require_member(context, group_id, user)
    states = await context.service.jobs.group_counts(group_id, job.user)
    return GroupInfo.model_validate({"user": job.user, "group": job.group, "states": states})


@router.get("/groups/{group_id}/summary")
async def sum_up_group(group_id: Id, context: SignedIn, user: _Owner = None) -> GroupSummary:
    """Also what its members used, how long they ran, and why they failed."""
    members = await operations.members_of(context, group_id, user)
    return await asyncio.to_thread(GroupSummary.of, members, context.service.now())


@router.delete("/groups/{group_id}", status_code=204)
async def kill_group(group_id: Id, context: SignedIn, user: _Owner = None) -> None:
    await operations.kill(context, await operations.members_of(context, group_id, user))


@router.post("/groups/{group_id}/retry", status_code=204)
async def retry_group(group_id: Id, context: SignedIn, user: _Owner = None) -> None:
    """Queue its failed and killed members for one more attempt."""
    members = await operations.members_of(context, group_id, user)
    context.caller.require_owner(members)
    if unsuccessful := [it for it in members if it.settled and it.state is not JobState.SUCCEEDED]:
        await operations.retry(context, unsuccessful, attempts=1)
