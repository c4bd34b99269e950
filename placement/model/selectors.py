"""How Kubernetes picks nodes and pods: by labels, and by taints."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

NODE_NAME = "metadata.name"
"""Tested like a label."""

Labels = Mapping[str, str]


class Requirement(NamedTuple):
    key: str
    operator: str
    """In, NotIn, Exists, DoesNotExist, Gt or Lt."""
    values: tuple[str, ...] = ()

    def holds(self, labels: Labels) -> bool:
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


Selector = tuple[Requirement, ...]
NO_MATCH: Selector = (Requirement("", "In"),)


def selects(selector: Selector, labels: Labels) -> bool:
    return all(each.holds(labels) for each in selector)


class NodeTerms(NamedTuple):
    """A node must meet one of the alternatives."""

    alternatives: tuple[Selector, ...]
    refusal: str

    def allow(self, labels: Labels) -> bool:
        return any(selects(each, labels) for each in self.alternatives)


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


class Toleration(NamedTuple):
    """An empty key or effect stands for any, as does a value of None."""

    key: str = ""
    value: str | None = None
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and self.value in (None, taint.value)
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    return next((each for each in taints if not any(t.covers(each) for t in tolerations)), None)


class PodSelector(NamedTuple):
    labels: Selector
    namespaces: tuple[str, ...]
    namespace_labels: Selector = NO_MATCH
    """Picks more namespaces."""
