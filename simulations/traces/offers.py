"""Reads a recording of a Mesos master's events."""

from collections.abc import Iterator
from pathlib import Path

from placement.errors import InputError
from simulations.traces import cells
from simulations.traces.json_values import JsonObject, json_objects
from simulations.traces.text import open_text

_MAX_EVENT = 64 << 20


def read_offer_trace(source: str | Path) -> Iterator[tuple[float, JsonObject]]:
    """Each event with its time, in file order. Where the clock steps back, time stands still."""
    latest = None
    with open_text(source) as text:
        for line, entry in json_objects(text, _MAX_EVENT):
            event = entry.get("event")
            if "time" not in entry or not isinstance(event, dict):
                raise text.error(line, 'expected {"time": seconds, "event": a Mesos event}')
            try:
                time = cells.number(cells.as_text(entry["time"]))
            except InputError as error:
                raise text.error(line, f"time: {error}") from None
            latest = max(time, latest or 0.0)
            yield latest, event
    if latest is None:
        raise InputError(f"{text.name}: it has no events")
