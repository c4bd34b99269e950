"""Events of Mesos's v1 scheduler API, as the engine's events."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from placement.events import (
    AgentLost,
    Event,
    InverseOfferReceived,
    OfferRescinded,
    OffersReceived,
    Subscribed,
)
from placement.model.lifecycle import TaskState
from placement.model.offers import Offer, Part
from placement.model.resources import NOTHING
from placement.wire.mesos.faults import task_update
from placement.wire.mesos.fields import (
    MALFORMED,
    NANOSECONDS,
    Json,
    describe,
    format_address,
    identifier,
    listed,
    region_of,
    text,
)
from placement.wire.mesos.resources import read_attributes, read_parts

# Only the executor's own words. An agent also quotes the status of its fetcher or launcher.
_EXIT_STATUS = re.compile(r"(?:Command|Container) exited with status (\d{1,3})\b")


@dataclass(slots=True)
class Reading:
    """All that one message from the master says."""

    events: list[Event] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """One line for each thing that could not be read."""
    unusable_offers: list[str] = field(default_factory=list)
    """The ids of malformed offers. The engine never sees them, so the caller declines them."""
    heartbeat_seconds: float | None = None
    region: str | None = None
    """The master's, if it has one."""
    error: str | None = None
    """The text of an ERROR, after which the session is over."""


def read_event(message: object) -> Reading:
    """Never raises. Kinds of event that the engine has no use for give an empty reading."""
    reading = Reading()
    kind = message.get("type", "UNKNOWN") if isinstance(message, dict) else None
    if not isinstance(message, dict) or not isinstance(kind, str):
        reading.problems.append("not a Mesos event")
    elif kind in _READERS:
        try:
            _READERS[kind](message[kind.lower()], reading)
        except MALFORMED as error:
            reading.problems.append(f"malformed {kind}: {describe(error)}")
    return reading


def in_slices(message: object, most_offers: int) -> list[object]:
    """Messages that together say the same, each with at most so many offers."""
    match message:
        case {"type": "OFFERS", "offers": {"offers": list(offers), **others}} if offers:
            starts = range(0, len(offers), most_offers)
            bodies: list[dict[object, object]] = [
                {"offers": offers[start : start + most_offers]} for start in starts
            ]
            bodies[-1] |= others
            return [{"type": "OFFERS", "offers": body} for body in bodies]
    return [message]


def _read_subscribed(body: Json, reading: Reading) -> None:
    reading.events.append(Subscribed(identifier(body, "framework_id")))
    interval = float(body.get("heartbeat_interval_seconds", 0))
    reading.heartbeat_seconds = interval if 0 < interval < math.inf else None
    reading.region = region_of(body.get("master_info", {}))


def _read_offers(body: Json, reading: Reading) -> None:
    offers = []
    for offer in listed(body, "offers"):
        offer_id = None
        try:
            offer_id = identifier(offer, "id")
            offers.append(_offer(offer_id, offer))
        except MALFORMED as error:
            reading.problems.append(f"malformed offer: {describe(error)}")
            if offer_id:
                reading.unusable_offers.append(offer_id)
    if offers:
        reading.events.append(OffersReceived(tuple(offers)))
    _read_inverse_offers(body, reading)  # Before Mesos 1.0 they came with the offers.


def _offer(offer_id: str, offer: Json) -> Offer:
    return Offer(
        offer_id,
        identifier(offer, "agent_id"),
        text(offer, "hostname"),
        read_parts(listed(offer, "resources")) or (Part(NOTHING),),
        text(offer["allocation_info"], "role") if "allocation_info" in offer else "*",
        read_attributes(listed(offer, "attributes")),
        *_unavailability(offer),
        _url(offer["url"]) if "url" in offer else "",
    )


def _unavailability(offer: Json) -> tuple[float, float]:
    window = offer.get("unavailability")
    if window is None:
        return math.inf, math.inf
    start = int(window["start"]["nanoseconds"]) / NANOSECONDS
    if "duration" not in window:
        return start, math.inf
    return start, start + int(window["duration"]["nanoseconds"]) / NANOSECONDS


def _url(url: Json) -> str:
    scheme = text(url, "scheme")
    return f"{scheme}://{format_address(url['address'], scheme == 'https')}{url.get('path', '')}"


def _read_inverse_offers(body: Json, reading: Reading) -> None:
    for offer in listed(body, "inverse_offers"):
        try:
            ids = identifier(offer, "id"), identifier(offer, "agent_id")
            reading.events.append(InverseOfferReceived(*ids, *_unavailability(offer)))
        except MALFORMED as error:
            reading.problems.append(f"malformed inverse offer: {describe(error)}")


def _read_rescind(body: Json, reading: Reading) -> None:
    reading.events.append(OfferRescinded(identifier(body, "offer_id")))


def _read_update(body: Json, reading: Reading) -> None:
    status = body["status"]
    state = TaskState(text(status, "state"))
    message = str(status.get("message", ""))
    update = task_update(
        identifier(status, "task_id"),
        state,
        identifier(status, "agent_id") if "agent_id" in status else "",
        text(status, "uuid") if status.get("uuid") else None,
        str(status.get("reason", "")),
        message,
        _exit_code(state, message),
    )
    reading.events.append(update)


def _exit_code(state: TaskState, message: str) -> int | None:
    """Mesos has no field for it: its executors put it in the message."""
    if found := _EXIT_STATUS.match(message):
        return int(found[1])
    return 0 if state is TaskState.FINISHED else None


def _read_failure(body: Json, reading: Reading) -> None:
    # With an executor's id it is only that executor which ended, and its task gets an update.
    if "executor_id" not in body:
        reading.events.append(AgentLost(identifier(body, "agent_id")))


def _read_error(body: Json, reading: Reading) -> None:
    reading.error = str(body.get("message", "no reason given"))


_READERS: dict[str, Callable[[Json, Reading], None]] = {
    "SUBSCRIBED": _read_subscribed,
    "OFFERS": _read_offers,
    "INVERSE_OFFERS": _read_inverse_offers,
    "RESCIND": _read_rescind,
    "UPDATE": _read_update,
    "FAILURE": _read_failure,
    "ERROR": _read_error,
}
