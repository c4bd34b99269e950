"""Records what a cluster would offer us, as a short-lived framework that takes nothing."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress

from framework.clusters.connect import open_mesos
from framework.clusters.driver import CallFailedError, SessionEndedError
from framework.clusters.recorder import Recorder
from framework.clusters.settings import MesosSettings
from placement.actions import Decline
from placement.events import Event, OffersReceived, Subscribed

# Long enough to ride out a broken connection; Mesos then removes a recorder that was killed.
_FAILOVER_SECONDS = 300


class Survey:
    def __init__(self, master: str, settings: MesosSettings, write: Callable[[str], None]) -> None:
        self.offers = 0
        self.agents: set[str] = set()
        own = {"name": f"{settings.name}-record", "failover_timeout": _FAILOVER_SECONDS}
        self._mesos = open_mesos(master, settings.model_copy(update=own))
        self._driver = Recorder(self._mesos, write)
        self._patience = settings.call_timeout
        self._framework_id: str | None = None
        self._subscribed = asyncio.Event()
        self._in_hand: asyncio.Queue[tuple[str, ...]] = asyncio.Queue()

    async def run(self, refuse_seconds: float, duration: float | None) -> None:
        """Until the time is up, SIGINT or SIGTERM. Raises `SessionEndedError`."""
        clock = asyncio.create_task(self._keep_time(duration))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, clock.cancel)
        duties = [
            clock,
            asyncio.create_task(self._driver.run(None, self._receive)),
            asyncio.create_task(self._decline(refuse_seconds)),
        ]
        await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
        for duty in duties:
            duty.cancel()
        results = await asyncio.gather(*duties, return_exceptions=True)
        if self._framework_id:
            with suppress(CallFailedError):
                await self._mesos.teardown(self._framework_id)
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def _keep_time(self, duration: float | None) -> None:
        try:
            await asyncio.wait_for(self._subscribed.wait(), self._patience + 1)
        except TimeoutError:
            raise SessionEndedError("no master took our subscription; check --master") from None
        await (asyncio.Event().wait() if duration is None else asyncio.sleep(duration))

    def _receive(self, event: Event) -> None:
        if isinstance(event, Subscribed):
            self._framework_id = event.framework_id
            self._subscribed.set()
        elif isinstance(event, OffersReceived):
            self.offers += len(event.offers)
            self.agents.update(offer.agent_id for offer in event.offers)
            self._in_hand.put_nowait(tuple(offer.id for offer in event.offers))

    async def _decline(self, refuse_seconds: float) -> None:
        while True:
            try:
                await self._driver.send(Decline(await self._in_hand.get(), refuse_seconds))
            except CallFailedError:
                self._driver.resubscribe()
