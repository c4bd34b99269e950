"""A pool's hosts for the dashboard: one number for each, and the tasks of one page of them."""

import math
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query

from framework.api.access import Context, SignedIn
from framework.api.names import require_pool
from framework.api.schemas.cluster import Amounts
from framework.api.schemas.fields import PoolName, Reply, ShortText
from framework.dashboard.jobs import JobName, job_name
from placement.explain.answers import GuardView, HostView
from placement.model.devices import as_offered, by_device
from placement.model.jobs import DEFAULT_POOL
from placement.model.resources import MILLI

router = APIRouter()

_HOSTS_OF_A_GUARD = 3


class Task(Reply):
    job: JobName
    member: int | None
    """Its rank, if it is of a gang."""
    backfilled: bool
    resources: Amounts
    devices: tuple[int, ...]


class Guard(Reply):
    job: JobName
    start: float | None
    hosts: tuple[str, ...]
    """The first few."""
    host_count: int


class HostPicture(Reply):
    name: str
    status: str
    cordon_reason: str
    unavailable_at: float | None
    attributes: tuple[tuple[str, str], ...]
    size: Amounts
    devices: list[int]
    """The gpus that can be shared."""
    plain_gpus: float
    """Those that the cluster assigns itself."""
    guard: Guard | None
    tasks: list[Task]


class HostPage(Reply):
    fills: list[int | None]
    """For every matching host by name, the percent used of its fullest resource, if it is ready."""
    busy: int
    """How many of them have a task of ours."""
    offset: int
    hosts: list[HostPicture]


@router.get("/ui/hosts")
async def host_page(
    context: SignedIn,
    pool: PoolName = DEFAULT_POOL,
    search: ShortText = "",
    page: Annotated[int, Query(ge=0)] = 0,
    size: Annotated[int, Query(ge=1, le=200)] = 48,
) -> HostPage:
    """A page past the end gives the last one, since hosts come and go."""
    service = context.service
    require_pool(service, pool)
    views = service.view.hosts(service.now(), pool) + service.view.closed_hosts(pool)
    if wanted := search.strip().lower():
        views = [view for view in views if _matches(view, wanted)]
    views = sorted(views, key=lambda view: view.host.name)
    offset = min(page, max(len(views) - 1, 0) // size) * size
    return HostPage(
        fills=[_fill(view) if view.status == "ready" else None for view in views],
        busy=sum(1 for view in views if view.jobs),
        offset=offset,
        hosts=[_picture(context, view) for view in views[offset : offset + size]],
    )


@router.get("/ui/guards")
async def guards(context: SignedIn, pool: PoolName = DEFAULT_POOL) -> list[Guard]:
    service = context.service
    require_pool(service, pool)
    pools = (each for each in service.view.pools(service.now()) if each.name == pool)
    return [_guard(context, guard) for each in pools for guard in each.guards]


def _picture(context: Context, view: HostView) -> HostPicture:
    host = view.host
    return HostPicture(
        name=host.name,
        status=view.status,
        cordon_reason=view.cordon_reason,
        unavailable_at=host.unavailable_at if math.isfinite(host.unavailable_at) else None,
        attributes=host.attributes,
        size=host.resources.amounts(),
        devices=sorted(by_device(host.resources)),
        plain_gpus=as_offered(host.resources).gpus / MILLI,
        guard=_guard(context, view.guard) if view.guard else None,
        tasks=list(_tasks(context, view)),
    )


def _tasks(context: Context, view: HostView) -> Iterator[Task]:
    for record in {record.job.id: record for record in view.jobs}.values():
        job = record.job
        for attempt in record.latest:
            if attempt.live and attempt.agent_id == view.agent_id:
                yield Task(
                    job=job_name(context, job),
                    member=attempt.member if job.gang > 1 else None,
                    backfilled=attempt.flagged,
                    resources=job.size_of(attempt.member).amounts(),
                    devices=attempt.devices,
                )


def _guard(context: Context, guard: GuardView) -> Guard:
    record = context.service.view.record(guard.job_id)
    return Guard(
        job=job_name(context, record.job) if record else JobName(id=guard.job_id, user=guard.user),
        start=guard.start,
        hosts=guard.hosts[:_HOSTS_OF_A_GUARD],
        host_count=len(guard.hosts),
    )


def _matches(view: HostView, wanted: str) -> bool:
    attributes = (f"{name}={value}".lower() for name, value in view.host.attributes)
    states = view.status, view.guard and "guarded"
    return wanted in view.host.name.lower() or wanted in states or wanted in attributes


def _fill(view: HostView) -> int:
    """Rounded up, so that only an idle host is at 0."""
    used, size = view.host.used, view.host.resources
    return -min(
        -100 * used.cpus // (size.cpus or 1),
        -100 * used.mem // (size.mem or 1),
        -100 * used.gpus // (size.gpus or 1),
    )
