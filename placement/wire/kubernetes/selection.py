"""Which nodes may have our pods. A pod that names its node passes no scheduler, so we judge."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from placement.wire.kubernetes.nodes import Node, Taint
from placement.wire.mesos.fields import Json, listed, text

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_SPELLINGS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_KEY = r"\s*(\w[\w./-]*)\s*"
_PRESENCE = re.compile(rf"\s*(!?){_KEY}")
_EQUALITY = re.compile(rf"{_KEY}(==?|!=)\s*([\w.-]*)\s*")
_MEMBERSHIP = re.compile(rf"{_KEY}\s(in|notin)\s*\(([\w.,\s-]*)\)\s*")
_NAME = "metadata.name"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            excess = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return excess > 0 if self.operator == "Gt" else excess < 0


def parse_selector(selector: str) -> tuple[Requirement, ...]:
    """As `kubectl --selector` takes it. Raises `ValueError`."""
    found = []
    for term in re.split(r",(?![^(]*\))", selector) if selector.strip() else ():
        if match := _PRESENCE.fullmatch(term):
            found.append(Requirement(match[2], "DoesNotExist" if match[1] else "Exists"))
        elif match := _EQUALITY.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
            values = tuple(value.strip() for value in match[3].split(","))
            found.append(Requirement(match[1], _SPELLINGS[match[2]], values))
        else:
            raise ValueError(f"{term.strip()!r} is not like pool=batch, !spot or zone in (a,b)")
    return tuple(found)


class Selection:
    def __init__(self, selector: str, spec: Json) -> None:
        """`spec` is the pod template's. Raises one of `MALFORMED`."""
        self._required = (
            *parse_selector(selector),
            *(Requirement(k, "In", (v,)) for k, v in spec.get("nodeSelector", {}).items()),
            Requirement("kubernetes.io/os", "NotIn", ("windows",)),
        )
        affinity = spec.get("affinity", {}).get("nodeAffinity", {})
        required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
        self._alternatives = [
            [*map(_requirement, listed(term, "matchExpressions") + listed(term, "matchFields"))]
            for term in listed(required, "nodeSelectorTerms")
        ]
        self._tolerations = [dict(each) for each in listed(spec, "tolerations")]

    def allows(self, node: Node) -> bool:
        labels = {**dict(node.host.attributes), _NAME: node.host.name}
        matches = (
            bool(term) and all(each.holds(labels) for each in term) for term in self._alternatives
        )
        return (
            node.open
            and all(each.holds(labels) for each in self._required)
            and (not self._alternatives or any(matches))
            and all(any(_tolerates(t, taint) for t in self._tolerations) for taint in node.taints)
        )


def _requirement(expression: Json) -> Requirement:
    if expression["operator"] not in _OPERATORS:
        raise ValueError(f"{expression['operator']} is not one of {', '.join(_OPERATORS)}")
    values = tuple(listed(expression, "values"))
    return Requirement(text(expression, "key"), expression["operator"], values)


def _tolerates(toleration: Json, taint: Taint) -> bool:
    return (
        toleration.get("effect") in (None, "", taint.effect)
        and toleration.get("key") in (None, "", taint.key)
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.value)
    )
