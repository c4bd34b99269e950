"""Which hosts a pod may use, given the cluster's nodes and where other pods are."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from placement.cluster.attributes import Scores
from placement.cluster.census import ByNode, Residents
from placement.cluster.hosts import Hosts
from placement.model.pods import Node, PodRules, Spread
from placement.model.selectors import NODE_NAME, PodSelector, untolerated
from placement.packing.amounts import Mask

_Value = TypeVar("_Value")
Refusal = tuple[str, Mask]
"""A reason, and the rows that it rules out."""


class Topology:
    """Each test is that of kube-scheduler's filter of the same name."""

    def __init__(self, hosts: Hosts, *planned: Residents | None) -> None:
        """`planned` are pods that a plan has placed, which the census lacks."""
        self._hosts = hosts
        self._census = hosts.census
        self._crowds = [hosts.census.residents, *filter(None, planned)]

    def by_nodes(self, pod: PodRules) -> list[Refusal]:
        lasting = pod.selection, pod.volume_nodes, pod.tolerations
        return self._of_hosts(lasting, lambda: self._node_refusals(pod))

    def likings(self, pod: PodRules) -> Scores:
        def work_out() -> Scores:
            return np.array([pod.liking(node) if node else 0 for node in self._nodes()], np.float64)

        return self._of_hosts((pod.preferences, pod.tolerations), work_out)

    def domains(self, key: str) -> Iterator[Mask]:
        return (self._rows(key, (value,)) for value in self._rows_by_value(key))

    def by_neighbours(self, pod: PodRules) -> Iterator[Refusal]:
        if pod.ports or pod.claims:
            yield from self._ports_and_volumes(pod)
        for spread in pod.spread:
            reason = f"would break its topology spread over {spread.topology}"
            yield reason, ~self._rows(spread.topology, self._spread_domains(pod, spread))
        yield from self._affinity(pod)
        for term in pod.anti_affinity:
            taken = self._by_domain(term.topology, self._matching((term.pods,)))
            yield (
                f"its anti-affinity rules out that {term.topology}",
                self._rows(term.topology, taken),
            )
        for crowd in self._crowds:
            for term, nodes in crowd.repelling.items():
                if crowd.matches(pod, (term.pods,)):
                    rows = self._rows(term.topology, self._by_domain(term.topology, [nodes]))
                    yield f"another pod's anti-affinity rules out that {term.topology}", rows

    def _node_refusals(self, pod: PodRules) -> list[Refusal]:
        reasons = [pod.refusal(node) if node else "is not a known node" for node in self._nodes()]
        kinds = filter(None, dict.fromkeys(reasons))
        return [(kind, np.array([each == kind for each in reasons], np.bool_)) for kind in kinds]

    def _ports_and_volumes(self, pod: PodRules) -> Iterator[Refusal]:
        own = {(pod.namespace, claim) for claim in pod.claims}
        busy, attached = [], dict[str, set[tuple[str, str]]]()
        for node, other, _ in (each for crowd in self._crowds for each in crowd.holding.values()):
            if any(port.collides(theirs) for port in pod.ports for theirs in other.ports):
                busy.append(node)
            attached.setdefault(node, set()).update((other.namespace, c) for c in other.claims)
            if other.namespace == pod.namespace and {*pod.sole_claims} & {*other.claims}:
                yield "another pod uses its ReadWriteOncePod claim", self._hosts.present
        yield "its host port is in use", self._rows(NODE_NAME, busy)
        # Every claim counts against the limit, whatever its driver.
        full = (
            name
            for name, node in (self._census.nodes.items() if pod.volume_drivers else ())
            for driver, most in node.volume_limits
            if driver in pod.volume_drivers and not own <= attached.get(name, set())
            if len(own.union(attached.get(name, ()))) > most
        )
        yield "can attach no more volumes", self._rows(NODE_NAME, full)

    def _affinity(self, pod: PodRules) -> Iterator[Refusal]:
        if not pod.affinity:
            return
        selectors = tuple(term.pods for term in pod.affinity)
        keys = [term.topology for term in pod.affinity]
        near = {key: self._by_domain(key, self._matching(selectors)) for key in keys}
        # The first of pods that seek each other has nobody to go by.
        first = not any(near.values()) and self._crowds[0].matches(pod, selectors)
        for key, domains in near.items():
            rows = self._rows(key, self._rows_by_value(key) if first else domains)
            yield f"its affinity needs a matching pod in that {key}", ~rows

    def _spread_domains(self, pod: PodRules, spread: Spread) -> Iterable[str]:
        """Those in which it may go."""
        keys = tuple(each.topology for each in pod.spread)
        selection = pod.selection if spread.heeds_selection else ()
        tolerations = pod.tolerations if spread.heeds_taints else None

        def counted_nodes() -> dict[str, str]:
            return {
                name: node.labels[spread.topology]
                for name, node in self._census.nodes.items()
                if all(key in node.labels for key in keys)
                and all(terms.allow(node.labels) for terms in selection)
                and (tolerations is None or not untolerated(node.taints, tolerations))
            }

        domain_of = self._census.remembered(
            (spread.topology, keys, selection, tolerations), counted_nodes
        )
        counts = dict.fromkeys(domain_of.values(), 0)
        for nodes in self._matching((spread.pods,), leaving=False):
            for node, pods in nodes.items():
                if node in domain_of:
                    counts[domain_of[node]] += pods
        least = min(counts.values()) if len(counts) >= spread.min_domains else 0
        most = least + spread.max_skew - self._crowds[0].matches(pod, (spread.pods,))
        return [
            each for each in self._rows_by_value(spread.topology) if counts.get(each, 0) <= most
        ]

    def _matching(self, selectors: tuple[PodSelector, ...], leaving: bool = True) -> list[ByNode]:
        return [crowd.matching(selectors, leaving=leaving) for crowd in self._crowds]

    def _by_domain(self, key: str, counts: Iterable[ByNode]) -> set[str]:
        nodes = (self._census.nodes.get(name) for each in counts for name in each)
        return {node.labels[key] for node in nodes if node and key in node.labels}

    def _rows(self, key: str, values: Iterable[str]) -> Mask:
        rows, mask = self._rows_by_value(key), np.zeros(len(self._hosts.present), np.bool_)
        mask[[row for value in values for row in rows.get(value, ())]] = True
        return mask

    def _rows_by_value(self, key: str) -> Mapping[str, list[int]]:
        def index() -> dict[str, list[int]]:
            rows: dict[str, list[int]] = {}
            for row, node in enumerate(self._nodes()):
                if node and key in node.labels:
                    rows.setdefault(node.labels[key], []).append(row)
            return rows

        return self._of_hosts(key, index)

    def _nodes(self) -> list[Node | None]:
        """By row."""
        hosts, nodes = self._hosts, self._census.nodes
        rows = range(len(hosts.present))
        return self._of_hosts(None, lambda: [nodes.get(hosts.host(row).name) for row in rows])

    def _of_hosts(self, key: Hashable, work_out: Callable[[], _Value]) -> _Value:
        return self._census.remembered((self._hosts, self._hosts.version, key), work_out)


def passing(among: Mask, refusals: Iterable[Refusal]) -> Mask:
    for _, refused in refusals:
        among = among & ~refused
    return among
