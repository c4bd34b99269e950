"""What the scheduler sees: pools, the queue, hosts and usage."""

from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Query

from framework.api.access import SignedIn
from framework.api.names import require_pool
from framework.api.schemas.cluster import (
    CycleInfo,
    Demand,
    HostInfo,
    PoolInfo,
    StartEstimate,
    UsageInfo,
)
from framework.api.schemas.fields import PoolName, UserName
from framework.api.schemas.jobs import JobInfo
from placement.model.jobs import DEFAULT_POOL
from placement.wire.extenders import node_list

router = APIRouter(tags=["cluster"])


@router.get("/pools")
async def pools(context: SignedIn) -> list[PoolInfo]:
    service = context.service
    return [PoolInfo.of(pool) for pool in service.view.pools(service.now())]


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
    """The front of a pool's queue in rank order, backfilled jobs included."""
    require_pool(context.service, pool)
    return [context.caller.sees(record) for record in context.service.view.queue(pool, limit)]


@router.get("/estimates")
async def estimates(
    context: SignedIn,
    pool: PoolName = DEFAULT_POOL,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[StartEstimate]:
    """About when each job at the front of a pool's queue will start, or why that is not known."""
    service = context.service
    require_pool(service, pool)
    whys = (
        service.view.why(each.job.id, service.now()) for each in service.view.queue(pool, limit)
    )
    found = {why.job_id: why.estimate for why in whys if why and why.estimate}
    return [StartEstimate(job_id=job_id, **each._asdict()) for job_id, each in found.items()]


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
    views = sorted(service.view.hosts(service.now(), pool), key=lambda view: view.host.name)
    return [HostInfo.of(view) for view in views[offset:][:limit]]


@router.get("/nodes")
async def nodes(context: SignedIn) -> dict[str, Any]:
    """The hosts as a Kubernetes NodeList, from which an extender can fill its node cache."""
    service = context.service
    return node_list([view.host for view in service.view.hosts(service.now())])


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
    kinds = Counter(
        (job.pool, job.resources, job.constraints, job.exclusive, job.group)
        for job in context.service.view.demand(pool)
    )
    return [
        Demand(
            jobs=count,
            pool=name,
            resources=resources.amounts(),
            constraints=constraints,
            exclusive=exclusive,
            group=group,
        )
        for (name, resources, constraints, exclusive, group), count in kinds.items()
    ]
