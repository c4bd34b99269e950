"""Requests to agents, which are as private as those to their master."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from framework.clusters.mesos.security import HTTP_ERRORS, Security, describe_failure
from framework.clusters.settings import MesosSettings


class AgentClient:
    """An offer always gives its agent's address as `http://IP:PORT`, even under TLS."""

    def __init__(self, security: Security, settings: MesosSettings, *, tls: bool) -> None:
        self._security = security
        self._settings = settings
        self._tls = tls

    async def get(self, url: URL, hostname: str) -> tuple[int, bytes]:
        """The status and the body. Raises `ConnectionError`."""
        async with self.stream(url, hostname, self._settings.call_timeout) as response:
            return response.status, await response.read()

    @asynccontextmanager
    async def stream(
        self, url: URL, hostname: str, seconds: float | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        silence = self._settings.call_timeout
        timeout = aiohttp.ClientTimeout(seconds, connect=silence, sock_read=silence)
        authenticate = self._settings.authenticate_to_agents
        try:
            async with (
                self._security.client(timeout, authenticate=authenticate) as client,
                await self._answer(client, url, hostname) as response,
            ):
                yield response
        except FileNotFoundError:  # The caller's own.
            raise
        except HTTP_ERRORS as error:
            raise ConnectionError(f"cannot reach {hostname}: {describe_failure(error)}") from None

    async def _answer(
        self, client: aiohttp.ClientSession, url: URL, hostname: str
    ) -> aiohttp.ClientResponse:
        if not self._tls:
            return await client.get(url, allow_redirects=False)
        url = url.with_scheme("https")
        try:
            return await client.get(url, allow_redirects=False, server_hostname=hostname)
        except aiohttp.ClientConnectorCertificateError:
            # The master vouches for both, so a certificate may name either.
            return await client.get(url, allow_redirects=False, server_hostname=url.host)
