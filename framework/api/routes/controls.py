"""What the operator sets: shares, quotas, cordons, pauses and places. Each outlasts a restart."""

import math
from typing import Any

from fastapi import APIRouter

from framework.api.access import AsOperator, Context, SignedIn
from framework.api.names import pool_names, require_known, require_pool
from framework.api.schemas.cluster import Amounts, QuotaInfo, Replaced, ShareInfo
from framework.api.schemas.fields import Id, PoolName, UserName, Word
from framework.api.schemas.requests import Cordon, QuotaSpec, ShareSpec
from framework.service.logs import without_passwords
from framework.service.service import Service
from placement.events import HostCordoned, QuotaSet, ShareSet, TeamSet
from placement.settings import Quota, Share

router = APIRouter(tags=["controls"])


@router.get("/shares")
async def shares(
    context: SignedIn, user: UserName | None = None, pool: PoolName | None = None
) -> list[ShareInfo]:
    """The shares in force. With no user: those of everyone who is active or has a setting."""
    service = context.service
    return [
        ShareInfo(user=name, pool=where, share=service.view.share(name, where))
        for name, where in await _users_by_pool(service, user, pool)
    ]


@router.put("/shares/{user}")
async def set_share(
    user: UserName, body: ShareSpec, context: AsOperator, pool: PoolName | None = None
) -> Replaced:
    """Replace a user's share, in one pool or in all. The user `default` stands for everyone."""
    return await _replace(context, user, Share(**body.model_dump()), pool)


@router.delete("/shares/{user}", status_code=204)
async def reset_share(user: UserName, context: AsOperator, pool: PoolName | None = None) -> None:
    """Go back to what the settings say."""
    await context.service.controls.set_share(user, None, pool)
    context.log_change(f"reset the share of {_whose(user, pool)}")


@router.get("/quotas")
async def quotas(
    context: SignedIn, user: UserName | None = None, pool: PoolName | None = None
) -> list[QuotaInfo]:
    """The quotas in force. With no user: those of everyone who is active or has a setting."""
    service = context.service
    return [
        QuotaInfo(user=name, pool=where, quota=service.view.quota(name, where))
        for name, where in await _users_by_pool(service, user, pool)
    ]


@router.put("/quotas/{user}")
async def set_quota(
    user: UserName, body: QuotaSpec, context: AsOperator, pool: PoolName | None = None
) -> Replaced:
    """Replace a user's quota, in one pool or in all. The user `default` stands for everyone."""
    return await _replace(context, user, Quota(**body.model_dump()), pool)


@router.delete("/quotas/{user}", status_code=204)
async def reset_quota(user: UserName, context: AsOperator, pool: PoolName | None = None) -> None:
    """Go back to what the settings say."""
    await context.service.controls.set_quota(user, None, pool)
    context.log_change(f"reset the quota of {_whose(user, pool)}")


@router.put("/hosts/{host}/cordon", status_code=204)
async def cordon(host: Word, context: AsOperator, body: Cordon | None = None) -> None:
    """Start nothing more on a host."""
    await _require_host(context.service, host)
    body = body or Cordon()
    await context.service.controls.cordon(host, drain=body.drain, reason=body.reason)
    reason = f": {body.reason}" if body.reason else ""
    context.log_change(f"{'drained' if body.drain else 'cordoned'} host {host}{reason}")


@router.delete("/hosts/{host}/cordon", status_code=204)
async def uncordon(host: Word, context: AsOperator) -> None:
    await _require_host(context.service, host)
    await context.service.controls.cordon(host, cordoned=False)
    context.log_change(f"uncordoned host {host}")


@router.put("/pools/{pool}/pause", status_code=204)
async def pause(pool: PoolName, context: AsOperator) -> None:
    """Start nothing more in a pool. It still takes jobs."""
    require_pool(context.service, pool)
    await context.service.controls.pause(pool)
    context.log_change(f"paused pool {pool}")


@router.delete("/pools/{pool}/pause", status_code=204)
async def resume(pool: PoolName, context: AsOperator) -> None:
    require_pool(context.service, pool)
    await context.service.controls.pause(pool, paused=False)
    context.log_change(f"resumed pool {pool}")


