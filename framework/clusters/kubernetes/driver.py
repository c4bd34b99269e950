"""Session after session with an API server, as the owner of one set of pods."""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from framework.clusters.driver import Call, CallFailedError, SessionEndedError
from framework.clusters.kubernetes.api import AccessError, Api, ApiError
from framework.clusters.kubernetes.engine_link import EngineLink
from framework.clusters.kubernetes.logs import PodLogs
from framework.clusters.kubernetes.ownership import Ownership
from framework.clusters.kubernetes.preflight import check_permissions, check_template
from framework.clusters.kubernetes.session import Session
from framework.clusters.kubernetes.settings import KubernetesSettings
from framework.clusters.retrying import stay_connected
from placement.events import Disconnected, Event, Subscribed
from placement.wire.kubernetes.names import pod_name
from placement.wire.kubernetes.pods import TaskPod
from placement.wire.kubernetes.template import PodTemplate

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 5.0


class KubernetesDriver:
    def __init__(
        self,
        api: Api,
        template: PodTemplate,
        settings: KubernetesSettings,
        log_folder: Path,
        store: str,
    ) -> None:
        self.sandboxes = PodLogs(api, log_folder, settings)
        self.template = template
        self.engine = EngineLink()
        self._api = api
        self._settings = settings
        self._store = store
        self._ownership: Ownership | None = None
        self._session: Session | None = None
        self._checked = False
        self._stragglers_until = 0.0

    async def run(self, framework_id: str | None, deliver: Callable[[Event], None]) -> None:
        ownership = self._ownership = Ownership(self._api, framework_id, self._store)
        pruning = asyncio.create_task(self.sandboxes.keep_pruning())
        try:
            async with self._api:
                try:
                    await self._stay_connected(ownership, deliver, resumed=bool(framework_id))
                finally:
                    await ownership.release()
        finally:
            pruning.cancel()

    async def send(self, call: Call) -> None:
        if not (self._session and self._ownership and self._ownership.held):
            raise CallFailedError("not connected to the API server", outcome_unknown=False)
        await self._session.send(call)

    def pod_of(self, task_id: str) -> TaskPod | None:
        if self._session is None:
            raise ConnectionError("not connected to the API server")
        return self._session.pod_of(task_id)

    def resubscribe(self) -> None:
        if self._session:
            self._session.drop("listing again, to void all offers")

    def pod_name(self, task_id: str) -> str | None:
        """As `NAMESPACE/POD`."""
        if self._ownership is None:
            return None
        return f"{self._api.namespace}/{pod_name(self._ownership.owner, task_id)}"

    def change_template(self, template: PodTemplate) -> None:
        self.template = template
        if self._session:
            self._session.drop("the pod template has changed")

    async def _stay_connected(
        self, ownership: Ownership, deliver: Callable[[Event], None], *, resumed: bool
    ) -> None:
        async def hold_session() -> None:
            nonlocal resumed
            await self._check_once(ownership.owner)
            await ownership.take()
            if resumed:
                self._expect_stragglers()
                resumed = False
            await self._hold(ownership, deliver)

        await stay_connected(
            "hold a session with the API server", hold_session, ApiError, _LONGEST_PAUSE
        )

    async def _check_once(self, owner: str) -> None:
        """Later on, a refusal is waited out: a server that is starting refuses everyone."""
        if not self._checked:
            try:
                await check_permissions(self._api, self._settings)
                await check_template(self._api, self.template, owner)
            except AccessError as error:
                raise SessionEndedError(f"--kubernetes: {error}") from None
            self._checked = True

    async def _hold(self, ownership: Ownership, deliver: Callable[[Event], None]) -> None:
        template, owner = self.template, ownership.owner
        session = Session(
            self._api,
            template,
            self.sandboxes,
            self._settings,
            owner,
            self._stragglers_until,
            self.engine,
        )
        keeping = asyncio.create_task(ownership.keep(session.drop))
        reason = "stopped"
        try:
            await session.open()
            if template is not self.template:
                return
            log.info("watching %s as %s", self._api.server, ownership.framework_id)
            self._session, self.sandboxes.pod_of = session, session.pod_of
            deliver(Subscribed(ownership.framework_id))
            reason = await session.run(deliver)
            log.warning("lost the session with %s: %s", self._api.server, reason)
        finally:
            keeping.cancel()
            subscribed = self._session is not None
            self._session = self.sandboxes.pod_of = None
            if session.launching:
                self._expect_stragglers()
            await session.close()
            if subscribed:
                deliver(Disconnected(reason))

    def _expect_stragglers(self) -> None:
        self._stragglers_until = time.monotonic() + self._settings.call_timeout
