"""A pool's hosts for the dashboard: one number for each, and the tasks of one page of them."""

from typing import Annotated

from fastapi import APIRouter, Query

from framework.api.access import SignedIn
from framework.api.names import require_pool
from framework.api.schemas.cluster import HostInfo
from framework.api.schemas.fields import PoolName, Reply, ShortText
from placement.explain.answers import HostView
from placement.model.jobs import DEFAULT_POOL

router = APIRouter()


class HostPage(Reply):
    fills: list[int | None]
    """For every matching host by name, the percent used of its fullest resource, if it is ready."""
    offset: int
    hosts: list[HostInfo]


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
    views = service.view.hosts(service.now(), pool)
    if wanted := search.strip().lower():
        views = [view for view in views if _matches(view, wanted)]
    views = sorted(views, key=lambda view: view.host.name)
    offset = min(page, max(len(views) - 1, 0) // size) * size
    return HostPage(
        fills=[_fill(view) if view.status == "ready" else None for view in views],
        offset=offset,
        hosts=[HostInfo.of(view) for view in views[offset : offset + size]],
    )


def _matches(view: HostView, wanted: str) -> bool:
    attributes = (f"{name}={value}".lower() for name, value in view.host.attributes)
    return wanted in view.host.name.lower() or wanted == view.status or wanted in attributes


def _fill(view: HostView) -> int:
    """Rounded up, so that only an idle host is at 0."""
    used, size = view.host.used, view.host.resources
    return -min(
        -100 * used.cpus // (size.cpus or 1),
        -100 * used.mem // (size.mem or 1),
        -100 * used.gpus // (size.gpus or 1),
    )
