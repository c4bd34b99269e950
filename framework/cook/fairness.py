"""Cook's routes for usage, shares, quotas and pools."""

import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated

from fastapi import APIRouter, Query

from framework.api.access import AsOperator, Context
from framework.api.names import pool_names, require_pool
from framework.api.schemas.fields import PoolName, Text, UserName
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
_logger = logging.getLogger(__name__)

_Reason = Annotated[Text, Query(description="Written to the server's log")]


class Change(CookBody):
    user: UserName
    reason: Text
    pool: PoolName | None = None


class ShareChange(Change):
    share: ShareSpec


class QuotaChange(Change):
    quota: QuotaSpec


@router.get("/pools")
async def cook_pools(context: CookUser) -> list[Json]:
    names = pool_names(context.service)
    return [{"name": name, "purpose": "", "state": "active"} for name in names]


@router.get("/usage")
async def cook_usage(
    context: CookUser, user: UserName, pool: AskedPool, group_breakdown: bool = False
) -> Json:
    service = context.service

    def in_pool(name: str) -> Json:
        hosts = service.view.hosts(service.now(), name)
        jobs = [record.job for host in hosts for record in host.jobs if record.job.user == user]
        return {"total_usage": _usage(jobs), **(_breakdown(jobs) if group_breakdown else {})}

    return _by_pool(context, pool, in_pool)


@router.get("/share")
async def cook_share(context: CookUser, user: UserName, pool: AskedPool) -> Json:
    return _by_pool(context, pool, lambda name: _bounds(context.service.view.share(user, name)))


@router.get("/quota")
async def cook_quota(context: CookUser, user: UserName, pool: AskedPool) -> Json:
    return _by_pool(context, pool, lambda name: _bounds(context.service.view.quota(user, name)))


@router.post("/share", status_code=201)
async def cook_set_share(change: ShareChange, context: AsOperator, pool: AskedPool) -> Json:
    """Amounts that are left out keep their values."""
    service, user, where = context.service, change.user, change.pool or pool or DEFAULT_POOL
    require_pool(service, where)
    amounts = await _set_before(context, ShareSet, user, where)
    share = Share(**amounts | change.share.model_dump(exclude_none=True))
    await service.controls.set_share(user, share, where)
    _log(context, "set the share", user, change.reason)
    return _bounds(service.view.share(user, where))


@router.post("/quota", status_code=201)
async def cook_set_quota(change: QuotaChange, context: AsOperator, pool: AskedPool) -> Json:
    """Amounts that are left out keep their values."""
    service, user, where = context.service, change.user, change.pool or pool or DEFAULT_POOL
    require_pool(service, where)
    amounts = await _set_before(context, QuotaSet, user, where)
    quota = Quota(**amounts | change.quota.model_dump(exclude_none=True))
    await service.controls.set_quota(user, quota, where)
    _log(context, "set the quota", user, change.reason)
    return _bounds(service.view.quota(user, where))


@router.delete("/share", status_code=204)
async def cook_reset_share(
    context: AsOperator, user: UserName, reason: _Reason, pool: AskedPool
) -> None:
    await context.service.controls.set_share(user, None, pool or DEFAULT_POOL)
    _log(context, "reset the share", user, reason)


@router.delete("/quota", status_code=204)
async def cook_reset_quota(
    context: AsOperator, user: UserName, reason: _Reason, pool: AskedPool
) -> None:
    await context.service.controls.set_quota(user, None, pool or DEFAULT_POOL)
    _log(context, "reset the quota", user, reason)


def _log(context: Context, deed: str, user: str, reason: str) -> None:
    _logger.info("%s %s of %s: %r", context.caller.user, deed, user, reason)


async def _set_before(
    context: Context, kind: type[ShareSet | QuotaSet], user: str, pool: str
) -> Json:
    for control in await context.service.controls.in_force():
        if isinstance(control, kind) and (control.user, control.pool) == (user, pool):
            amounts = control.share if isinstance(control, ShareSet) else control.quota
            return dict(amounts or {})
    return {}


def _by_pool(context: Context, pool: str | None, answer: Callable[[str], Json]) -> Json:
    """The answer for one pool. If none was named and there are several, that of each as well."""
    require_pool(context.service, pool)
    names = pool_names(context.service)
    if pool or len(names) == 1:
        return answer(pool or DEFAULT_POOL)
    each = {name: answer(name) for name in names}
    return each[DEFAULT_POOL] | {"pools": each}


def _bounds(amounts: Share | Quota) -> Json:
    """Cook writes no bound as the largest number of its type."""
    return {
        name: (2**31 - 1 if name == "count" else sys.float_info.max) if value is None else value
        for name, value in amounts
    }


def _usage(jobs: Sequence[Job]) -> Json:
    used = total(job.resources for job in jobs).amounts()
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
