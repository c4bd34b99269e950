"""What the scheduler sees: pools, the queue, hosts and usage."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query

from framework.api.access import SignedIn
from framework.api.names import require_pool
from framework.api.schemas.cluster import (
    CycleInfo,
    Demand,
    HostInfo,
    PoolInfo,
    UsageInfo,
)
from framework.api.schemas.fields import PoolName, UserName
from framework.api.schemas.jobs import EstimateInfo, JobInfo
from placement.model.jobs import DEFAULT_POOL
from placement.wire.extenders import node_list

router = APIRouter(tags=["cluster"])


@router.get("/pools")
async def pools(context: SignedIn) -> list[PoolInfo]:
    service = context.service
    views = service.view.pools(service.now())
    return [PoolInfo.of(view, service.settings.for_pool(view.name).runtime) for view in views]


@router.get("/cycles")
async def cycles(
    context: SignedIn, pool: PoolName | None = None, limit: Annotated[int, Query(ge=1)] = 200
) -> list[CycleInfo]:
    """The latest scheduling cycles, oldest first."""
    require_pool(context.service, pool)
    return [CycleInfo(**cycle._asdict()) for cycle in context.service.cycles(pool)[-limit:]]


@router.get("/queue")
async def queue(
    context: SignedIn,
    pool: PoolName = DEFAULT_POOL,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[JobInfo]:
    """The front of a pool's queue in rank order, backfilled jobs included, with start estimates."""
    service = context.service
    require_pool(service, pool)
    jobs = context.shown(service.view.queue(pool, limit))
    estimates = service.view.estimates(pool, service.now(), limit)
    for job in jobs:
        job.estimate = EstimateInfo.of(estimates.get(job.id))
    return jobs


@router.get("/hosts")
async def hosts(
    context: SignedIn,
    pool: PoolName | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int | None, Query(ge=1)] = None,
) -> list[HostInfo]:
    """Hosts by name, each with our tasks on it."""
    service = context.service
    require_pool(service, pool)
    views = service.view.hosts(service.now(), pool) + service.view.closed_hosts(pool)
    views.sort(key=lambda view: view.host.name)
    return await asyncio.to_thread(list, map(HostInfo.of, views[offset:][:limit]))


@router.get("/nodes")
async def nodes(context: SignedIn) -> dict[str, Any]:
    """The hosts as a Kubernetes NodeList, from which an extender can fill its node cache."""
    service = context.service
    known = [view.host for view in service.view.hosts(service.now())]
    return await asyncio.to_thread(node_list, known)


@router.get("/usage")
async def usage(
    context: SignedIn, pool: PoolName | None = None, user: UserName | None = None
) -> list[UsageInfo]:
    """Each active user's use of each pool, beside their share and quota."""
    require_pool(context.service, pool)
    views = context.service.view.users(pool)
    return [UsageInfo.of(view) for view in views if user in (None, view.user)]


@router.get("/demand")
async def demand(context: SignedIn, pool: PoolName | None = None) -> list[Demand]:
    """The jobs that lack only a host, counted by what they ask for.

    Those that wait for another job, or would take their owner over a quota, are left out.
    """
    require_pool(context.service, pool)
    return await asyncio.to_thread(Demand.all_of, context.service.view.demand(pool))
