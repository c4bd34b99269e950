"""Cook's routes for usage, shares, quotas and pools."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BeforeValidator

from framework.api.access import AsOperator, Context
from framework.api.names import pool_names, require_pool
from framework.api.schemas.fields import PoolName, Text, UserName, few_keys
from framework.api.schemas.requests import QuotaSpec, ShareSpec
from framework.cook.callers import AskedPool, CookUser
from framework.cook.replies import Json
from framework.cook.submissions import CookBody
from placement.events import QuotaSet, ShareSet
from placement.model.constraints import Group
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.resources import total
from placement.settings import Quota, Share

router = APIRouter()

_Reason = Annotated[Text, Query(description="Written to the server's log")]


def _no_bound(name: str) -> float:
    """Cook writes it as the largest number of its type."""
    return 2**31 - 1 if name == "count" else sys.float_info.max


def _read_bounds(amounts: object) -> object:
    if not isinstance(amounts, dict):
        return amounts
    few_keys(amounts)
    return {name: None if value == _no_bound(name) else value for name, value in amounts.items()}


class Change(CookBody):
    user: UserName
    reason: Text
    pool: PoolName | None = None


class ShareChange(Change):
    share: Annotated[ShareSpec, BeforeValidator(_read_bounds)]


class QuotaChange(Change):
    quota: Annotated[QuotaSpec, BeforeValidator(_read_bounds)]


@router.get("/pools")
async def cook_pools(context: CookUser) -> list[Json]:
    names = pool_names(context.service)
    return [{"name": name, "purpose": "", "state": "active"} for name in names]


@router.get("/usage")
async def cook_usage(
    context: CookUser, pool: AskedPool, user: UserName | None = None, group_breakdown: bool = False
) -> Json:
    """Of one pool, or else of all together and of each. With no user, everyone's, by name."""
    service = context.service
    require_pool(service, pool)
    hosts = service.view.hosts(service.now(), pool)
    running: dict[str, list[Job]] = defaultdict(list)
    for job in {record.job.id: record.job for host in hosts for record in host.jobs}.values():
        running[job.user].append(job)
    pools = pool_names(service)

    def summed(jobs: list[Job]) -> Json:
        return {"total_usage": _usage(jobs), **(_breakdown(jobs) if group_breakdown else {})}

    def by_pool(jobs: list[Job]) -> Json:
        if pool:
            return summed(jobs)
        each = {name: summed([job for job in jobs if job.pool == name]) for name in pools}
        return summed(jobs) | {"pools": each}

    if user:
        return by_pool(running[user])
    return {"users": {name: by_pool(jobs) for name, jobs in running.items()}}


@router.get("/share")
async def cook_share(context: CookUser, user: UserName, pool: AskedPool) -> Json:
    return _limits(context, pool, partial(context.service.view.share, user))


@router.get("/quota")
async def cook_quota(context: CookUser, user: UserName, pool: AskedPool) -> Json:
    return _limits(context, pool, partial(context.service.view.quota, user))


@router.post("/share", status_code=201)
async def cook_set_share(change: ShareChange, context: AsOperator, pool: AskedPool) -> Json:
    """Amounts that are left out keep their values."""
    service, user, named = context.service, change.user, change.pool or pool
    where = named or DEFAULT_POOL
    require_pool(service, where)
    before = await _set_before(context, ShareSet, user, where)
    share = Share(**before | change.share.model_dump(exclude_unset=True))
    await service.controls.set_share(user, share, where)
    context.log_change(f"set {user}'s share in pool {where} to {share}: {change.reason!r}")
    return await cook_share(context, user, named)


@router.post("/quota", status_code=201)
async def cook_set_quota(change: QuotaChange, context: AsOperator, pool: AskedPool) -> Json:
    """Amounts that are left out keep their values."""
    service, user, named = context.service, change.user, change.pool or pool
    where = named or DEFAULT_POOL
    require_pool(service, where)
    before = await _set_before(context, QuotaSet, user, where)
    quota = Quota(**before | change.quota.model_dump(exclude_unset=True))
    await service.controls.set_quota(user, quota, where)
    context.log_change(f"set {user}'s quota in pool {where} to {quota}: {change.reason!r}")
    return await cook_quota(context, user, named)


@router.delete("/share", status_code=204)
async def cook_reset_share(
    context: AsOperator, user: UserName, reason: _Reason, pool: AskedPool
) -> None:
    where = pool or DEFAULT_POOL
    await context.service.controls.set_share(user, None, where)
    context.log_change(f"reset {user}'s share in pool {where}: {reason!r}")


@router.delete("/quota", status_code=204)
async def cook_reset_quota(
    context: AsOperator, user: UserName, reason: _Reason, pool: AskedPool
) -> None:
    where = pool or DEFAULT_POOL
    await context.service.controls.set_quota(user, None, where)
    context.log_change(f"reset {user}'s quota in pool {where}: {reason!r}")


async def _set_before(
    context: Context, kind: type[ShareSet | QuotaSet], user: str, pool: str
) -> Json:
    for control in await context.service.controls.in_force():
        if isinstance(control, kind) and (control.user, control.pool) == (user, pool):
            amounts = control.share if isinstance(control, ShareSet) else control.quota
            return dict(amounts or {})
    return {}


def _limits(context: Context, pool: str | None, in_pool: Callable[[str], Share | Quota]) -> Json:
    """Those of one pool. If none was named, those of the default pool, and of each as well."""
    require_pool(context.service, pool)
    if pool:
        return _bounds(in_pool(pool))
    each = {name: _bounds(in_pool(name)) for name in pool_names(context.service)}
    return each[DEFAULT_POOL] | {"pools": each}


def _bounds(amounts: Share | Quota) -> Json:
    return {name: _no_bound(name) if value is None else value for name, value in amounts}


def _usage(jobs: Sequence[Job]) -> Json:
    used = total(job.total for job in jobs).amounts()
    return {name: used[name] for name in ("cpus", "mem", "gpus")} | {"jobs": len(jobs)}


def _breakdown(jobs: Sequence[Job]) -> Json:
    members: dict[Group | None, list[Job]] = defaultdict(list)
    for job in jobs:
        members[job.group].append(job)
    grouped = [
        {"group": {"uuid": group.id, "name": group.name} | _ids(its), "usage": _usage(its)}
        for group, its in members.items()
        if group
    ]
    return {"grouped": grouped, "ungrouped": _ids(members[None]) | {"usage": _usage(members[None])}}


def _ids(jobs: Sequence[Job]) -> Json:
    return {"running_jobs": [job.id for job in jobs]}
