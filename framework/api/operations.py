"""What callers do to jobs, with the access rules and limits applied. Both APIs go through here."""

from collections.abc import Sequence
from contextlib import suppress

from fastapi import Request
from starlette.exceptions import HTTPException

from framework.api.access import Context, SignedIn
from framework.api.names import require_pools_of
from framework.service.errors import NotFoundError
from framework.store.queries import JobQuery
from placement.explain.answers import Explanation
from placement.explain.story import explain_ended
from placement.model.jobs import Job
from placement.model.records import JobRecord


async def limit_batch(request: Request, context: SignedIn) -> None:
    """A dependency, so that it runs before the jobs are checked one by one."""
    most = context.settings.limits.batch
    with suppress(ValueError):  # The route reports a body that is not JSON.
        body = await request.json()
        for field, value in body.items() if isinstance(body, dict) else ():
            if isinstance(value, list) and len(value) > most:
                raise HTTPException(413, f"{field}: a batch holds at most {most}; send it in parts")


async def records_of(context: Context, ids: Sequence[str]) -> list[JobRecord]:
    found = await context.service.jobs.get(ids)
    for job_id in ids:
        if job_id not in found:
            raise NotFoundError(f"there is no job {job_id}")
    return list(found.values())


async def members_of(context: Context, group_id: str) -> list[JobRecord]:
    members = await context.service.jobs.in_group(group_id)
    if not members:
        raise NotFoundError(f"there is no group {group_id}")
    return members


async def one_member(context: Context, group_id: str) -> Job | None:
    """It tells the group's owner and rule, which all members share."""
    page = await context.service.jobs.find(JobQuery(group=group_id), limit=1)
    return page.records[0].job if page.records else None


async def submit(context: Context, jobs: Sequence[Job], *, allow_repeats: bool) -> list[str]:
    """Store all the jobs or none, and return the ids of those that are new."""
    context.require_may_run({job.user for job in jobs})
    require_pools_of(context.service, jobs)
    most = context.settings.limits.queued_per_user
    return await context.service.jobs.submit(jobs, max_unfinished=most, allow_repeats=allow_repeats)


async def kill(context: Context, records: Sequence[JobRecord]) -> None:
    context.caller.require_owner(records)
    ids = [record.job.id for record in records]
    await context.service.jobs.kill(ids, context.caller.kill_reason)


async def retry(context: Context, records: Sequence[JobRecord], attempts: int) -> list[JobRecord]:
    context.caller.require_owner(records)
    context.require_may_run({record.job.user for record in records})
    ids = [record.job.id for record in records]
    most = context.settings.limits.queued_per_user
    return await context.service.jobs.retry(ids, attempts, max_unfinished=most)


async def explain(context: Context, job_id: str) -> Explanation:
    service = context.service
    return service.view.why(job_id, service.now()) or explain_ended(await service.jobs.one(job_id))
