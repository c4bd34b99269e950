"""Tells whether a master is of the cluster that runs our tasks. Mesos has no id for a cluster."""

from collections.abc import Set
from contextlib import suppress
from http import HTTPStatus

import aiohttp

from framework.clusters.mesos.link import LinkError
from framework.clusters.mesos.masters import Masters, redirect_target
from framework.clusters.mesos.security import HTTP_ERRORS, Security
from placement.wire.mesos.fields import MALFORMED, Json, listed


async def is_stranger(
    masters: Masters, security: Security, timeout: float, framework_id: str, agent_ids: Set[str]
) -> bool:
    """True only if the leader has agents, but knows neither these nor the framework.

    It would take the framework's id all the same, as one does after a failover.
    """
    async with security.client(aiohttp.ClientTimeout(connect=timeout, sock_read=timeout)) as http:
        with suppress(LinkError):
            for url in await masters.candidates():
                with suppress(*HTTP_ERRORS, *MALFORMED):
                    agents = _ids(await _ask(http, url, "slaves"), "slaves", "recovered_slaves")
                    if not agents or agents & agent_ids:
                        return False
                    known = await _ask(http, url, "frameworks", framework_id=framework_id)
                    return framework_id not in _ids(known, "frameworks", "completed_frameworks")
    return False


async def _ask(http: aiohttp.ClientSession, url: str, topic: str, **query: str) -> Json:
    response = await http.get(f"{url}/master/{topic}", params=query, allow_redirects=False)
    if response.status == HTTPStatus.TEMPORARY_REDIRECT:
        response.release()
        location = response.headers["Location"].partition(f"/master/{topic}")[0]
        leader = redirect_target(url, location)
        response = await http.get(f"{leader}/master/{topic}", params=query, allow_redirects=False)
    response.raise_for_status()
    answer: Json = await response.json()
    return answer


def _ids(document: Json, *lists: str) -> set[str]:
    return {each["id"] for name in lists for each in listed(document, name)}
