"""One subscription, from SUBSCRIBED until its stream is given up."""

import asyncio
import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from framework.clusters.driver import CallFailedError
from framework.clusters.mesos.accounts import Accounts
from framework.clusters.mesos.agents import AGENTS_PER_TURN, AgentWatcher
from framework.clusters.mesos.link import LinkError, StatusError
from framework.clusters.mesos.masters import Masters
from framework.clusters.mesos.security import Security
from framework.clusters.mesos.subscriber import Subscription, ended_by, replaced
from framework.clusters.settings import MesosSettings
from placement.actions import Call, Decline, Fence, Launch, Revive
from placement.events import Event, OfferRescinded, OffersReceived
from placement.wire.mesos.calls import write_call
from placement.wire.mesos.events import Reading, in_slices, read_event

log = logging.getLogger(__name__)

_CALLS_IN_FLIGHT = 8
_UNUSABLE_OFFER_SECONDS = 60
# The master's own reasons for a 503. A proxy's 503 may come after it has passed the call on.
_NOT_READY = ("No leader elected", "Master has not finished recovery")
_STALE_STREAM = "match the stream ID currently associated"


class Session:
    def __init__(
        self,
        subscription: Subscription,
        security: Security,
        accounts: Accounts,
        settings: MesosSettings,
    ) -> None:
        self._subscription = subscription
        self._agents = AgentWatcher(subscription.url, subscription.region, security, settings)
        self._accounts = accounts
        self._call_timeout = settings.call_timeout
        self._patience = subscription.heartbeat_seconds * settings.missed_heartbeats
        self._heard_at = time.monotonic()
        self._slots = asyncio.Semaphore(_CALLS_IN_FLIGHT)
        self._offers: dict[str, tuple[str, str]] = {}
        """The ones that we may still use, each with the URL and the name of its agent."""
        self._own_calls: asyncio.Queue[Call] = asyncio.Queue()
        if subscription.resumed:
            # The master keeps the filters of a session that it had not yet seen end.
            self._own_calls.put_nowait(Revive())
        self._dropped: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def run(self, deliver: Callable[[Event], None], masters: Masters) -> str:
        """Returns why the session is over."""
        duties = [
            asyncio.create_task(duty)
            for duty in (
                self._listen(deliver),
                self._agents.run(deliver),
                self._send_own_calls(),
                self._watch_silence(),
                self._watch_leader(masters),
            )
        ]
        endings: list[asyncio.Future[Any]] = [self._dropped, *duties]
        try:
            await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.drop("stopped")
            for duty in duties:
                duty.cancel()
            await asyncio.wait(duties)
        for error in [ending.exception() for ending in endings if not ending.cancelled()]:
            if error:
                raise error
        return self._dropped.result()

    def drop(self, reason: str) -> None:
        if not self._dropped.done():
            self._dropped.set_result(reason)

    async def send(self, call: Call) -> None:
        if isinstance(call, Launch):
            call = await self._accounts.assign(call, *self._offers.get(call.offer_ids[0], ("", "")))
        async with self._slots:
            if self._dropped.done():
                raise CallFailedError("not subscribed", outcome_unknown=False)
            if isinstance(call, Launch) and not self._offers.keys() >= set(call.offer_ids):
                raise CallFailedError("an offer is no longer valid", outcome_unknown=False)
            await self._post(call)
        if isinstance(call, Launch | Decline | Fence):
            for offer_id in call.offer_ids:
                self._offers.pop(offer_id, None)

    async def _post(self, call: Call) -> None:
        body = write_call(call, self._subscription.framework_id)
        try:
            async with asyncio.timeout(self._call_timeout):
                await self._subscription.link.post(body)
        except TimeoutError:
            reason = f"{body['type']}: no answer in {self._call_timeout:g} s"
            raise CallFailedError(reason, outcome_unknown=True) from None
        except LinkError as error:
            if _means_unsubscribed(error):
                self.drop(f"a call was answered with {error}")
            elif _STALE_STREAM in str(error) and not self._dropped.done():
                # The ERROR is on its way. Subscribing before it came would take the id back.
                self._dropped.set_exception(replaced(self._subscription.framework_id))
            unknown = error.sent and not _is_refusal(error)
            raise CallFailedError(f"{body['type']}: {error}", outcome_unknown=unknown) from None

    async def _listen(self, deliver: Callable[[Event], None]) -> None:
        while True:
            try:
                message = await self._subscription.link.receive()
            except LinkError as error:
                return self.drop(str(error))
            self._heard_at = time.monotonic()
            slices = in_slices(message, AGENTS_PER_TURN)
            for each in slices:
                if len(slices) > 1:
                    await asyncio.sleep(0)
                self._pass_on(read_event(each), deliver)

    def _pass_on(self, reading: Reading, deliver: Callable[[Event], None]) -> None:
        if reading.error is not None:
            raise ended_by(reading.error, self._subscription.framework_id)
        for problem in reading.problems:
            log.warning("skipped part of the master's stream: %s", problem)
        if unusable := tuple(reading.unusable_offers):
            self._own_calls.put_nowait(Decline(unusable, _UNUSABLE_OFFER_SECONDS))
        for event in reading.events:
            self._notice(event)
            deliver(event)

    def _notice(self, event: Event) -> None:
        self._agents.notice(event)
        if isinstance(event, OffersReceived):
            self._offers.update((offer.id, (offer.url, offer.hostname)) for offer in event.offers)
        elif isinstance(event, OfferRescinded):
            self._offers.pop(event.offer_id, None)

    async def _send_own_calls(self) -> None:
        try:
            while True:
                await self.send(await self._own_calls.get())
        except CallFailedError as error:
            self.drop(str(error))

    async def _watch_silence(self) -> None:
        while (left := self._heard_at + self._patience - time.monotonic()) > 0:
            await asyncio.sleep(left)
        self.drop(f"the master was silent for {self._patience:g} s")

    async def _watch_leader(self, masters: Masters) -> None:
        await masters.leader_changed()
        self.drop("another master was elected")


def _is_refusal(error: LinkError) -> bool:
    return isinstance(error, StatusError) and (
        HTTPStatus.MULTIPLE_CHOICES <= error.status < HTTPStatus.INTERNAL_SERVER_ERROR
        or any(words in str(error) for words in _NOT_READY)
    )


def _means_unsubscribed(error: LinkError) -> bool:
    return isinstance(error, StatusError) and (
        error.status == HTTPStatus.TEMPORARY_REDIRECT or "is not subscribed" in str(error)
    )
