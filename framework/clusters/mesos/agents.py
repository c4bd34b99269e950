"""Keeps the engine told of every agent's size, which offers alone cannot show."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NoReturn

import aiohttp

from framework.clusters.mesos.parsing import parse
from framework.clusters.mesos.security import HTTP_ERRORS, Security, describe_failure
from framework.clusters.settings import MesosSettings
from placement.events import AgentLost, AgentsReported, Event, OffersReceived
from placement.wire.mesos.agents import read_agents

log = logging.getLogger(__name__)

AGENTS_PER_TURN = 500
"""News of more agents than this is delivered in slices, so that requests are served between."""

_MIN_PAUSE_SECONDS = 1


class AgentWatcher:
    """Reads the master's list now and then, and soon after any sign that it has changed."""

    def __init__(
        self, url: str, region: str | None, security: Security, settings: MesosSettings
    ) -> None:
        self._url = f"{url}/master/slaves"
        self._region = None if settings.other_regions else region
        self._security = security
        self._settings = settings
        self._seen: set[str] = set()
        self._reported: Collection[str] = ()
        self._outdated = asyncio.Event()
        self._has_warned = False

    def notice(self, event: Event) -> None:
        if isinstance(event, AgentLost):
            self._seen.discard(event.agent_id)
            self._outdated.set()
        elif isinstance(event, OffersReceived):
            offering = {offer.agent_id for offer in event.offers}
            if not offering <= self._seen:
                self._seen |= offering
                self._outdated.set()

    async def run(self, deliver: Callable[[Event], None]) -> NoReturn:
        while True:
            self._outdated.clear()
            if report := await self._fetch():
                self._seen.update(report.agents)
                await self._introduce(report, deliver)
                deliver(report)
            await asyncio.sleep(_MIN_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.agents_interval - _MIN_PAUSE_SECONDS):
                    await self._outdated.wait()

    async def _introduce(self, report: AgentsReported, deliver: Callable[[Event], None]) -> None:
        """A new agent costs the engine far more than a known one."""
        new = [agent for agent in report.agents.items() if agent[0] not in self._reported]
        self._reported = report.agents
        for end in range(AGENTS_PER_TURN, len(new), AGENTS_PER_TURN):
            deliver(AgentsReported(dict(new[end - AGENTS_PER_TURN : end])))
            await asyncio.sleep(0)

    async def _fetch(self) -> AgentsReported | None:
        # For each read and not for the whole, since the list of a large cluster is long.
        seconds = self._settings.call_timeout
        timeout = aiohttp.ClientTimeout(None, connect=seconds, sock_read=seconds)
        try:
            async with (
                self._security.client(timeout) as client,
                client.get(self._url, allow_redirects=False) as response,
            ):
                if response.status == HTTPStatus.OK:
                    return await asyncio.to_thread(self._read, await parse(await response.read()))
            self._warn(f"HTTP {response.status}; host sizes will come from offers")
        except (*HTTP_ERRORS, ValueError, RecursionError) as error:
            self._warn(f"{describe_failure(error)}; host sizes will come from offers")
        return None

    def _read(self, document: Any) -> AgentsReported:
        hosts, _, problems = read_agents(document, self._settings.roles, self._region)
        if problems:
            self._warn(problems[0])
        # After a failover, agents are only "recovered" until they have registered again.
        return AgentsReported(hosts, not problems and not document.get("recovered_slaves"))

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("cannot read %s: %s", self._url, problem)
