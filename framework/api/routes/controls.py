"""What the operator sets: shares, quotas, cordons and pauses. Each outlasts a restart."""

from fastapi import APIRouter

from framework.api.access import AsOperator, SignedIn
from framework.api.names import pool_names, require_known, require_pool
from framework.api.schemas.cluster import QuotaInfo, ShareInfo
from framework.api.schemas.fields import PoolName, UserName, Word
from framework.api.schemas.requests import Cordon, QuotaSpec, ShareSpec
from framework.service.service import Service
from placement.events import HostCordoned, QuotaSet, ShareSet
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


@router.put("/shares/{user}", status_code=204)
async def set_share(
    user: UserName, body: ShareSpec, context: AsOperator, pool: PoolName | None = None
) -> None:
    """Replace a user's share, in one pool or in all. The user `default` stands for everyone."""
    require_pool(context.service, pool)
    await context.service.controls.set_share(user, Share(**body.model_dump()), pool)


@router.delete("/shares/{user}", status_code=204)
async def reset_share(user: UserName, context: AsOperator, pool: PoolName | None = None) -> None:
    """Go back to what the settings say."""
    await context.service.controls.set_share(user, None, pool)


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


@router.put("/quotas/{user}", status_code=204)
async def set_quota(
    user: UserName, body: QuotaSpec, context: AsOperator, pool: PoolName | None = None
) -> None:
    """Replace a user's quota, in one pool or in all. The user `default` stands for everyone."""
    require_pool(context.service, pool)
    await context.service.controls.set_quota(user, Quota(**body.model_dump()), pool)


@router.delete("/quotas/{user}", status_code=204)
async def reset_quota(user: UserName, context: AsOperator, pool: PoolName | None = None) -> None:
    """Go back to what the settings say."""
    await context.service.controls.set_quota(user, None, pool)


@router.put("/hosts/{host}/cordon", status_code=204)
async def cordon(host: Word, context: AsOperator, body: Cordon | None = None) -> None:
    """Start nothing more on a host."""
    await _require_host(context.service, host)
    await context.service.controls.cordon(host, drain=body is not None and body.drain)


@router.delete("/hosts/{host}/cordon", status_code=204)
async def uncordon(host: Word, context: AsOperator) -> None:
    await _require_host(context.service, host)
    await context.service.controls.cordon(host, cordoned=False)


@router.put("/pools/{pool}/pause", status_code=204)
async def pause(pool: PoolName, context: AsOperator) -> None:
    """Start nothing more in a pool. It still takes jobs."""
    require_pool(context.service, pool)
    await context.service.controls.pause(pool)


@router.delete("/pools/{pool}/pause", status_code=204)
async def resume(pool: PoolName, context: AsOperator) -> None:
    require_pool(context.service, pool)
    await context.service.controls.pause(pool, paused=False)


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
