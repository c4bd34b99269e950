"""Session after session with an API server, as the owner of one set of pods."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from framework.clusters.driver import Call, CallFailedError, SessionEndedError
from framework.clusters.kubernetes.api import AccessError, Api, ApiError
from framework.clusters.kubernetes.logs import PodLogs
from framework.clusters.kubernetes.preflight import check_permissions, check_template
from framework.clusters.kubernetes.session import Session
from framework.clusters.kubernetes.settings import KubernetesSettings
from placement.events import Disconnected, Event, Subscribed
from placement.wire.kubernetes.template import PodTemplate

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
# A session that ends sooner counts as a failure, so that a flapping server is not hammered.
_STEADY_SECONDS = 2


class KubernetesDriver:
    """Its framework id is `NAMESPACE/OWNER`, and each of its pods has OWNER in a label."""

    def __init__(
        self, api: Api, template: PodTemplate, settings: KubernetesSettings, log_folder: Path
    ) -> None:
        self.sandboxes = PodLogs(api, log_folder, settings)
        self._api = api
        self._template = template
        self._settings = settings
        self._session: Session | None = None
        self._checked = False
        self._stragglers_until = 0.0

    async def run(self, framework_id: str | None, deliver: Callable[[Event], None]) -> None:
        if framework_id:
            self._expect_stragglers()
        framework_id = framework_id or f"{self._api.namespace}/{secrets.token_hex(8)}"
        pruning = asyncio.create_task(self.sandboxes.keep_pruning())
        try:
            async with self._api:
                await self._stay_connected(framework_id, deliver)
        finally:
            pruning.cancel()

    async def send(self, call: Call) -> None:
        if self._session is None:
            raise CallFailedError("not connected to the API server", outcome_unknown=False)
        await self._session.send(call)

    def resubscribe(self) -> None:
        if self._session:
            self._session.drop("listing again, to void all offers")

    async def _stay_connected(self, framework_id: str, deliver: Callable[[Event], None]) -> None:
        owner, pause = owner_of(framework_id, self._api.namespace), _FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                await self._check_once(owner)
                await self._hold(framework_id, owner, deliver)
                if time.monotonic() - began > _STEADY_SECONDS:
                    pause = _FIRST_PAUSE
            except ApiError as error:
                log.warning("no session with the API server: %s", error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _check_once(self, owner: str) -> None:
        """Later on, a refusal is waited out: a server that is starting refuses everyone."""
        if not self._checked:
            try:
                await check_permissions(self._api)
                await check_template(self._api, self._template, owner)
            except AccessError as error:
                raise SessionEndedError(f"--kubernetes: {error}") from None
            self._checked = True

    async def _hold(self, framework_id: str, owner: str, deliver: Callable[[Event], None]) -> None:
        session = Session(
            self._api, self._template, self.sandboxes, self._settings, owner, self._stragglers_until
        )
        reason = "stopped"
        try:
            await session.open()
            log.info("watching %s as %s", self._api.server, framework_id)
            self._session, self.sandboxes.pod_of = session, session.pod_of
            deliver(Subscribed(framework_id))
            reason = await session.run(deliver)
            log.warning("lost the session with %s: %s", self._api.server, reason)
        finally:
            subscribed = self._session is not None
            self._session = self.sandboxes.pod_of = None
            if session.launching:
                self._expect_stragglers()
            await session.close()
            if subscribed:
                deliver(Disconnected(reason))

    def _expect_stragglers(self) -> None:
        self._stragglers_until = time.monotonic() + self._settings.call_timeout


def owner_of(framework_id: str, namespace: str) -> str:
    used, _, owner = framework_id.partition("/")
    if used != namespace:
        raise SessionEndedError(
            f"kubernetes.namespace: this store's pods are in {used}, not {namespace}; "
            "to move, first run `offerpack teardown` with the old namespace"
        )
    return owner
