"""A pool's past for the dashboard: its use and its waits by the hour, and its preemptions."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from framework.api.access import Context, SignedIn
from framework.api.names import require_pool
from framework.api.schemas.fields import PoolName, Reply, UserName
from framework.api.schemas.jobs import StopInfo
from framework.dashboard.jobs import JobName, job_name
from framework.store.accounting import HOUR, AccountingQuery, Grouping, Totals
from placement.model.jobs import DEFAULT_POOL
from placement.model.lifecycle import AttemptState
from placement.model.records import JobRecord

router = APIRouter()

_NAMED = 8
_PREEMPTIONS = 100


class Consumer(Reply):
    name: str | None
    """Null for all the lesser ones together."""
    fills: list[float]
    """For each hour, the part of the pool that they held."""
    hours: float
    """Of cpus or gpus, or of MB."""
    jobs: int
    mean_wait: float
    longest_wait: float


class Waits(Reply):
    """Of the jobs that were first launched in one hour."""

    jobs: int
    mean: float
    longest: float


class PoolHistory(Reply):
    start: float
    """Of the first hour. The last is the present one."""
    consumers: list[Consumer]
    waits: list[Waits]


@router.get("/ui/history")
async def pool_history(
    context: SignedIn,
    pool: PoolName = DEFAULT_POOL,
    hours: Annotated[int, Query(ge=1, le=7 * 24)] = 24,
    resource: Literal["cpus", "mem", "gpus"] = "cpus",
    by: Grouping = "user",
) -> PoolHistory:
    service, now = context.service, context.service.now()
    require_pool(service, pool)
    span = range(int(now // HOUR) + 1 - hours, int(now // HOUR) + 1)
    sampled = await service.history.pool_sizes(pool, span)
    used = await service.history.hourly(AccountingQuery(by, span, pool=pool))
    sizes = {hour: amounts[resource] for hour, amounts in sampled.items()}
    size = sum(it.size.amounts()[resource] for it in service.view.pools(now) if it.name == pool)
    supply = {}
    for hour in reversed(span):  # An hour with no sample takes the size that was seen next.
        size = sizes.get(hour, size)
        supply[hour] = size * min(HOUR, now - hour * HOUR)
    return await asyncio.to_thread(_history, span, used, supply, resource)


def _history(
    span: range, used: Mapping[tuple[str, int], Totals], supply: Mapping[int, float], resource: str
) -> PoolHistory:
    """`supply` is the pool's size times seconds, for each hour."""
    amounts: defaultdict[str, float] = defaultdict(float)
    for (name, _), part in used.items():
        amounts[name] += getattr(part, resource)
    named = sorted(amounts, key=lambda name: (-amounts[name], name))[:_NAMED]
    overall = {name: Totals() for name in (*named, *[None] * (len(amounts) > _NAMED))}
    fills = {name: [0.0] * len(span) for name in overall}
    by_hour = {hour: Totals() for hour in span}
    for (name, hour), part in used.items():
        shown = name if name in overall else None
        overall[shown].merge(part)
        by_hour[hour].merge(part)
        if supply[hour]:
            fills[shown][hour - span.start] += getattr(part, resource) / supply[hour]
    return PoolHistory(
        start=span.start * HOUR,
        consumers=[
            Consumer(
                name=name,
                fills=[round(fill, 4) for fill in fills[name]],
                hours=getattr(totals, resource) / HOUR,
                jobs=totals.jobs,
                mean_wait=totals.mean_wait,
                longest_wait=totals.longest_wait,
            )
            for name, totals in overall.items()
        ],
        waits=[
            Waits(jobs=it.jobs, mean=it.mean_wait, longest=it.longest_wait)
            for it in by_hour.values()
        ],
    )


class Preemption(Reply):
    time: float
    job: JobName
    attempt: int
    host: str
    gang: int
    cpus: float
    mem: float
    gpus: float
    ran_for: float
    reason: str
    stop: StopInfo | None
    """Null if the cluster evicted it."""


@router.get("/ui/preemptions")
async def preemptions(
    context: SignedIn, pool: PoolName = DEFAULT_POOL, user: UserName | None = None
) -> list[Preemption]:
    """The latest, newest first. A gang's members are one."""
    records = await context.service.history.preempted(pool, user, _PREEMPTIONS)
    found = (each for record in records for each in _preemptions(context, record))
    return sorted(found, key=lambda each: -each.time)[:_PREEMPTIONS]


def _preemptions(context: Context, record: JobRecord) -> Iterator[Preemption]:
    for number, members in enumerate(record.tries, 1):
        if task := next((it for it in members if it.state is AttemptState.PREEMPTED), None):
            ended_at = task.ended_at or task.launched_at
            yield Preemption.model_validate(
                {
                    **record.job.resources.amounts(),
                    "time": ended_at,
                    "job": job_name(context, record.job),
                    "attempt": number,
                    "host": task.host,
                    "gang": record.job.gang,
                    "ran_for": ended_at - (task.started_at or ended_at),
                    "reason": task.reason,
                    "stop": task.stop and task.stop._asdict(),
                }
            )
