"""A machine, as the packer, plugins, extenders and host files see it."""

import math
from typing import NamedTuple

from placement.model.resources import NOTHING, Resources

Attributes = tuple[tuple[str, str], ...]
"""Pairs, since Mesos lets a name repeat. Numbers read `2` or `2.5`, and ranges `[100-114]`."""

HOSTNAME = "hostname"
"""The attribute, in any letter case, that every host has."""


class Host(NamedTuple):
    name: str
    resources: Resources
    """All that we could have of it. What is free is `resources` minus `used`."""
    attributes: Attributes = ()
    used: Resources = NOTHING
    """What our own tasks hold."""
    unavailable_at: float = math.inf
    """When its next maintenance starts."""

    def values(self, attribute: str) -> tuple[str, ...]:
        if attribute.lower() == HOSTNAME:
            return (self.name,)
        return tuple(value for name, value in self.attributes if name == attribute)


class ClosedHost(NamedTuple):
    host: Host
    reason: str
