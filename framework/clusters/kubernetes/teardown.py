"""Ends and removes all the pods of one owner."""

import asyncio
import time

from framework.clusters.kubernetes.api import Api
from placement.wire.kubernetes.names import OWNER_LABEL
from placement.wire.kubernetes.outcomes import has_ended
from placement.wire.kubernetes.pods import read_grace
from placement.wire.mesos.fields import Json

_AT_ONCE = 16
_POLL_SECONDS = 0.5


async def remove_pods(api: Api, owner: str, patience: float) -> int:
    """Each gets its grace period and `patience`, and then goes by force. Returns how many."""
    slots = asyncio.Semaphore(_AT_ONCE)
    force_at: dict[str, float] = {}

    async def remove(pod: Json) -> None:
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        async with slots:
            if uid not in force_at:
                await api.release_pod(name, uid)
                await api.delete_pod(name, own := read_grace(pod))  # Nobody comes for outputs.
                grace = own or pod["spec"].get("terminationGracePeriodSeconds", 0)
                force_at[uid] = time.monotonic() + grace + patience
            elif has_ended(pod) or time.monotonic() > force_at[uid]:
                await api.delete_pod(name, 0)

    while True:
        pods: list[Json] = []
        await api.list(api.pods, pods.append, labelSelector=f"{OWNER_LABEL}={owner}")
        # What remains after that is held by someone else's finalizer.
        pods = [pod for pod in pods if pod["metadata"]["uid"] not in force_at or not _forced(pod)]
        if not pods:
            return len(force_at)
        await asyncio.gather(*map(remove, pods))
        await asyncio.sleep(_POLL_SECONDS)


def _forced(pod: Json) -> bool:
    return bool(pod["metadata"].get("deletionGracePeriodSeconds") == 0)
