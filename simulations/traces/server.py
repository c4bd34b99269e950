"""Hosts as `offerpack hosts --json` prints them."""

import logging
from collections import Counter
from collections.abc import Iterable

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import DEFAULT_POOL
from placement.model.resources import Resources
from simulations.traces import cells
from simulations.traces.json_values import JsonObject
from simulations.traces.text import Text
from simulations.traces.trace import UniqueNames

_log = logging.getLogger(__name__)


def is_server_host(entry: JsonObject) -> bool:
    return "name" in entry and isinstance(entry.get("size"), dict)


def server_hosts(text: Text, objects: Iterable[tuple[int, JsonObject]]) -> list[Host]:
    """All but the lost and closed ones, each empty and in service."""
    hosts, unique, statuses = [], UniqueNames(), Counter[str]()
    for line, entry in objects:
        status = cells.as_text(entry.get("status"))
        statuses[status] += 1
        if status not in ("lost", "closed"):
            try:
                host = _host(entry)
            except InputError as error:
                raise text.error(line, error) from None
            hosts.append(host._replace(name=unique(host.name)))
    for status in ("lost", "closed"):
        if statuses[status]:
            _log.warning("%s: %s hosts left out: %d", text.name, status, statuses[status])
    if closed := statuses["cordoned"] + statuses["draining"] + statuses["maintenance"]:
        _log.warning("%s: hosts that are out of service, but count here: %d", text.name, closed)
    return hosts


def resources_of(amounts: JsonObject) -> Resources:
    """From amounts by name, as the server's replies have them."""
    named = {}
    for name, amount in amounts.items():
        try:
            named[name] = cells.number(cells.as_text(amount))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    cpus, mem, disk, gpus, ports = (named.pop(name, 0) for name in Resources._fields[:5])
    return Resources.of(cpus, mem, disk, gpus, int(ports), named)


def _host(entry: JsonObject) -> Host:
    if not (is_server_host(entry) and entry["name"] and {"cpus", "mem"}.issubset(entry["size"])):
        raise InputError("expected a name, and a size with cpus and mem")
    try:
        pairs = [(name, cells.as_text(value)) for name, value in entry.get("attributes") or ()]
    except (TypeError, ValueError):
        raise InputError("attributes: expected a list of [name, value]") from None
    pool = cells.as_text(entry.get("pool") or DEFAULT_POOL)
    if pool != DEFAULT_POOL and all(name != "pool" for name, _ in pairs):
        pairs.append(("pool", pool))
    attributes = tuple((cells.as_text(name), value) for name, value in pairs)
    return Host(cells.label(cells.as_text(entry["name"])), resources_of(entry["size"]), attributes)
