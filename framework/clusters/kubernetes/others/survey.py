"""Tells the engine of every node and pod, for the rules that go by labels and by other pods."""

from placement.events import CensusTaken, Event
from placement.model import pods
from placement.model.pods import PodRules, Resident
from placement.model.selectors import Labels
from placement.wire.kubernetes.nodes import Node
from placement.wire.kubernetes.others.catalog import Catalog, Kind
from placement.wire.kubernetes.others.rules import read_resident
from placement.wire.kubernetes.others.volumes import read_volume_limits
from placement.wire.kubernetes.outcomes import has_ended
from placement.wire.mesos.fields import Json


class Survey:
    """Most news of a node or a pod changes none of this, and is not passed on."""

    def __init__(self, catalog: Catalog, submitted: PodRules) -> None:
        self.nodes: dict[str, pods.Node] = {}
        self._catalog = catalog
        self._submitted: PodRules | None = submitted
        self._residents: dict[str, Resident] = {}
        self._new_nodes: dict[str, pods.Node | None] = {}
        self._new_namespaces: dict[str, Labels | None] = {}
        self._new_residents: dict[str, Resident | None] = {}

    def set_node(self, name: str, node: Node | None) -> None:
        told = node and pods.Node(
            node.labels, node.taints, soft_taints=node.soft_taints, size=node.host.resources
        )
        self._set_node(name, told)

    def note_volume_limits(self, name: str) -> None:
        self._set_node(name, self.nodes.get(name))

    def set_namespace(self, namespace: Json, *, deleted: bool) -> None:
        metadata = namespace["metadata"]
        self._new_namespaces[metadata["name"]] = None if deleted else metadata.get("labels", {})

    def set_pod(self, pod: Json, *, deleted: bool) -> None:
        uid, there = pod["metadata"]["uid"], "nodeName" in pod["spec"] and not has_ended(pod)
        resident = read_resident(pod) if there and not deleted else None
        if resident != self._residents.pop(uid, None):
            self._new_residents[uid] = resident
        if resident:
            self._residents[uid] = resident

    def events(self) -> list[Event]:
        if not (self._new_nodes or self._new_namespaces or self._new_residents or self._submitted):
            return []
        news = self._new_nodes, self._new_namespaces, self._new_residents, self._submitted
        self._new_nodes, self._new_namespaces, self._new_residents = {}, {}, {}
        self._submitted = None
        return [CensusTaken(*news)]

    def _set_node(self, name: str, node: pods.Node | None) -> None:
        limits = read_volume_limits(self._catalog.get(Kind.CSI_NODE, name) or {})
        node = node and node._replace(volume_limits=limits)
        if node != self.nodes.pop(name, None):
            self._new_nodes[name] = node
        if node:
            self.nodes[name] = node
