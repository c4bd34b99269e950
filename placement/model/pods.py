"""Pods that others create, as the engine sees them."""

from enum import StrEnum
from typing import NamedTuple

from placement.model.resources import NOTHING, Resources
from placement.model.selectors import (
    Labels,
    NodeTerms,
    PodSelector,
    Selector,
    Taint,
    Toleration,
    selects,
    untolerated,
)

_OF_ONE_POD = ("-index", "/pod-name", "spark-exec-id")


class Term(NamedTuple):
    """Of affinity or anti-affinity. Nodes with one value of the label `topology` are one place."""

    pods: PodSelector
    topology: str


class Spread(NamedTuple):
    pods: PodSelector
    topology: str
    max_skew: int
    min_domains: int = 1
    heeds_selection: bool = True
    """Nodes that the pod does not select are not counted."""
    heeds_taints: bool = False


class HostPort(NamedTuple):
    number: int
    protocol: str = "TCP"
    address: str = ""
    """Empty for all of the node's."""

    def collides(self, other: "HostPort") -> bool:
        addresses = {self.address, other.address}
        return self[:2] == other[:2] and ("" in addresses or len(addresses) == 1)


class Node(NamedTuple):
    labels: Labels
    """With its name under `NODE_NAME`."""
    taints: tuple[Taint, ...] = ()
    volume_limits: tuple[tuple[str, int], ...] = ()
    """How many volumes each storage driver can attach there."""
    soft_taints: tuple[Taint, ...] = ()
    size: Resources = NOTHING


def tells_pods_apart(selector: PodSelector) -> bool:
    """Whether it goes by a label that `PodRules.as_a_kind` leaves out."""
    return any(each.key.endswith(_OF_ONE_POD) for each in selector.labels)


class PodRules(NamedTuple):
    """All that has a say in where a pod may go, and in who may join it, apart from its size."""

    namespace: str = ""
    labels: tuple[tuple[str, str], ...] = ()
    selection: tuple[NodeTerms, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    ports: tuple[HostPort, ...] = ()
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    spread: tuple[Spread, ...] = ()
    claims: tuple[str, ...] = ()
    """The names of its volume claims."""
    sole_claims: tuple[str, ...] = ()
    """Those that only one pod may use at a time."""
    volume_nodes: tuple[NodeTerms, ...] = ()
    volume_drivers: tuple[str, ...] = ()
    preferences: tuple[tuple[int, Selector], ...] = ()
    """For nodes, each with its weight."""

    @property
    def minds_its_like(self) -> bool:
        """Whether one such pod's place may bear on where the next can go."""
        return bool(self.ports or self.claims or self.affinity or self.anti_affinity or self.spread)

    def as_a_kind(self) -> "PodRules":
        """Without the labels by which controllers tell their pods apart."""
        labels = (each for each in self.labels if not each[0].endswith(_OF_ONE_POD))
        return self._replace(labels=tuple(labels))

    def refusal(self, node: Node) -> str | None:
        """Why it may not go there, whatever else runs in the cluster."""
        for terms in self.selection + self.volume_nodes:
            if not terms.allow(node.labels):
                return terms.refusal
        taint = untolerated(node.taints, self.tolerations)
        return f"has the taint {taint}" if taint else None

    def liking(self, node: Node) -> float:
        """The part of its preferences that the node meets, less 1 for a taint that warns it off."""
        met = sum(weight for weight, wish in self.preferences if selects(wish, node.labels))
        part = met and met / sum(weight for weight, _ in self.preferences)
        return part - bool(untolerated(node.soft_taints, self.tolerations))


class Resident(NamedTuple):
    """A pod that has a node, whoever put it there."""

    node: str
    rules: PodRules
    leaving: bool = False


class Pod(NamedTuple):
    name: str
    uid: str
    resources: Resources
    rules: PodRules = PodRules()


class Preemptible(StrEnum):
    YES = "yes"
    IF_STATED = "if stated"
    """That would end it for good, so only for a guarantee or a priority."""
    NO = "no"
    """A disruption budget forbids it."""


class Workload(NamedTuple):
    """The pods of one job: a single one, or a gang's minimum."""

    pods: tuple[Pod, ...]
    """By rank. Those that are alike stand together, the largest first."""
    created_at: float
    controller: str = ""
    """As in `Job/train`. Run times are learned under it, and its next pod replaces a victim."""
    preemptible: Preemptible = Preemptible.YES
    preempts: bool = True
    preemptions: int = 0
    """Of the pods that it replaces."""
