"""Finding a group by its id. Each user has ids of their own."""

from collections.abc import Sequence

from starlette.exceptions import HTTPException

from framework.api.access import Context
from framework.api.schemas.fields import GROUP_PREFIX
from framework.service.errors import ConflictError, NotFoundError
from framework.store.annotations import AFTER, AFTER_ANY
from placement.errors import RefusedError
from placement.model.jobs import Job

# An array that waits for a group is their product, and the engine takes a batch in one step.
_MAX_PREREQUISITES = 200_000

_Named = tuple[str, str]
"""An owner, and a group of theirs as a prerequisite names it."""


async def find_member(context: Context, group_id: str, user: str | None = None) -> Job | None:
    """It tells the group's owner and rule. With no user: the caller's group, or the only one."""
    firsts = await context.service.jobs.one_of_each_group([group_id])
    by_owner = {record.job.user: record.job for record in firsts}
    if user or context.caller.user in by_owner:
        return by_owner.get(user or context.caller.user)
    if len(by_owner) > 1:
        owners = ", ".join(sorted(by_owner)[:5])
        raise ConflictError(f"several users have a group {group_id} ({owners}); name the user")
    return next(iter(by_owner.values()), None)


async def require_member(context: Context, group_id: str, user: str | None = None) -> Job:
    member = await find_member(context, group_id, user)
    if member is None:
        raise NotFoundError(f"there is no group {group_id}" + (f" of {user}" if user else ""))
    return member


async def with_groups_expanded(context: Context, jobs: Sequence[Job]) -> Sequence[Job]:
    """Put the members of a group in the place of each prerequisite that names one."""
    waiting: dict[_Named, dict[str, None]] = {}
    for job in jobs:
        for name in job.after + job.after_any:
            if name.startswith(GROUP_PREFIX):
                waiting.setdefault((job.user, name), {})[job.id] = None
    if not waiting:
        return jobs
    sent: dict[_Named, list[str]] = {}
    for job in jobs:
        if job.group:
            sent.setdefault((job.user, GROUP_PREFIX + job.group.id), []).append(job.id)
    members: dict[_Named, list[str]] = {}
    total = 0
    for (user, name), dependants in waiting.items():
        group_id = name.removeprefix(GROUP_PREFIX)
        stored = await context.service.jobs.ids_in_group(group_id, user)
        # A last step may belong to the group that it waits for.
        ids = [each for each in stored + sent.get((user, name), []) if each not in dependants]
        if not ids:
            raise RefusedError(next(iter(dependants)), "after", f"{user} has no group {group_id}")
        members[user, name] = ids
        total += len(ids) * len(dependants)
        if total > _MAX_PREREQUISITES:
            raise HTTPException(
                413, f"after: a batch waits for at most {_MAX_PREREQUISITES:,} jobs in all"
            )

    def expand(user: str, names: tuple[str, ...]) -> tuple[str, ...]:
        groups = (members.get((user, name), [name]) for name in dict.fromkeys(names))
        return tuple(dict.fromkeys(job_id for ids in groups for job_id in ids))

    def expanded(job: Job) -> Job:
        given = {AFTER: job.after, AFTER_ANY: job.after_any}
        noted = [(name, " ".join(ids)) for name, ids in given.items() if ids]
        return job._replace(
            after=expand(job.user, job.after),
            after_any=expand(job.user, job.after_any),
            annotations=(*job.annotations, *noted),
        )

    naming_groups = {job_id for dependants in waiting.values() for job_id in dependants}
    return [expanded(job) if job.id in naming_groups else job for job in jobs]
