"""Session after session with a Mesos cluster, under one framework id."""

import asyncio
import logging
import time
from collections.abc import Callable, Set
from contextlib import suppress

from framework.clusters.driver import CallFailedError
from framework.clusters.mesos.accounts import Accounts
from framework.clusters.mesos.agent_client import AgentClient
from framework.clusters.mesos.link import LinkError, LinkFactory
from framework.clusters.mesos.masters import Masters
from framework.clusters.mesos.recognition import is_stranger
from framework.clusters.mesos.sandboxes import AgentSandboxes
from framework.clusters.mesos.security import Security
from framework.clusters.mesos.session import Session
from framework.clusters.mesos.subscriber import (
    FrameworkRemovedError,
    ReplacedError,
    Subscriber,
    Subscription,
)
from framework.clusters.retrying import stay_connected
from framework.clusters.settings import MesosSettings
from placement.actions import Call
from placement.events import Disconnected, Event, Subscribed
from placement.wire.mesos.calls import write_teardown

log = logging.getLogger(__name__)


class MesosDriver:
    def __init__(
        self, masters: Masters, open_link: LinkFactory, security: Security, settings: MesosSettings
    ) -> None:
        tls = settings.tls.agents
        if tls is None:
            tls = any(url.startswith("https:") for url in masters.known)
        if security.authorization and settings.authenticate_to_agents and not tls:
            log.warning("the secret of %s goes to agents without TLS", settings.principal)
        agents = AgentClient(security, settings, tls=tls)
        self.sandboxes = AgentSandboxes(agents)
        self._accounts = Accounts(agents, settings)
        self._masters = masters
        self._security = security
        self._settings = settings
        self._subscriber = Subscriber(masters, open_link, settings)
        self._session: Session | None = None

    async def run(self, framework_id: str | None, deliver: Callable[[Event], None]) -> None:
        self.sandboxes.framework_id = framework_id

        async def hold_session() -> None:
            subscription = await self._subscriber.subscribe(self.sandboxes.framework_id)
            self.sandboxes.framework_id = subscription.framework_id
            await self._hold(subscription, deliver)

        try:
            await stay_connected("subscribe", hold_session, LinkError, self._settings.max_backoff)
        finally:
            await self._masters.close()

    async def send(self, call: Call) -> None:
        if self._session is None:
            raise CallFailedError("not subscribed", outcome_unknown=False)
        await self._session.send(call)

    def resubscribe(self) -> None:
        if self._session:
            self._session.drop("subscribing again, to void all offers")

    async def is_stranger(self, framework_id: str, agent_ids: Set[str]) -> bool:
        timeout = self._settings.call_timeout
        try:
            return await is_stranger(
                self._masters, self._security, timeout, framework_id, agent_ids
            )
        finally:
            await self._masters.close()

    async def teardown(self, framework_id: str) -> None:
        """As the framework itself, which needs no operator's credentials."""
        try:
            with suppress(FrameworkRemovedError):
                link = (await self._subscriber.subscribe(framework_id)).link
                try:
                    async with asyncio.timeout(self._settings.call_timeout):
                        await link.post(write_teardown(framework_id))
                finally:
                    await link.close()
        except (LinkError, TimeoutError) as error:
            reason = f"cannot tear the framework down: {str(error) or 'no answer'}"
            raise CallFailedError(reason, outcome_unknown=True) from None
        finally:
            await self._masters.close()

    async def _hold(self, subscription: Subscription, deliver: Callable[[Event], None]) -> None:
        log.info("subscribed to %s as framework %s", subscription.url, subscription.framework_id)
        self._session = Session(subscription, self._security, self._accounts, self._settings)
        began, reason = time.monotonic(), "stopped"
        try:
            deliver(Subscribed(subscription.framework_id))
            reason = await self._session.run(deliver, self._masters)
            log.warning("lost the session with %s: %s", subscription.url, reason)
        except ReplacedError:
            if not self._may_be_our_own(time.monotonic() - began):
                raise
            reason = "replaced by an earlier attempt of our own"
        finally:
            self._session = None
            await subscription.link.close()
            deliver(Disconnected(reason))
        if time.monotonic() - began > self._settings.call_timeout:
            self._subscriber.abandoned = 0

    def _may_be_our_own(self, session_seconds: float) -> bool:
        """A master that wakes from a stall can take a SUBSCRIBE that we gave up after the last."""
        self._subscriber.abandoned -= 1
        return self._subscriber.abandoned >= 0 and session_seconds < self._settings.call_timeout
