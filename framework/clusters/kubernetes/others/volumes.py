"""Gets volumes for the claims that wait for their first pod, before that pod is bound."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus

from framework.clusters.kubernetes.api import Api, ApiError
from placement.model.pods import Node
from placement.wire.kubernetes.others.catalog import Catalog, HeldError
from placement.wire.kubernetes.others.volumes import (
    claim_names,
    has_its_volumes,
    requests_for_volumes,
)
from placement.wire.mesos.fields import Json

_POLL_SECONDS = 0.2


class Volumes:
    def __init__(
        self, api: Api, catalog: Catalog, nodes: Mapping[str, Node], patience: float
    ) -> None:
        self._api = api
        self._catalog = catalog
        self._nodes = nodes
        self._patience = patience

    async def provide(self, places: Sequence[tuple[Json, str]], wanted: Callable[[], bool]) -> None:
        """For each pod on its node. Raises `HeldError` or `ApiError`."""
        give_up_at, asked = time.monotonic() + self._patience, dict[str, str]()
        places = [each for each in places if claim_names(each[0])]
        while wanted() and (places := [each for each in places if not self._has_all(*each)]):
            if time.monotonic() > give_up_at:
                raise HeldError("its volumes were not ready within kubernetes.start_timeout")
            for pod, node in places:
                await self._ask(pod, node, asked)
            await asyncio.sleep(_POLL_SECONDS)

    def _has_all(self, pod: Json, node: str) -> bool:
        if node not in self._nodes:
            raise HeldError(f"node {node} was removed")
        return has_its_volumes(pod, self._nodes[node].labels, self._catalog)

    async def _ask(self, pod: Json, node: str, asked: dict[str, str]) -> None:
        """`asked` has the version of each object that was patched, from before the patch."""
        for path, patch in requests_for_volumes(pod, self._nodes[node].labels, self._catalog):
            version = patch["metadata"]["resourceVersion"]
            if path not in asked:
                try:
                    await self._api.call("PATCH", path, patch)
                    asked[path] = version
                except ApiError as error:
                    if error.status != HTTPStatus.CONFLICT:
                        raise
            elif asked[path] != version:
                # That is how a provisioner says that it cannot.
                raise HeldError(f"no volume could be made for it on {node}")
