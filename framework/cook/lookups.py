"""Cook's routes that find jobs, instances and groups."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query

from framework.api import operations
from framework.api.access import Context
from framework.api.schemas.fields import ShortText, UserName
from framework.cook.callers import AskedPool, CookUser, Describing
from framework.cook.replies import STATES, Json, describe_group
from framework.cook.submissions import Reference
from framework.cook.times import read_time
from framework.service.errors import NotFoundError
from framework.store.queries import JobQuery
from placement.errors import InputError
from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.records import Attempt, JobRecord

T = TypeVar("T")

router = APIRouter()

References = Annotated[list[Reference], Query(default_factory=list)]
_NameFilter = Annotated[str | None, Query(max_length=128, pattern=r"^[a-zA-Z0-9._*-]*$")]
_MOST_LISTED = 10_000
_Limit = Annotated[int, Query(ge=1, le=_MOST_LISTED)]


@router.get("/jobs")
async def cook_jobs(
    describe: Describing,
    pool: AskedPool,
    uuid: References,
    state: Annotated[list[ShortText], Query(default_factory=list)],
    partial: bool = False,
    user: UserName | None = None,
    start: ShortText | None = None,
    end: ShortText | None = None,
    name: _NameFilter = None,
    limit: _Limit = 150,
) -> list[Json]:
    """By uuid, or else a user's jobs in some states, newest first."""
    jobs = describe.context.service.jobs
    if uuid:
        return list(map(describe.job, _picked("job", uuid, await jobs.get(uuid), partial)))
    if not (user and state):
        raise InputError("give uuid, or else user and state")
    since, until = _time("start", start), _time("end", end)
    query = JobQuery(user, _states(state), pool, name=name, since=since, until=until)
    return list(map(describe.job, (await jobs.find(query, limit)).records))


@router.get("/jobs/{uuid}")
async def cook_job(uuid: Reference, describe: Describing) -> Json:
    return describe.job(await describe.context.service.jobs.one(uuid))


@router.get("/list")
async def cook_list(
    describe: Describing,
    pool: AskedPool,
    user: UserName,
    state: ShortText,
    start: Annotated[ShortText | None, Query(alias="start-ms")] = None,
    end: Annotated[ShortText | None, Query(alias="end-ms")] = None,
    hours: Annotated[int, Query(alias="since-hours-ago", ge=0, le=168)] = 24,
    name: _NameFilter = None,
    limit: _Limit = _MOST_LISTED,
) -> list[Json]:
    """Without `start-ms`, the range begins `since-hours-ago` before its end."""
    states = _states(state.replace("+", " ").split(" "))
    since, until = _time("start-ms", start), _time("end-ms", end)
    if since is None:
        since = (describe.context.service.now() if until is None else until) - 3600 * hours
    query = JobQuery(user, states, pool, name=name, since=since, until=until)
    page = await describe.context.service.jobs.find(query, limit)
    return list(map(describe.raw_job, page.records))


@router.get("/rawscheduler")
async def cook_raw_jobs(
    describe: Describing, job: References, instance: References, partial: bool = False
) -> list[Json]:
    """Jobs by their own uuids, or by those of their instances."""
    if not job and not instance:
        raise InputError("give a job or an instance")
    jobs = describe.context.service.jobs
    parents = {uuid: record for uuid, (record, _) in (await jobs.by_instance(instance)).items()}
    records = _picked("job or instance", job + instance, parents | await jobs.get(job), partial)
    return list(map(describe.raw_job, {record.job.id: record for record in records}.values()))


@router.get("/instances")
async def cook_instances(
    describe: Describing, uuid: Annotated[list[Reference], Query()], partial: bool = False
) -> list[Json]:
    return [
        describe.instance(record.job, attempt) | {"job": describe.raw_job(record)}
        for record, attempt in await find_instances(describe.context, uuid, partial=partial)
    ]


@router.get("/instances/{uuid}")
async def cook_instance(uuid: Reference, describe: Describing) -> Json:
    [instance] = await cook_instances(describe, [uuid])
    return instance


@router.get("/group")
async def cook_groups(
    context: CookUser,
    uuid: Annotated[list[Reference], Query()],
    partial: bool = False,
    detailed: bool = False,
) -> list[Json]:
    groups = []
    for group in dict.fromkeys(uuid):
        try:
            members = await operations.members_of(context, group)
            groups.append(describe_group(members, detailed=detailed))
        except NotFoundError:
            if not partial:
                raise
    return groups


@router.get("/unscheduled_jobs")
async def cook_unscheduled_jobs(
    context: CookUser, job: Annotated[list[Reference], Query()], partial: bool = False
) -> list[Json]:
    """The sentences of `offerpack why`."""
    answers = []
    for record in _picked("job", job, await context.service.jobs.get(job), partial):
        why = await operations.explain(context, record.job.id)
        reasons: list[Json] = [{"reason": text, "data": {}} for text in (why.summary, *why.details)]
        if why.ruled_out:
            hosts = [{"reason": item.reason, "host_count": item.hosts} for item in why.ruled_out]
            reasons.append({"reason": "Some hosts are ruled out.", "data": {"reasons": hosts}})
        answers.append({"uuid": record.job.id, "reasons": reasons})
    return answers


async def find_members(context: Context, groups: Iterable[str]) -> list[JobRecord]:
    uuids = dict.fromkeys(groups)
    return [record for uuid in uuids for record in await operations.members_of(context, uuid)]


async def find_instances(
    context: Context, uuids: Sequence[str], *, partial: bool
) -> list[tuple[JobRecord, Attempt]]:
    return _picked("instance", uuids, await context.service.jobs.by_instance(uuids), partial)


def _picked(kind: str, uuids: Sequence[str], found: Mapping[str, T], partial: bool) -> list[T]:
    """Each must be known, or with `partial` at least one."""
    missing = [uuid for uuid in uuids if uuid not in found]
    if missing and not (partial and found):
        raise NotFoundError(f"there is no {kind} {missing[0]}")
    return [found[uuid] for uuid in dict.fromkeys(uuids) if uuid in found]


def _states(names: Iterable[str]) -> set[JobState]:
    states: set[JobState] = set()
    for name in names:
        matching = {state for state, word in STATES.items() if word == name}
        if not matching and name != "completed":
            raise InputError("state: use waiting, running, completed, success or failed")
        states |= matching or JOB_ENDS
    return states


def _time(field: str, text: str | None) -> float | None:
    return None if text is None else read_time(field, text)
