"""Reads selectors and tolerations. A pod that we place passes no other scheduler, so we judge."""

import re

from placement.model import pods
from placement.model.pods import PodRules
from placement.model.selectors import NO_MATCH, NodeTerms, Requirement, Selector, Toleration
from placement.wire.kubernetes.nodes import Node
from placement.wire.mesos.fields import Json, listed, text

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_SPELLINGS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_KEY = r"\s*(\w[\w./-]*)\s*"
_PRESENCE = re.compile(rf"\s*(!?){_KEY}")
_EQUALITY = re.compile(rf"{_KEY}(==?|!=)\s*([\w.-]*)\s*")
_MEMBERSHIP = re.compile(rf"{_KEY}\s(in|notin)\s*\(([\w.,\s-]*)\)\s*")
_NOT_WINDOWS = (Requirement("kubernetes.io/os", "NotIn", ("windows",)),)


def parse_selector(selector: str) -> Selector:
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


def read_label_selector(selector: Json | None) -> Selector:
    """An empty one matches all, and an absent one nothing."""
    if selector is None:
        return NO_MATCH
    expressions = map(_requirement, listed(selector, "matchExpressions"))
    return (*_equalities(selector.get("matchLabels", {})), *expressions)


def read_node_terms(selector: Json) -> tuple[Selector, ...]:
    return tuple(map(_node_term, listed(selector, "nodeSelectorTerms")))


def read_preferences(spec: Json) -> tuple[tuple[int, Selector], ...]:
    wishes = listed(spec.get("affinity", {}).get("nodeAffinity", {}), PREFERRED)
    return tuple((each["weight"], _node_term(each["preference"])) for each in wishes)


def read_selection(spec: Json) -> tuple[NodeTerms, ...]:
    found = []
    if labels := spec.get("nodeSelector"):
        found.append(NodeTerms((_equalities(labels),), "does not match the pod's nodeSelector"))
    if required := spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED):
        found.append(NodeTerms(read_node_terms(required), "does not match the pod's node affinity"))
    return tuple(found)


def read_tolerations(spec: Json) -> tuple[Toleration, ...]:
    """One with an operator that we do not know tolerates nothing."""
    return tuple(
        Toleration(
            each.get("key") or "",
            None if each.get("operator") == "Exists" else each.get("value", ""),
            each.get("effect") or "",
        )
        for each in listed(spec, "tolerations")
        if each.get("operator") in (None, "", "Equal", "Exists")
    )


class Selection:
    """Which nodes may have a pod that is made from the template."""

    def __init__(self, selector: str, spec: Json) -> None:
        """Raises one of `MALFORMED`."""
        ours = NodeTerms((parse_selector(selector),), "does not match kubernetes.node_selector")
        self.rules = PodRules(
            selection=(ours, *read_selection(spec), NodeTerms((_NOT_WINDOWS,), "runs Windows")),
            tolerations=read_tolerations(spec),
        )

    def refusal(self, node: Node) -> str | None:
        """Whether or not it is open."""
        return self.rules.refusal(pods.Node(node.labels, node.taints))

    def allows(self, node: Node) -> bool:
        return node.open and not self.refusal(node)

    def why_closed(self, node: Node) -> str | None:
        """None if it is open, or if the operator's selector leaves it out."""
        if not self.rules.selection[0].allow(node.labels):
            return None
        if not node.open:
            return "it has stopped reporting" if node.silent else "it is cordoned or not ready"
        refusal = self.refusal(node)
        return refusal and f"it {refusal}"


def _node_term(term: Json) -> Selector:
    tests = listed(term, "matchExpressions") + listed(term, "matchFields")
    return tuple(map(_requirement, tests)) or NO_MATCH


def _equalities(labels: Json) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in labels.items())


def _requirement(expression: Json) -> Requirement:
    if expression["operator"] not in _OPERATORS:
        raise ValueError(f"{expression['operator']} is not one of {', '.join(_OPERATORS)}")
    values = tuple(listed(expression, "values"))
    return Requirement(text(expression, "key"), expression["operator"], values)
