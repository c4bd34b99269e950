"""Cook's statistics of the instances that were launched in a range of time."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from fastapi import APIRouter

from framework.api.schemas.fields import ShortText
from framework.cook.callers import CookUser
from framework.cook.reasons import reason_for
from framework.cook.replies import Json, instance_status
from framework.cook.times import read_time
from placement.errors import InputError
from placement.model.records import JobRecord
from placement.model.resources import MILLI

router = APIRouter()

_MOST_DAYS = 31
_MOST_JOBS = 100_000
_PERCENTILES = 50, 75, 95, 99, 100
_LEADERS = 10


class _Instance(NamedTuple):
    user: str
    reason: str
    seconds: dict[str, float]


@router.get("/stats/instances")
async def cook_instance_stats(
    context: CookUser,
    status: Literal["unknown", "running", "success", "failed"],
    start: ShortText,
    end: ShortText,
    name: ShortText = "*",
) -> Json:
    since, until = read_time("start", start), read_time("end", end)
    if not 0 < until - since < (_MOST_DAYS + 1) * 86400:
        raise InputError(f"end: must be after start, by at most {_MOST_DAYS} days")
    records = await context.service.jobs.active_between(since, until, _MOST_JOBS + 1)
    if len(records) > _MOST_JOBS:
        raise InputError(f"over {_MOST_JOBS:,} jobs were active in that time; ask for less of it")
    pattern = name.replace("[", "[[]").replace("?", "[?]")
    named = (record for record in records if fnmatchcase(record.job.name, pattern))
    instances = _instances(named, status, since, until, context.service.now())
    return await asyncio.to_thread(_report, instances)


def _instances(
    records: Iterable[JobRecord], status: str, since: float, until: float, now: float
) -> Iterator[_Instance]:
    for record in records:
        job = record.job
        for attempt in record.attempts:
            if since <= attempt.launched_at < until and instance_status(attempt) == status:
                ran = max(0.0, (attempt.ended_at or now) - attempt.launched_at)
                seconds = {
                    "run-time-seconds": ran,
                    "cpu-seconds": ran * job.size_of(attempt.member).cpus / MILLI,
                    "mem-seconds": ran * job.size_of(attempt.member).mem / MILLI,
                }
                reason = reason_for(job, attempt)
                yield _Instance(job.user, reason.description if reason else "", seconds)


def _report(found: Iterable[_Instance]) -> Json:
    instances = list(found)
    by_user = _grouped(instances, lambda instance: instance.user)
    return {
        "overall": _summary(instances),
        "by-reason": _by_reason(instances),
        "by-user-and-reason": {user: _by_reason(theirs) for user, theirs in by_user.items()},
        "leaders": {kind: _leaders(by_user, kind) for kind in ("cpu-seconds", "mem-seconds")},
    }


def _grouped(
    instances: Iterable[_Instance], key: Callable[[_Instance], str]
) -> dict[str, list[_Instance]]:
    groups = defaultdict(list)
    for instance in instances:
        groups[key(instance)].append(instance)
    return groups


def _by_reason(instances: Iterable[_Instance]) -> Json:
    groups = _grouped(instances, lambda instance: instance.reason)
    return {reason: _summary(alike) for reason, alike in groups.items()}


def _summary(instances: Sequence[_Instance]) -> Json:
    if not instances:
        return {}
    summary: Json = {"count": len(instances)}
    for kind in instances[0].seconds:
        values = sorted(instance.seconds[kind] for instance in instances)
        by_rank = {each: values[math.ceil(each * len(values) / 100) - 1] for each in _PERCENTILES}
        summary[kind] = {"total": sum(values), "percentiles": by_rank}
    return summary


def _leaders(by_user: dict[str, list[_Instance]], kind: str) -> Json:
    totals = {user: sum(each.seconds[kind] for each in theirs) for user, theirs in by_user.items()}
    return dict(Counter(totals).most_common(_LEADERS))
