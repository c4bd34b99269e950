"""Nodes as hosts, one at a time or from `kubectl get nodes -o json`."""

import math
from typing import NamedTuple

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.selectors import NODE_NAME, Labels, Taint
from placement.wire.kubernetes.quantities import read_amounts
from placement.wire.mesos.fields import MALFORMED, Json, describe, listed, text


class Node(NamedTuple):
    host: Host
    """With its allocatable resources, and its labels as attributes."""
    taints: tuple[Taint, ...]
    """Those that keep new pods off."""
    open: bool
    """Ready, and neither cordoned nor being deleted."""
    silent: bool
    """Its kubelet has stopped reporting, so nothing is known of its pods."""
    soft_taints: tuple[Taint, ...] = ()

    @property
    def labels(self) -> Labels:
        return {**dict(self.host.attributes), NODE_NAME: self.host.name}


class NodeList(NamedTuple):
    hosts: list[Host]
    closed: list[str]
    """The names of nodes that are cordoned or not ready."""
    tainted: list[str]
    """The names of those hosts that only some pods may use."""


def read_node(node: Json) -> Node:
    """Raises one of `MALFORMED`."""
    metadata, spec, status = node["metadata"], node.get("spec", {}), node.get("status", {})
    size = read_amounts(status.get("allocatable") or status.get("capacity", {}), math.floor)
    labels = tuple(sorted((name, str(value)) for name, value in metadata.get("labels", {}).items()))
    taints = tuple(
        Taint(text(taint, "key"), taint.get("value", ""), taint["effect"])
        for taint in listed(spec, "taints")
    )
    soft = tuple(each for each in taints if each.effect == "PreferNoSchedule")
    hard = tuple(each for each in taints if each not in soft)
    conditions = {each["type"]: each["status"] for each in listed(status, "conditions")}
    ready = conditions.get("Ready", "True")
    closing = spec.get("unschedulable") or "deletionTimestamp" in metadata
    host = Host(text(metadata, "name"), size, labels)
    return Node(host, hard, ready == "True" and not closing, ready == "Unknown", soft)


def is_node_document(document: Json) -> bool:
    return document.get("kind") in ("Node", "NodeList", "List") and "apiVersion" in document


def read_nodes(document: Json) -> NodeList:
    """Of a list of nodes, or of a single one. Raises `InputError`, which names the item."""
    items = [document] if document["kind"] == "Node" else document.get("items")
    if not isinstance(items, list):
        raise InputError('not a list of Kubernetes nodes: it has no "items" list')
    found = NodeList([], [], [])
    for number, item in enumerate(items, 1):
        try:
            if item.get("kind", "Node") != "Node":
                raise ValueError(f"it is a {item['kind']}; use `kubectl get nodes -o json`")
            node = read_node(item)
            if node.open and not (node.host.resources.cpus and node.host.resources.mem):
                raise ValueError("status.allocatable lacks cpu or memory")
        except MALFORMED as error:
            raise InputError(f"node {number}: {describe(error)}") from None
        if not node.open:
            found.closed.append(node.host.name)
            continue
        found.hosts.append(node.host)
        if node.taints:
            found.tainted.append(node.host.name)
    return found
