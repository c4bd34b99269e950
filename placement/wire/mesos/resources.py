"""Mesos's lists of resources and attributes, to and from ours."""

import json
from collections.abc import Iterable, Iterator

from placement.model.hosts import Attributes
from placement.model.offers import Part, merge
from placement.model.ports import PortRanges, count_ports
from placement.model.resources import MILLI, NOTHING, Resources, set_item, to_milli
from placement.wire.mesos.fields import Json, listed, text

_BUILT_IN = ("cpus", "mem", "disk", "gpus")
_MAX_AMOUNT = 1e12
_MAX_PORT = 65535
# Resources that can be taken back, hold somebody's data, or must be named by their source.
_SPECIAL_USES = frozenset({"revocable", "disk", "shared", "provider_id"})
_SET_SIGN = set_item("", "")


def read_parts(resources: Iterable[Json]) -> tuple[Part, ...]:
    """What a plain task may use of these resources, summed into one part for each reservation."""
    parts = [
        Part(*_read_amount(resource), _reservation(resource))
        for resource in resources
        if _SPECIAL_USES.isdisjoint(resource)
    ]
    return tuple(part for part in merge(parts) if part.resources != NOTHING)


def write_parts(parts: Iterable[Part], role: str) -> list[Json]:
    """The resources of a task that is launched on an offer to `role`."""
    return [
        {**resource, **json.loads(part.reservation or "{}"), "allocation_info": {"role": role}}
        for part in parts
        for resource in _write_amounts(part)
    ]


def read_attributes(attributes: Iterable[Json]) -> Attributes:
    return tuple((text(item, "name"), _attribute_value(item)) for item in attributes)


def format_number(value: float) -> str:
    """An attribute's number as people write it: `2`, not `2.0`."""
    return f"{value:.15g}"


def _read_amount(resource: Json) -> tuple[Resources, PortRanges]:
    name = text(resource, "name")
    if name == "ports" and "ranges" in resource:
        ranges = _read_ranges(resource)
        if not all(0 <= begin <= end <= _MAX_PORT for begin, end in ranges):
            raise ValueError("ports has an impossible range")
        return Resources(ports=count_ports(ranges)), ranges
    # A job cannot ask for other ranges, and a name with the sign would be sent back as a set.
    if "ranges" in resource or name == "ports" or _SET_SIGN in name:
        return NOTHING, ()
    if "set" in resource:
        items = {set_item(name, item): 1 for item in listed(resource["set"], "item")}
        return Resources.of(scalars=items), ()
    amount = resource["scalar"]["value"]
    if not 0 <= amount <= _MAX_AMOUNT:
        raise ValueError(f"{name} has the impossible amount {amount}")
    if name in _BUILT_IN:
        return NOTHING._replace(**{name: to_milli(amount)}), ()  # type: ignore[arg-type]
    return Resources.of(scalars={name: amount}), ()


def _read_ranges(value: Json) -> PortRanges:
    return tuple(
        (int(span["begin"]), int(span["end"])) for span in listed(value["ranges"], "range")
    )


def _reservation(resource: Json) -> str:
    if resource.get("reservations"):
        fields = {"reservations": resource["reservations"]}
    elif resource.get("role", "*") != "*":  # The format before Mesos 1.4.
        fields = {name: resource[name] for name in ("role", "reservation") if name in resource}
    else:
        return ""
    return json.dumps(fields, sort_keys=True, separators=(",", ":"))


def _write_amounts(part: Part) -> Iterator[Json]:
    built_in = zip(_BUILT_IN, part.resources[:4], strict=True)
    sets: dict[str, list[str]] = {}
    for name, amount in (*built_in, *part.resources.scalars):
        set_name, is_item, item = name.partition(_SET_SIGN)
        if is_item:
            sets.setdefault(set_name, []).append(item)
        elif amount:
            yield {"name": name, "type": "SCALAR", "scalar": {"value": amount / MILLI}}
    for name, items in sets.items():
        yield {"name": name, "type": "SET", "set": {"item": items}}
    if part.port_ranges:
        spans = [{"begin": begin, "end": end} for begin, end in part.port_ranges]
        yield {"name": "ports", "type": "RANGES", "ranges": {"range": spans}}


def _attribute_value(attribute: Json) -> str:
    """Ranges and sets read as they do in the master's list of agents."""
    if "scalar" in attribute:
        return format_number(float(attribute["scalar"]["value"]))
    if "ranges" in attribute:
        return "[" + ", ".join(f"{begin}-{end}" for begin, end in _read_ranges(attribute)) + "]"
    if "set" in attribute:
        return "{" + ", ".join(listed(attribute["set"], "item")) + "}"
    return str(attribute["text"]["value"])
