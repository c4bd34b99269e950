"""Hosts for a gang of pods, which may differ in size and rules, and may seek or shun each other.

Placing, the timeline and the search for victims all ask here, so they agree on what fits.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

import numpy as np

from placement.cluster.census import Residents
from placement.model.pods import PodRules, Resident, Spread, Term, Workload, tells_pods_apart
from placement.model.resources import Resources, total
from placement.packing.amounts import Amounts, Mask
from placement.rules.request import Moment, Request, Subgang
from placement.rules.topology import Topology, passing

_ORDERS = 6
"""To fit unlike members is to pack bins. So many orders of their kinds are tried, largest first."""


def subgangs_of(workload: Workload) -> tuple[Subgang, ...]:
    ranks: dict[tuple[Resources, PodRules], list[int]] = {}
    for rank, pod in enumerate(workload.pods):
        ranks.setdefault((pod.resources, pod.rules.as_a_kind()), []).append(rank)
    return tuple(Subgang(tuple(each), *kind) for kind, each in ranks.items())


def arrange(request: Request, moment: Moment, free: Amounts, among: Mask) -> tuple[int, ...] | None:
    """A row for each member, by rank, or None if no way was found."""
    among = among & free.covering(request.need)
    if not free.total(among).covers(_total(request.subgangs)):
        return None
    kinds = _kinds(request, moment)
    for hosts in _places(kinds, moment, free, among):
        for order in islice(permutations(kinds), _ORDERS):
            if rows := _fill(order, moment, free.copy(), hosts):
                return tuple(row for _, row in sorted(rows.items()))
    return None


def _kinds(request: Request, moment: Moment) -> Sequence[Subgang]:
    """Each member is a kind of its own if some rule goes by its index or its name."""
    terms: list[Term | Spread] = []
    for _, _, rules in request.subgangs:
        terms += rules.affinity + rules.anti_affinity + rules.spread
    for crowd in filter(None, (moment.hosts.census.residents, moment.pods)):
        terms += crowd.repelling
    workload = request.job.workload
    if not (workload and any(tells_pods_apart(term.pods) for term in terms)):
        return request.subgangs
    return [Subgang((rank,), pod.resources, pod.rules) for rank, pod in enumerate(workload.pods)]


def _places(kinds: Sequence[Subgang], moment: Moment, free: Amounts, among: Mask) -> Iterator[Mask]:
    """The first of members that seek each other chooses for all, so each domain gets a try."""
    yield among
    residents, need = moment.hosts.census.residents, _total(kinds)
    rules = [each.rules for each in kinds]
    terms = (term for each in rules for term in each.affinity)
    mutual = (
        term for term in terms if any(residents.matches(each, (term.pods,)) for each in rules)
    )
    for key in dict.fromkeys(term.topology for term in mutual):
        for domain in Topology(moment.hosts).domains(key):
            if free.total(among & domain).covers(need):
                yield among & domain


def _fill(order: Sequence[Subgang], moment: Moment, free: Amounts, among: Mask) -> dict[int, int]:
    """By rank. Each takes the hosts that it prefers, then those without gpus, then the fullest."""
    hosts, rows = moment.hosts, dict[int, int]()
    placed = Residents(hosts.census.namespaces)
    topology = Topology(hosts, moment.pods, placed)
    for ranks, need, rules in order:
        suitable, left = passing(among, topology.by_nodes(rules)), [*reversed(ranks)]
        wastes_gpus = hosts.sizes.column("gpus") * (not need.gpus) > 0
        while left:
            slots = free.slots(need) * passing(suitable, topology.by_neighbours(rules))
            by_choice = np.lexsort((slots, wastes_gpus, -topology.likings(rules)))
            choices = np.repeat(by_choice, np.minimum(slots[by_choice], len(left)))
            if not len(choices):
                return {}
            for row in choices[: 1 if rules.minds_its_like else len(left)].tolist():
                rows[rank := left.pop()] = row
                free.set(row, free.get(row).minus(need))
                placed.set(rank, Resident(hosts.host(row).name, rules))
    return rows


def _total(kinds: Sequence[Subgang]) -> Resources:
    return total(each.need for each in kinds for _ in each.ranks)
