"""The hard rules of a Kubernetes cluster in which we also schedule pods that others create."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from placement.model.phrases import RuledOut
from placement.model.pods import PodRules
from placement.packing.amounts import Mask
from placement.plugins import ChangeKind
from placement.rules.filters import counted_as
from placement.rules.request import Moment, Request, Rule
from placement.rules.topology import Refusal, Topology, passing
from placement.rules.unlike_gangs import arrange

_ANY_POD_OR_NODE = frozenset(ChangeKind) - {ChangeKind.LARGER_OFFER, ChangeKind.QUOTA_CHANGED}


class _OfOnePod(Rule):
    @abstractmethod
    def refusals(self, rules: PodRules, topology: Topology) -> Iterable[Refusal]: ...

    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        """For a gang, the hosts that suit any member."""
        first, *others = (passing(among, each) for each in self._of_each(request, moment))
        return np.logical_or.reduce([first, *others]) if others else first

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        found = []
        for reason, rows in self._of_each(request, moment)[0]:
            found += counted_as(refused & rows, reason)
            refused = refused & ~rows
        return found

    def _of_each(self, request: Request, moment: Moment) -> list[Iterable[Refusal]]:
        workload, topology = request.job.workload, Topology(moment.hosts, moment.pods)
        kinds = [each.rules for each in request.subgangs or (workload.pods if workload else ())]
        kinds = kinds or [moment.hosts.census.submitted or PodRules()]
        return [self.refusals(rules, topology) for rules in kinds]


class Nodes(_OfOnePod):
    """Selectors, node affinity, taints, and where volumes can be reached."""

    def refusals(self, rules: PodRules, topology: Topology) -> Iterable[Refusal]:
        return topology.by_nodes(rules)


class Neighbours(_OfOnePod):
    """Host ports, affinity and anti-affinity to pods, spread, and volumes in use."""

    wakes_on = _ANY_POD_OR_NODE

    def refusals(self, rules: PodRules, topology: Topology) -> Iterable[Refusal]:
        return topology.by_neighbours(rules)


class UnlikeGang(Rule):
    wakes_on = _ANY_POD_OR_NODE

    def mask(self, request: Request, moment: Moment, among: Mask) -> Mask:
        return among & bool(arrange(request, moment, moment.hosts.sizes, among))

    def reasons(self, request: Request, moment: Moment, refused: Mask) -> list[RuledOut]:
        return counted_as(
            refused, f"could not hold its {request.job.gang:,} pods under their rules"
        )


NODES, NEIGHBOURS, UNLIKE_GANG = Nodes(), Neighbours(), UnlikeGang()
