"""The input of Cook's simulator, rewritten as rows of our own tables."""

from typing import Any

from placement.errors import InputError
from simulations.traces.json_values import JsonObject

_JOB_KEYS = {
    "job/uuid": "job",
    "job/user": "user",
    "job/name": "name",
    "job/command": "command",
    "job/priority": "priority",
    "job/group": "group",
    "job/max-retries": "max_attempts",  # Despite its name, Cook counts the first attempt too.
    "submit-time-ms": "submit",
    "run-time-ms": "runtime (ms)",
    "job/max-runtime": "max_runtime (ms)",
}
_ORIGIN_MS = 1e12
"""Cook's times may be negative and ours may not. Only their differences are kept."""
_NO_LIMIT = 2**63 - 1
_RESOURCES = ("cpus", "mem", "disk", "gpus")


def is_cook_job(entry: JsonObject) -> bool:
    return not entry.keys().isdisjoint(_JOB_KEYS)


def is_cook_host(entry: JsonObject) -> bool:
    return "hostname" in entry and isinstance(entry.get("resources"), dict)


def cook_job(entry: JsonObject) -> JsonObject:
    row = {ours: entry.get(theirs) for theirs, ours in _JOB_KEYS.items()}
    row["submit"] = (_number(entry, "submit-time-ms") + _ORIGIN_MS) / 1000
    if entry.get("job/max-runtime") == _NO_LIMIT:
        row["max_runtime (ms)"] = None
    row["fails"] = entry.get("status") not in (None, "finished")
    row["free_retries"] = not entry.get("job/disable-mea-culpa-retries")
    try:
        amounts = {
            item["resource/type"].rpartition("/")[2]: item.get("resource/amount")
            for item in entry["job/resource"]
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            "job/resource: expected a list of resource/type and resource/amount"
        ) from None
    return row | {name: amounts.get(name) for name in _RESOURCES}


def cook_host(entry: JsonObject) -> JsonObject:
    try:
        amounts = {
            name: sum(map(_amount, by_role.values()))
            for name, by_role in entry["resources"].items()
        }
        attributes = dict(entry.get("attributes") or {})
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        raise InputError('resources: expected amounts by role, as in {"cpus": {"*": 8}}') from None
    known = {name: amounts.pop(name, None) for name in (*_RESOURCES, "ports")}
    return attributes | known | {"host": entry.get("hostname"), "scalars": amounts or None}


def _amount(value: Any) -> float:
    if isinstance(value, list):
        return float(sum(span["end"] - span["begin"] + 1 for span in value))
    return float(value)


def _number(entry: JsonObject, key: str) -> float:
    try:
        return float(entry[key])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(f"{key}: expected a number") from None
