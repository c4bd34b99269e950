"""Checked access to the fields of a message that a peer sent."""

from typing import Any

Json = dict[str, Any]

MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)
"""What reading a message of the wrong shape raises."""

NANOSECONDS = 10**9


def text(message: Json, field: str) -> str:
    value = message[field]
    if not isinstance(value, str) or not value:
        raise ValueError(f"{field} is not text")
    return value


def identifier(message: Json, field: str) -> str:
    """Mesos wraps each id, as in `"agent_id": {"value": "S1"}`."""
    return text(message[field], "value")


def listed(message: Json, field: str) -> list[Any]:
    """A repeated field, which Mesos leaves out when it is empty."""
    items = message.get(field, [])
    if not isinstance(items, list):
        raise ValueError(f"{field} is not a list")
    return items


def region_of(member: Json) -> str | None:
    """Of a master or an agent."""
    domain = member.get("domain", {}).get("fault_domain")
    return text(domain["region"], "name") if domain else None


def format_address(address: Json, tls: bool) -> str:
    """`HOST:PORT`. A certificate names the host; without one, the IP address spares us DNS."""
    by_name = "hostname" in address and (tls or "ip" not in address)
    host = text(address, "hostname" if by_name else "ip")
    return f"{f'[{host}]' if ':' in host else host}:{int(address['port'])}"


def describe(error: Exception) -> str:
    """What was wrong with a message, for one of the `MALFORMED` errors."""
    if isinstance(error, KeyError):
        return f"{error.args[0]} is missing"
    return str(error) if isinstance(error, ValueError) else "a field has the wrong type"
