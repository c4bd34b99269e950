"""Refuses a misspelt pool or host, in which a job would wait, or a setting do nothing, for ever."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from framework.service.errors import NotFoundError, UnavailableError
from framework.service.service import Service
from placement.errors import RefusedError
from placement.model.jobs import DEFAULT_POOL, Job


def pool_names(service: Service) -> list[str]:
    active = (pool.name for pool in service.view.pools(service.now()))
    return sorted({DEFAULT_POOL, *service.settings.pools, *active})


def require_pool(service: Service, pool: str | None) -> None:
    if pool is not None:
        require_known("pool", pool, pool_names(service))


def require_pools_of(service: Service, jobs: Iterable[Job]) -> None:
    elsewhere = {job.pool: job for job in jobs if job.pool != DEFAULT_POOL}
    known = pool_names(service) if elsewhere else []
    for pool, job in elsewhere.items():
        if pool not in known and not service.ready:
            raise UnavailableError(
                f"cannot tell yet if there is a pool {pool}: {service.not_ready}"
            )
        if pool not in known:
            advice = _nearest(pool, known) or "; the operator can declare it in the settings"
            raise RefusedError(job.id, "pool", f"no host is in pool {pool}{advice}")


def require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise NotFoundError(f"there is no {kind} {name}{_nearest(name, known)}")


def _nearest(name: str, known: Collection[str]) -> str:
    return "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, n=1))
