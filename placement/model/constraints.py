"""What a job may ask of its host, alone or as one of a group."""

from __future__ import annotations

import math
import operator
import re
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase

from placement.errors import InputError
from placement.model.hosts import Host


class Operator(StrEnum):
    EQUALS = "="
    DIFFERS = "!="
    IN = "in"
    MATCHES = "~"
    """A shell pattern. Not a regular expression, with which one user could stall every cycle."""
    BELOW = "<"
    AT_MOST = "<="
    ABOVE = ">"
    AT_LEAST = ">="


_COMPARISONS = {
    Operator.BELOW: operator.lt,
    Operator.AT_MOST: operator.le,
    Operator.ABOVE: operator.gt,
    Operator.AT_LEAST: operator.ge,
}
_SYNTAX = re.compile(r"([^\s=!~<>]+)\s*(==|!=|<=|>=|[=~<>]|(?<=\s)in(?=\s))\s*([^\s=~<>].*)")


@dataclass(frozen=True, slots=True)
class Constraint:
    """A test on one attribute, or on `hostname`. A host without it passes only `!=`."""

    attribute: str
    operator: Operator
    values: tuple[str, ...]
    soft: bool = False
    """A soft constraint is a preference: it never keeps a job waiting."""

    def __post_init__(self) -> None:
        if not self.values or (self.operator is not Operator.IN and len(self.values) > 1):
            raise InputError(f"constraint {self}: give one value, or several after `in`")
        if self.operator in _COMPARISONS and math.isnan(_number(self.values[0])):
            raise InputError(f"constraint {self}: {self.values[0]!r} is not a number")

    @classmethod
    def parse(cls, text: str, *, soft: bool = False) -> Constraint:
        """Read `rack=r1`, `rack!=r1`, `rack in r1,r2`, `hostname~gpu-*` or `generation>=3`."""
        match = _SYNTAX.fullmatch(text.strip())
        if not match:
            raise InputError(
                f"{text!r} is not a constraint; write one like rack=r1, rack!=r1, "
                "'rack in r1,r2', hostname~gpu-* or generation>=3"
            )
        attribute, sign, value = match.groups()
        values = value.split(",") if sign == "in" else [value]
        return cls(attribute, Operator(sign.replace("==", "=")), (*map(str.strip, values),), soft)

    def __str__(self) -> str:
        sign = " in " if self.operator is Operator.IN else self.operator.value
        return f"{self.attribute}{sign}{','.join(self.values)}"

    def allows(self, host: Host) -> bool:
        return self.accepts(host.values(self.attribute))

    def accepts(self, found: tuple[str, ...]) -> bool:
        """Whether a host that has these values of the attribute passes."""
        if self.operator is Operator.EQUALS:
            return self.values[0] in found
        if self.operator is Operator.DIFFERS:
            return self.values[0] not in found
        if self.operator is Operator.MATCHES:
            return any(fnmatchcase(value, self.values[0]) for value in found)
        if compare := _COMPARISONS.get(self.operator):
            return any(compare(_number(value), _number(self.values[0])) for value in found)
        return any(value in self.values for value in found)


class GroupRule(StrEnum):
    ANY = "any"
    UNIQUE = "unique"
    """No two members share a host, or a value of the attribute if one is named."""
    BALANCED = "balanced"
    """Members spread evenly over the values of the attribute."""
    SAME = "same"
    """All live members share one value of the attribute."""


@dataclass(frozen=True, slots=True)
class Group:
    """Jobs of one owner that are placed with regard to each other."""

    id: str
    rule: GroupRule = GroupRule.ANY
    attribute: str = "hostname"
    minimum: int = 0
    """For `balanced`: how many values to spread over. 0 means all that a member could use."""
    soft: bool = False
    name: str = ""
    max_running: int = 0
    """How many members may run at once. 0 means all."""


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
