"""Which pods are a store's, and which one server may act on them."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus

from framework.clusters.driver import SessionEndedError
from framework.clusters.kubernetes.api import Api, ApiError
from placement.wire.mesos.fields import Json

log = logging.getLogger(__name__)

CLUSTER_NAMESPACE = "kube-system"
"""Its uid is the nearest thing that a cluster has to an id."""
_HOW_TO_MOVE = (
    "to move, first run `offerpack teardown` there, or `offerpack teardown --forget` if it is gone"
)
_RENEWALS_PER_TERM = 5


class Ownership:
    """A framework id is `NAMESPACE/OWNER/CLUSTER`, and each of its pods has OWNER in a label.

    A copy of the store has the same id, and would take newer pods for orphans. So a server also
    holds a Lease, in the name of the `store` that it has open.
    """

    def __init__(self, api: Api, framework_id: str | None, store: str) -> None:
        """Raises `SessionEndedError`."""
        stored = framework_id or f"{api.namespace}/{secrets.token_hex(8)}"
        namespace, self.owner, self._cluster = f"{stored}/".split("/")[:3]
        if namespace != api.namespace:
            raise SessionEndedError(
                f"kubernetes.namespace: this store's pods are in {namespace}, not {api.namespace}; "
                + _HOW_TO_MOVE
            )
        self._api = api
        self._forerunner: str | None = store
        self._holder = f"{store} #{secrets.token_hex(4)}"
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._name = f"offerpack-{self.owner}"
        self._term = math.ceil(1.5 * api.timeout)
        self._held_until = 0.0

    @property
    def framework_id(self) -> str:
        return f"{self._api.namespace}/{self.owner}/{self._cluster}"

    @property
    def held(self) -> bool:
        return time.monotonic() < self._held_until

    async def take(self) -> None:
        """Raises `ApiError`, or `SessionEndedError` if the pods are elsewhere or another's."""
        found = await self._api.read(f"/api/v1/namespaces/{CLUSTER_NAMESPACE}")
        if (self._cluster or found["metadata"]["uid"]) != found["metadata"]["uid"]:
            raise SessionEndedError(
                f"--kubernetes: this store's pods are in another cluster than {self._api.server}: "
                f"the one whose {CLUSTER_NAMESPACE} has uid {self._cluster}; {_HOW_TO_MOVE}"
            )
        self._cluster = found["metadata"]["uid"]
        lease = await self._read()
        holder = lease["spec"].get("holderIdentity")
        # The store's own lock shows that our forerunner on the same store has stopped.
        if holder and holder != self._holder and _store_of(holder) != self._forerunner:
            await self._outwait(lease, holder)
        await self._write(lease)
        self._forerunner = None

    async def keep(self, lost: Callable[[str], object]) -> None:
        """Renew the lease for as long as that works, and then tell `lost` why it does not."""
        cause = "no answer"
        while True:
            await asyncio.sleep(self._term / _RENEWALS_PER_TERM)
            try:
                async with asyncio.timeout(self._held_until - time.monotonic()):
                    lease = await self._read()
                    if lease["spec"].get("holderIdentity") != self._holder:
                        self._held_until = 0
                        lost("its lease was taken")
                        return
                    await self._write(lease)
            except ApiError as error:
                cause = str(error)
            except TimeoutError:
                lost(f"its lease could not be renewed: {cause}")
                return

    async def release(self) -> None:
        """So that the next server need not wait for the lease to run out."""
        if self.held:
            self._held_until = 0
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(self._term / _RENEWALS_PER_TERM):
                    lease = await self._read()
                    if lease["spec"].get("holderIdentity") == self._holder:
                        same = {"preconditions": {"resourceVersion": _version(lease)}}
                        await self._api.call("DELETE", f"{self._leases}/{self._name}", same)

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        await self.take()
        keeping = asyncio.create_task(self.keep(log.warning))
        try:
            yield
        finally:
            keeping.cancel()
            await self.release()

    async def _outwait(self, lease: Json, holder: str) -> None:
        """Clocks differ, so only a lease that stays unchanged for its term has run out."""
        log.info("waiting to see whether the server of %s still runs", _store_of(holder))
        term = lease["spec"].get("leaseDurationSeconds", self._term)
        for _ in range(2 * _RENEWALS_PER_TERM):
            await asyncio.sleep(term / (2 * _RENEWALS_PER_TERM))
            latest = await self._read()
            if not (holder := latest["spec"].get("holderIdentity")):
                lease.update(latest)
                return
            if _version(latest) != _version(lease):
                raise SessionEndedError(
                    f"--kubernetes: this store's pods belong to the running server of "
                    f"{_store_of(holder)}; stop that first, or give this copy of the store "
                    "pods of its own with `offerpack teardown --forget`"
                )

    async def _read(self) -> Json:
        try:
            return await self._api.read(f"{self._leases}/{self._name}")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return {"metadata": {"name": self._name}, "spec": {}}

    async def _write(self, lease: Json) -> None:
        """It fails if the lease has changed since it was read."""
        asked_at = time.monotonic()
        spec = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": self._term,
            "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        if _version(lease):
            await self._api.call("PUT", f"{self._leases}/{self._name}", lease | {"spec": spec})
        else:
            await self._api.call("POST", self._leases, lease | {"spec": spec})
        self._held_until = asked_at + self._term


def _store_of(holder: str) -> str:
    return holder.rpartition(" #")[0]


def _version(lease: Json) -> str:
    return str(lease["metadata"].get("resourceVersion", ""))
