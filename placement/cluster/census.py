"""Every node and pod of a Kubernetes cluster, for the rules that go by other pods."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar, cast

from placement.model.pods import Node, PodRules, Resident, Term
from placement.model.selectors import Labels, PodSelector, selects

_MOST_QUESTIONS = 256
_MOST_REMEMBERED = 1024

ByNode = Counter[str]
_Value = TypeVar("_Value")


class Residents:
    """Pods on nodes. A count that was asked for is kept up, since it will be asked for again."""

    def __init__(self, namespaces: Mapping[str, Labels]) -> None:
        self.by_key: dict[Hashable, Resident] = {}
        self.repelling: dict[Term, ByNode] = {}
        """Where the pods are that have each term of anti-affinity."""
        self.holding: dict[Hashable, Resident] = {}
        """Those with host ports or volume claims."""
        self._namespaces = namespaces
        self._counts: dict[tuple[tuple[PodSelector, ...], bool], ByNode] = {}

    def set(self, key: Hashable, resident: Resident | None) -> None:
        if old := self.by_key.pop(key, None):
            self.holding.pop(key, None)
            self._count(old, -1)
        if resident:
            self.by_key[key] = resident
            if resident.rules.ports or resident.rules.claims:
                self.holding[key] = resident
            self._count(resident, 1)

    def matching(self, selectors: tuple[PodSelector, ...], *, leaving: bool = True) -> ByNode:
        """Where the pods are that match all of them. Never write to it."""
        question = selectors, leaving
        if question not in self._counts:
            if len(self._counts) >= _MOST_QUESTIONS:
                self._counts.clear()
            counted = (each for each in self.by_key.values() if self._answers(each, *question))
            self._counts[question] = Counter(each.node for each in counted)
        return self._counts[question]

    def matches(self, rules: PodRules, selectors: Iterable[PodSelector]) -> bool:
        namespace = self._namespaces.get(rules.namespace, {})
        return all(
            (rules.namespace in each.namespaces or selects(each.namespace_labels, namespace))
            and selects(each.labels, dict(rules.labels))
            for each in selectors
        )

    def forget_counts(self) -> None:
        self._counts.clear()

    def _answers(self, pod: Resident, selectors: tuple[PodSelector, ...], leaving: bool) -> bool:
        return (leaving or not pod.leaving) and self.matches(pod.rules, selectors)

    def _count(self, pod: Resident, change: int) -> None:
        for question, counts in self._counts.items():
            if self._answers(pod, *question):
                _add(counts, pod.node, change)
        for term in pod.rules.anti_affinity:
            _add(self.repelling.setdefault(term, Counter()), pod.node, change)
            if not self.repelling[term]:
                del self.repelling[term]


class Census:
    """All pools share it, since a zone may span them. It is empty on other kinds of cluster."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.namespaces: dict[str, Labels] = {}
        self.residents = Residents(self.namespaces)
        self.submitted: PodRules | None = None
        """The rules for jobs that bring none, since some hosts are there only for other pods."""
        self.version = 0
        self._by_nodes: dict[Hashable, object] = {}
        self._expected: set[str] = set()

    def remembered(self, key: Hashable, work_out: Callable[[], _Value]) -> _Value:
        """For what follows from the nodes alone, until they change."""
        if (value := self._by_nodes.get(key)) is None:
            if len(self._by_nodes) >= _MOST_REMEMBERED:
                self._by_nodes.clear()
            value = self._by_nodes[key] = work_out()
        return cast("_Value", value)

    def set_nodes(self, nodes: Mapping[str, Node | None]) -> None:
        _update(self.nodes, nodes)
        self._by_nodes.clear()
        self.version += 1

    def set_namespaces(self, namespaces: Mapping[str, Labels | None]) -> None:
        _update(self.namespaces, namespaces)
        self.residents.forget_counts()
        self.version += 1

    def set_residents(self, residents: Mapping[str, Resident | None]) -> None:
        """By uid."""
        for uid, resident in residents.items():
            self._expected.discard(uid)
            self.residents.set(uid, resident)
        self.version += 1

    def expect(self, uid: str, resident: Resident) -> None:
        """A pod counts from its launch, though the cluster shows it only later."""
        if uid not in self.residents.by_key:
            self._expected.add(uid)
            self.residents.set(uid, resident)
            self.version += 1

    def stop_expecting(self, uid: str) -> None:
        if uid in self._expected:
            self.set_residents({uid: None})

    def clear(self, submitted: PodRules) -> None:
        """Forget all that the cluster has told."""
        self.submitted = submitted
        self.set_nodes(dict.fromkeys(self.nodes))
        self.set_namespaces(dict.fromkeys(self.namespaces))
        for uid in [each for each in self.residents.by_key if each not in self._expected]:
            self.residents.set(uid, None)


def _update(known: dict[str, _Value], changes: Mapping[str, _Value | None]) -> None:
    for name, value in changes.items():
        if value is None:
            known.pop(name, None)
        else:
            known[name] = value


def _add(counts: ByNode, node: str, change: int) -> None:
    counts[node] += change
    if not counts[node]:
        del counts[node]
