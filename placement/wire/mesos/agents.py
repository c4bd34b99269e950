"""The master's list of agents, from `/slaves`, `/state` or `/state-summary`, as hosts."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.resources import total
from placement.wire.mesos.fields import MALFORMED, Json, describe, listed, region_of, text
from placement.wire.mesos.resources import format_number, read_parts


class AgentList(NamedTuple):
    hosts: dict[str, Host]
    """By agent id. Two agents may have one name."""
    inactive: list[str]
    """The names of agents that are disconnected, deactivated or remote, and so offer nothing."""
    problems: list[str]
    """One line for each agent that could not be read."""


def read_agents(
    document: object, roles: Collection[str] | None = None, region: str | None = None
) -> AgentList:
    """Each agent whole, or with only what `roles` could be offered of it.

    With a `region`, an agent that names another one is remote.
    """
    if not isinstance(document, dict) or not isinstance(document.get("slaves"), list):
        raise InputError('not a list of Mesos agents: it has no "slaves" list')
    found = AgentList({}, [], [])
    for number, agent in enumerate(document["slaves"], 1):
        try:
            is_local = region is None or region_of(agent) in (None, region)
            if is_local and agent.get("active", True) and not agent.get("deactivated"):
                found.hosts[text(agent, "id")] = _host(agent, roles)
            else:
                found.inactive.append(text(agent, "hostname"))
        except MALFORMED as error:
            found.problems.append(f"agent {number}: {describe(error)}")
    return found


def _host(agent: Json, roles: Collection[str] | None) -> Host:
    usable = [
        resource
        for role, resources in _by_reservation(agent).items()
        if roles is None or _may_use(roles, role)
        for resource in resources
    ]
    attributes = tuple(
        (name, value if isinstance(value, str) else format_number(value))
        for name, value in agent.get("attributes", {}).items()
    )
    size = total(part.resources for part in read_parts(usable))
    return Host(text(agent, "hostname"), size, attributes)


def _may_use(roles: Collection[str], reserved_for: str) -> bool:
    """A role is also offered what is reserved for its ancestors."""
    return reserved_for == "*" or any(f"{role}/".startswith(f"{reserved_for}/") for role in roles)


def _by_reservation(agent: Json) -> dict[str, list[Json]]:
    """Only the full lists tell volumes from plain disk, so they are read where they exist."""
    if "unreserved_resources" in agent:
        summaries = {"*": agent["unreserved_resources"], **agent.get("reserved_resources", {})}
    else:
        summaries = {"*": agent["resources"]}
    full = dict(agent.get("reserved_resources_full", {}))
    if "unreserved_resources_full" in agent:
        full["*"] = listed(agent, "unreserved_resources_full")
    return {role: list(_expand(summary)) for role, summary in summaries.items()} | full


def _expand(summary: Json) -> Iterator[Json]:
    """Turn `{"cpus": 4, "ports": "[1-9, 20-29]", "scratch": "{a, b}"}` into Mesos's resources."""
    for name, value in summary.items():
        if name.endswith("_revocable"):
            continue
        if not isinstance(value, str):
            yield {"name": name, "scalar": {"value": value}}
            continue
        items = [item.strip() for item in value[1:-1].split(",") if item.strip()]
        if value.startswith("{"):
            yield {"name": name, "set": {"item": items}}
        elif value.startswith("["):
            ends = (item.partition("-") for item in items)
            spans = [{"begin": begin, "end": end} for begin, _, end in ends]
            yield {"name": name, "ranges": {"range": spans}}
        else:
            raise ValueError(f"{name} is not a number, a range or a set")
