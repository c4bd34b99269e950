"""Cook's routes that submit and kill."""

import asyncio
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query

from framework.api import operations
from framework.api.access import Context
from framework.api.batches import BatchRoute
from framework.cook.callers import AskedPool, CookUser
from framework.cook.lookups import References, find_instances, find_members
from framework.cook.submissions import CookBatch, CookGroup, Reference
from placement.errors import InputError, RefusedError
from placement.model.constraints import Group
from placement.model.jobs import DEFAULT_POOL

router = APIRouter(route_class=BatchRoute)


@router.post("/jobs", status_code=201)
@router.post("/rawscheduler", status_code=201, include_in_schema=False)
async def cook_submit(batch: CookBatch, context: CookUser, pool: AskedPool) -> str:
    for kind, specs in (("job", batch.jobs), ("group", batch.groups)):
        for uuid, count in Counter(spec.uuid for spec in specs).items():
            if count > 1:
                raise InputError(f"the {kind} uuid {uuid} is given more than once")
    groups = await _groups(context, batch)
    where = batch.pool or pool or DEFAULT_POOL
    jobs = await asyncio.to_thread(batch.to_jobs, context.caller.user, where, groups)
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
        if member and member.user != context.caller.user:
            raise InputError(f"group {uuid} belongs to another user")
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
        if attempt.live:
            context.log_change(f"killed task {attempt.task_id}")


@router.delete("/group", status_code=204)
async def cook_kill_groups(context: CookUser, uuid: Annotated[list[Reference], Query()]) -> None:
    await operations.kill(context, await find_members(context, uuid))
