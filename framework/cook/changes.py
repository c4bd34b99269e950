"""Cook's routes that submit, kill and retry."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import Field

from framework.api import operations
from framework.api.access import Context
from framework.api.schemas.fields import Attempts, Flag
from framework.cook.callers import AskedPool, CookUser
from framework.cook.lookups import References, find_instances
from framework.cook.submissions import CookBatch, CookBody, CookGroup, Reference
from framework.service.errors import ConflictError
from placement.errors import InputError, RefusedError
from placement.model.constraints import Group
from placement.model.jobs import DEFAULT_POOL
from placement.model.lifecycle import JobState
from placement.model.records import JobRecord

router = APIRouter()
_BATCH = [Depends(operations.limit_batch)]


@router.post("/jobs", status_code=201, dependencies=_BATCH)
@router.post("/rawscheduler", status_code=201, dependencies=_BATCH, include_in_schema=False)
async def cook_submit(batch: CookBatch, context: CookUser, pool: AskedPool) -> str:
    for kind, specs in (("job", batch.jobs), ("group", batch.groups)):
        for uuid, count in Counter(spec.uuid for spec in specs).items():
            if count > 1:
                raise InputError(f"the {kind} uuid {uuid} is given more than once")
    groups = await _groups(context, batch)
    where = batch.pool or pool or DEFAULT_POOL
    jobs = [job.to_job(context.caller.user, where, groups.get(job.group)) for job in batch.jobs]
    try:
        await operations.submit(context, jobs, allow_repeats=False)
    except RefusedError as error:
        # Cook keeps 422 for quotas and limits.
        raise error if error.field in ("quota", "limit") else InputError(str(error)) from None
    made = f" submitted groups {' '.join(group.id for group in groups.values())}" if groups else ""
    return f"submitted jobs {' '.join(job.id for job in jobs)}{made}"


async def _groups(context: Context, batch: CookBatch) -> dict[str | None, Group]:
    declared = {spec.uuid: spec.to_group() for spec in batch.groups}
    joined = dict.fromkeys(job.group for job in batch.jobs if job.group)
    for uuid in declared.keys() - joined:
        raise InputError(f"groups: no job is in {uuid}, and an empty group is not supported")
    groups: dict[str | None, Group] = {}
    for uuid in joined:
        member = await operations.one_member(context, uuid)
        if member and not batch.override_group_immutability:
            raise InputError(f"group {uuid} exists; set override-group-immutability to add to it")
        stored = member.group if member else None
        groups[uuid] = declared.get(uuid) or stored or CookGroup(uuid=uuid).to_group()
    return groups


@router.delete("/rawscheduler", status_code=204)
async def cook_kill(context: CookUser, job: References, instance: References) -> None:
    if not job and not instance:
        raise InputError("give a job or an instance")
    records = await operations.records_of(context, job)
    instances = await find_instances(context, instance, partial=False)
    context.caller.require_owner(record for record, _ in instances)
    await operations.kill(context, records)
    reason = context.caller.kill_reason
    for record, attempt in instances:
        await context.service.jobs.kill_attempt(record.job.id, attempt.task_id, reason)


@router.delete("/group", status_code=204)
async def cook_kill_groups(context: CookUser, uuid: Annotated[list[Reference], Query()]) -> None:
    await operations.kill(context, await _members(context, uuid))


class CookRetry(CookBody):
    jobs: Annotated[tuple[Reference, ...], Field(fail_fast=True)] = ()
    groups: Annotated[tuple[Reference, ...], Field(fail_fast=True)] = ()
    retries: Attempts | None = None
    """The new total of attempts."""
    increment: Attempts | None = None
    failed_only: Flag | None = None
    """The default is true if groups are given."""


@router.put("/retry", status_code=201, dependencies=_BATCH)
async def cook_retry(body: CookRetry, context: CookUser) -> int:
    """Reopen failed jobs, and give how many they were."""
    if (body.retries is None) == (body.increment is None) or not (body.jobs or body.groups):
        raise InputError("give jobs or groups, and either retries or increment")
    records = await operations.records_of(context, body.jobs) + await _members(context, body.groups)
    context.caller.require_owner(records)
    failed_only = bool(body.groups) if body.failed_only is None else body.failed_only
    by_attempts: dict[int, list[JobRecord]] = defaultdict(list)
    for record in {record.job.id: record for record in records}.values():
        job = record.job
        if record.state not in (JobState.FAILED, JobState.KILLED):
            if failed_only:
                continue
            raise ConflictError(f"job {job.id} is {record.state}; only a failed one can be retried")
        total = body.retries or job.max_attempts + (body.increment or 0)
        if total <= record.failures:
            raise InputError(f"retries: job {job.id} has already used {record.failures}")
        by_attempts[total - record.failures].append(record)
    for attempts, alike in by_attempts.items():
        await operations.retry(context, alike, attempts)
    return sum(map(len, by_attempts.values()))


async def _members(context: Context, groups: Iterable[str]) -> list[JobRecord]:
    return [record for uuid in set(groups) for record in await operations.members_of(context, uuid)]
