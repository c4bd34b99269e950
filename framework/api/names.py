"""Refuses a misspelt pool or host, which would otherwise be a setting with no effect."""

from collections.abc import Collection
from difflib import get_close_matches

from framework.service.errors import NotFoundError
from framework.service.service import Service
from placement.model.jobs import DEFAULT_POOL


def pool_names(service: Service) -> list[str]:
    active = (pool.name for pool in service.view.pools(service.now()))
    return sorted({DEFAULT_POOL, *service.settings.pools, *active})


def require_pool(service: Service, pool: str | None) -> None:
    if pool is not None:
        require_known("pool", pool, pool_names(service))


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        hint = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, n=1))
        raise NotFoundError(f"there is no {kind} {name}{hint}")
