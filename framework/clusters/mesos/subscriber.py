"""Finds the leader and subscribes."""

import asyncio
from contextlib import AsyncExitStack
from http import HTTPStatus
from typing import NamedTuple

from framework.clusters.driver import SessionEndedError
from framework.clusters.mesos.link import Link, LinkError, LinkFactory, StatusError
from framework.clusters.mesos.masters import Masters, redirect_target
from framework.clusters.settings import MesosSettings
from placement.events import Subscribed
from placement.wire.mesos.calls import write_subscribe
from placement.wire.mesos.events import read_event

_MAX_REDIRECTS = 5
_USUAL_HEARTBEAT_SECONDS = 15
_ADVICE: dict[int, str] = {
    HTTPStatus.BAD_REQUEST: "check the settings under mesos",
    HTTPStatus.UNAUTHORIZED: "check mesos.principal and its secret",
    HTTPStatus.FORBIDDEN: "check what its ACLs allow mesos.principal",
}


class FrameworkRemovedError(SessionEndedError):
    pass


class ReplacedError(SessionEndedError):
    pass


def replaced(framework_id: str | None) -> ReplacedError:
    return ReplacedError(
        f"another scheduler has taken over framework {framework_id}; "
        "stop that one before starting this one again"
    )


def ended_by(error: str, framework_id: str | None) -> SessionEndedError:
    """What an ERROR event means for the operator."""
    if "has been removed" in error:
        return FrameworkRemovedError(
            f"Mesos has removed framework {framework_id} and its tasks, after a teardown or "
            "mesos.failover_timeout; run `offerpack teardown` to forget it, then start again"
        )
    if "failed over" in error:
        return replaced(framework_id)
    if "principal is not allowed" in error:
        return SessionEndedError(
            f"framework {framework_id} was registered under another mesos.principal, which Mesos "
            "never changes; set it back, or run `offerpack teardown` under the old one, which "
            "kills the running tasks, and then start again under the new one"
        )
    return SessionEndedError(f"the master turned us away: {error}; check the settings under mesos")


class Subscription(NamedTuple):
    url: str
    link: Link
    framework_id: str
    heartbeat_seconds: float
    resumed: bool
    """Whether the framework has had a session before."""
    region: str | None


class Subscriber:
    def __init__(self, masters: Masters, open_link: LinkFactory, settings: MesosSettings) -> None:
        self._masters = masters
        self._open_link = open_link
        self._settings = settings
        self.abandoned = 0
        """SUBSCRIBEs that we gave up waiting for. A stalled master may yet act on them."""

    async def subscribe(self, framework_id: str | None) -> Subscription:
        """Ask each candidate. Raises `LinkError` or `SessionEndedError`."""
        failures = []
        for url in await self._masters.candidates():
            try:
                return await self._follow_redirects(url, framework_id)
            except LinkError as error:
                failures.append(f"{url}: {error}")
        raise LinkError("; ".join(failures))

    async def _follow_redirects(self, url: str, framework_id: str | None) -> Subscription:
        for _ in range(_MAX_REDIRECTS + 1):
            try:
                return await self._ask(url, framework_id)
            except TimeoutError:
                self.abandoned += 1
                raise LinkError(f"no answer in {self._settings.call_timeout:g} s") from None
            except StatusError as error:
                if advice := _ADVICE.get(error.status):
                    raise SessionEndedError(f"{url} refused us with {error}; {advice}") from None
                if error.status != HTTPStatus.TEMPORARY_REDIRECT:
                    raise
                url = redirect_target(url, error.location)
        raise LinkError("the masters redirect in a circle")

    async def _ask(self, url: str, framework_id: str | None) -> Subscription:
        settings = self._settings
        call = write_subscribe(
            framework_id,
            name=settings.name,
            user=settings.account,
            roles=settings.roles,
            failover_timeout=settings.failover_timeout,
            principal=settings.principal,
            other_regions=settings.other_regions,
        )
        link = self._open_link(url)
        async with AsyncExitStack() as on_failure, asyncio.timeout(settings.call_timeout):
            on_failure.push_async_callback(link.close)
            await link.subscribe(call)
            while True:
                reading = read_event(await link.receive())
                if reading.error is not None:
                    raise ended_by(reading.error, framework_id)
                if reading.events and isinstance(subscribed := reading.events[0], Subscribed):
                    on_failure.pop_all()
                    heartbeat = reading.heartbeat_seconds or _USUAL_HEARTBEAT_SECONDS
                    resumed = framework_id is not None
                    return Subscription(
                        url, link, subscribed.framework_id, heartbeat, resumed, reading.region
                    )