@router.put("/jobs/{job_id}/front", status_code=204)
async def move_to_front(job_id: Id, context: AsOperator) -> None:
    """Put a waiting job ahead of everyone's. It still keeps to its quota and its prerequisites."""
    record = await context.service.jobs.one(job_id)
    await context.service.controls.move_to_front(job_id)
    context.log_change(f"moved job {job_id} of {record.job.user} to the front")


@router.get("/settings")
async def settings_in_force(context: SignedIn) -> dict[str, Any]:
    """The scheduling settings that were given, as in a settings file.

    Once shares, quotas or teams have been changed here, those in force are given for each pool.
    Only the operator gets `extenders`, whose addresses may hold secrets.
    """
    service = context.service
    withheld = set() if context.caller.operator else {"extenders"}
    tables = service.settings.model_dump(exclude=withheld, exclude_unset=True)
    changed = {type(control) for control in await service.controls.in_force()}
    users = await _users_by_pool(service, None, None)
    for event, key, in_force in (
        (ShareSet, "shares", service.view.share),
        (QuotaSet, "quotas", service.view.quota),
    ):
        if event in changed:
            tables.pop(key, None)
            for user, pool in users:
                table = tables.setdefault("pools", {}).setdefault(pool, {}).setdefault(key, {})
                table.pop(user, None)
                if amounts := in_force(user, pool).model_dump(exclude_none=True):
                    table[user] = amounts
    if TeamSet in changed:
        tables["teams"] = _teams(service, None)
        for pool in pool_names(service):
            tables.setdefault("pools", {}).setdefault(pool, {})["teams"] = _teams(service, pool)
    return {name: _presentable(table) for name, table in tables.items()}


def _teams(service: Service, pool: str | None) -> dict[str, Any]:
    parts = {"weight", "guarantee", "quota"} if pool else None
    teams = service.view.team_settings(pool)
    return {name: team.model_dump(include=parts, exclude_none=True) for name, team in teams.items()}


def _presentable(value: Any) -> Any:
    """JSON has no infinity, and an extender's address may hold a password."""
    if isinstance(value, dict):
        return {key: _presentable(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_presentable(item) for item in value]
    if isinstance(value, str):
        return without_passwords(value)
    return "inf" if value == math.inf else value


async def _replace(context: Context, user: str, new: Share | Quota, pool: str | None) -> Replaced:
    service = context.service
    require_pool(service, pool)
    pools = [pool] if pool else pool_names(service)

    def in_force() -> set[tuple[str, str, float]]:
        read = service.view.share if isinstance(new, Share) else service.view.quota
        return {(each, *item) for each in pools for item in read(user, each) if item[1] is not None}

    before = in_force()
    if isinstance(new, Share):
        await service.controls.set_share(user, new, pool)
    else:
        await service.controls.set_quota(user, new, pool)
    given = new.model_dump(exclude_none=True)
    dropped = {name: was for _, name, was in sorted(before - in_force()) if name not in given}
    what = f"set the {type(new).__name__.lower()} of {_whose(user, pool)} to {_listed(given)}"
    context.log_change(f"{what}, dropping {_listed(dropped)}" if dropped else what)
    return Replaced(dropped=dropped)


def _whose(user: str, pool: str | None) -> str:
    return f"{user} in pool {pool}" if pool else user


def _listed(amounts: Amounts) -> str:
    return ", ".join(f"{name} {amount:.12g}" for name, amount in amounts.items()) or "nothing"


async def _require_host(service: Service, host: str) -> None:
    """A cordoned host counts even while it is away, so that it can be let back in."""
    controls = await service.controls.in_force()
    cordoned = {control.hostname for control in controls if isinstance(control, HostCordoned)}
    present = {view.host.name for view in service.view.hosts(service.now())}
    require_known("host", host, present | cordoned)


async def _users_by_pool(
    service: Service, user: str | None, pool: str | None
) -> list[tuple[str, str]]:
    require_pool(service, pool)
    pools = [pool] if pool else pool_names(service)
    if user:
        return [(user, name) for name in pools]
    controls = await service.controls.in_force()
    users = {control.user for control in controls if isinstance(control, ShareSet | QuotaSet)}
    users.update(view.user for view in service.view.users(pool))
    for settings in map(service.settings.for_pool, pools):
        users.update(settings.shares, settings.quotas)
    return [(name, where) for name in sorted({"default", *users}) for where in pools]
