"""Requests to agents, which are as private as those to their master."""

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
        try:
            if not self._tls:
                return await self._get(url, None)
            url = url.with_scheme("https")
            try:
                return await self._get(url, hostname)
            except aiohttp.ClientConnectorCertificateError:
                # The master vouches for both, so a certificate may name either.
                return await self._get(url, url.host)
        except HTTP_ERRORS as error:
            raise ConnectionError(f"cannot reach {hostname}: {describe_failure(error)}") from None

    async def _get(self, url: URL, certified_name: str | None) -> tuple[int, bytes]:
        timeout = aiohttp.ClientTimeout(self._settings.call_timeout)
        authenticate = self._settings.authenticate_to_agents
        async with (
            self._security.client(timeout, authenticate=authenticate) as client,
            client.get(url, allow_redirects=False, server_hostname=certified_name) as response,
        ):
            return response.status, await response.read()
