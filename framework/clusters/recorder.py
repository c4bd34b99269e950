"""Writes an offer trace of whatever passes through a driver."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from framework.clusters.driver import CallFailedError, Driver
from placement.actions import Call, Decline, Fence, Launch
from placement.errors import InputError
from placement.events import (
    AgentLost,
    AgentsReported,
    Event,
    LaunchFailed,
    OfferRescinded,
    OffersReceived,
    Subscribed,
    TaskUpdated,
)
from placement.model.lifecycle import TaskState
from placement.model.offers import Offer, Part, carve, merge, port_numbers
from placement.model.resources import Resources, total
from placement.wire.mesos.trace import write_event

log = logging.getLogger(__name__)

_HOLDING = {TaskState.STAGING, TaskState.STARTING, TaskState.RUNNING, TaskState.KILLING}


def appending_to(path: Path) -> Callable[[str], None]:
    """A writer that outlives a full disk, and follows the file when it is rotated."""
    failing = False

    def append(line: str) -> None:
        nonlocal failing
        try:
            append_line(path, line)
            failing = False
        except OSError as error:
            if not failing:
                log.error("the offer trace %s has a gap: %s", path, error.strerror)
            failing = True

    check_trace_file(path)
    return append


def check_trace_file(path: Path) -> None:
    if path.suffix == ".gz":
        raise InputError(f"{path}: a trace is written as plain text; compress it afterwards")
    try:
        path.open("a").close()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def append_line(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(line)


class Recorder:
    """A driver that passes everything on.

    In a replay, a host's supply follows its last offer, and our tasks of today are not there. So
    each offer is written together with what we already hold of its agent, in offers and in tasks.
    """

    def __init__(self, driver: Driver, write: Callable[[str], None]) -> None:
        self.sandboxes = driver.sandboxes
        self._driver = driver
        self._write = write
        self._framework_id = ""
        self._offers = _Holdings()
        self._tasks = _Holdings()
        self._sizes: dict[str, Resources] = {}

    async def run(self, framework_id: str | None, deliver: Callable[[Event], None]) -> None:
        def record_and_deliver(event: Event) -> None:
            if message := write_event(self._as_supply(event), self._framework_id):
                line = {"time": round(time.time(), 3), "event": message}
                self._write(json.dumps(line, separators=(",", ":")) + "\n")
            deliver(event)

        await self._driver.run(framework_id, record_and_deliver)

    async def send(self, call: Call) -> None:
        # Booked first, since the next offer can overtake the master's answer.
        if isinstance(call, Launch | Decline | Fence):
            for offer_id in call.offer_ids:
                self._offers.remove(offer_id)
        if not isinstance(call, Launch):
            return await self._driver.send(call)
        for task in call.tasks:
            self._tasks.add(task.id, (call.agent_id, call.role), task.parts)
        try:
            await self._driver.send(call)
        except CallFailedError as error:
            for task in () if error.outcome_unknown else call.tasks:
                self._tasks.remove(task.id)
            raise

    def resubscribe(self) -> None:
        self._driver.resubscribe()

    def _as_supply(self, event: Event) -> Event:
        match event:
            case Subscribed():
                self._framework_id, self._offers = event.framework_id, _Holdings()
            case OffersReceived():
                return OffersReceived(tuple(self._with_holdings(offer) for offer in event.offers))
            case OfferRescinded():
                self._offers.remove(event.offer_id)
            case TaskUpdated() if event.state not in _HOLDING:
                self._tasks.remove(event.task_id)
            case LaunchFailed():
                for task_id in event.task_ids or ():
                    self._tasks.remove(task_id)
            case AgentsReported():
                self._sizes.update((id_, host.resources) for id_, host in event.agents.items())
            case AgentLost():
                self._sizes.pop(event.agent_id, None)
        return event

    def _with_holdings(self, offer: Offer) -> Offer:
        place = offer.agent_id, offer.role
        self._offers.add(offer.id, place, offer.parts)
        offered = self._offers.at(place)
        # What a task held can be offered before we hear that it ended. It must not count twice.
        ports = set(port_numbers(offered))
        used = [part for part in self._tasks.at(place) if ports.isdisjoint(port_numbers([part]))]
        parts = merge(offered + used)
        if used and (size := self._sizes.get(offer.agent_id)):
            amount = total(part.resources for part in parts)
            parts = parts if size.covers(amount) else [*carve(parts, amount.least(size))[0]]
        return offer._replace(parts=tuple(parts))


class _Holdings:
    """Resources by the id of their offer or task, and by agent and role."""

    def __init__(self) -> None:
        self._places: dict[str, tuple[str, str]] = {}
        self._parts: dict[tuple[str, str], dict[str, tuple[Part, ...]]] = defaultdict(dict)

    def add(self, holder: str, place: tuple[str, str], parts: tuple[Part, ...]) -> None:
        self._places[holder] = place
        self._parts[place][holder] = parts

    def remove(self, holder: str) -> None:
        if place := self._places.pop(holder, None):
            del self._parts[place][holder]

    def at(self, place: tuple[str, str]) -> list[Part]:
        return [part for parts in self._parts[place].values() for part in parts]
