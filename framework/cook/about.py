"""Cook's routes that describe the server."""

import json
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distribution

from fastapi import APIRouter, Request

from framework.api.schemas.fields import MAX_AMOUNT
from framework.cook.callers import CookUser
from framework.cook.reasons import Reason
from framework.cook.replies import CLUSTER_NAME, Json
from placement.model.jobs import DEFAULT_POOL

router = APIRouter()

_COUNTED_IN_THE_END = Reason.LOST, Reason.NOT_LAUNCHED
_MOST_ATTEMPTS = _MOST_PORTS = 1000


@router.get("/info")
async def cook_info(context: CookUser, request: Request) -> Json:
    service = context.service
    started = datetime.fromtimestamp(service.started_at, UTC).isoformat(timespec="milliseconds")
    leader = {"leader-url": str(request.base_url).rstrip("/")} if service.figures().leading else {}
    return {
        "authentication-scheme": "http-basic",
        "start-time": started.replace("+00:00", "Z"),
        **_release(),
        **leader,
    }


@router.get("/settings")
async def cook_settings(context: CookUser) -> Json:
    """Those of Cook's settings that mean something here, for the default pool."""
    service = context.service
    pool = service.settings.for_pool(DEFAULT_POOL)
    cluster = {"compute-cluster-name": CLUSTER_NAME, "framework-id": service.framework_id}
    return {
        "compute-clusters": [{"config": cluster}],
        "mesos-framework-id": service.framework_id,
        "mesos-gpu-enabled": True,
        "pools": {"default": DEFAULT_POOL},
        "task-constraints": {
            "cpus": MAX_AMOUNT,
            "memory-gb": MAX_AMOUNT // 1024,
            "retry-limit": _MOST_ATTEMPTS,
            "max-ports": _MOST_PORTS,
            "timeout-interval-minutes": 1,  # Cook's least. Limits are enforced at once.
        },
        "mea-culpa-failure-limit": service.settings.tasks.max_free_retries,
        "fenzo-max-jobs-considered": pool.window.max,
        "fenzo-scaleback": pool.window.scaleback,
        "rebalancer": {
            "interval-seconds": pool.rebalancer.interval,
            "safe-dru-threshold": pool.rebalancer.safe_dru_threshold,
            "min-dru-diff": 0,  # A claim is weighed by the work that it would destroy.
            "max-preemption": pool.rebalancer.max_victims if pool.rebalancer.enabled else 0,
        },
    }


@router.get("/failure_reasons")
async def cook_failure_reasons(context: CookUser) -> list[Json]:
    """`failure_limit` is how many such failures cost no retry, and -1 means all."""
    free = context.service.settings.tasks.max_free_retries
    answers = []
    for reason in Reason:
        answer: Json = {
            "code": reason.code,
            "name": reason.cook_name,
            "description": reason.description,
            "mea_culpa": reason.mea_culpa,
        }
        if reason.mea_culpa:
            answer["failure_limit"] = free if reason in _COUNTED_IN_THE_END else -1
        answers.append(answer)
    return answers


@cache
def _release() -> Json:
    """Only an installation from a git URL knows its commit."""
    package = distribution("offerpack")
    source = json.loads(package.read_text("direct_url.json") or "{}")
    commit = source.get("vcs_info", {}).get("commit_id", "unknown")
    return {"version": f"offerpack {package.version}", "commit": commit}
