"""Jobs for the dashboard: what to call one, and the list, in which a sweep is one row."""

from fastapi import APIRouter

from framework.api.access import Context, SignedIn
from framework.api.groups import require_member
from framework.api.schemas.fields import Id, Reply, ShortText, UserName, Word
from framework.api.schemas.jobs import JobInfo, array_index
from framework.store.annotations import COMMAND
from framework.store.queries import JobQuery
from placement.model.jobs import Job
from placement.model.lifecycle import JobState

router = APIRouter()

_ROWS = 100
_COMMAND_CHARACTERS = 200


class JobName(Reply):
    id: str
    user: str
    name: str = ""
    command: str | None = None
    """How that of an unnamed job begins, if the caller may see it."""
    array_index: int | None = None


def job_name(context: Context, job: Job) -> JobName:
    shown = not job.name and context.caller.may_act_as(job.user)
    sent = dict(job.annotations).get(COMMAND, job.command)
    return JobName(
        id=job.id,
        user=job.user,
        name=job.name,
        command=sent[:_COMMAND_CHARACTERS] if shown else None,
        array_index=array_index(job),
    )


class JobRow(Reply):
    job: JobInfo
    members: dict[str, int] | None
    """If the job stands for its group, how many of that are in each state."""


class JobRows(Reply):
    rows: list[JobRow]
    next: str | None


@router.get("/ui/jobs")
async def job_rows(
    context: SignedIn,
    user: UserName | None = None,
    group: Id | None = None,
    text: ShortText | None = None,
    state: JobState | None = None,
    cursor: Word | None = None,
) -> JobRows:
    """Here a backfilled job is running, and not waiting."""
    caller = context.caller
    query = JobQuery(
        user=user,
        group=group,
        states=(state,) if state else (),
        text=text,
        reader=None if caller.operator else caller.user,
        backfilled=False if state is JobState.WAITING else None,
        backfilled_are_running=True,
    )
    rows, following = await context.service.history.rows(query, _ROWS, cursor)
    jobs = context.shown(row.record for row in rows)
    shown = [JobRow(job=job, members=row.members) for job, row in zip(jobs, rows, strict=True)]
    return JobRows(rows=shown, next=following)


@router.get("/ui/groups/{group_id}/progress")
async def group_progress(
    context: SignedIn, group_id: Id, user: UserName | None = None
) -> dict[str, int]:
    owner = (await require_member(context, group_id, user)).user
    return await context.service.history.group_progress(group_id, owner)
