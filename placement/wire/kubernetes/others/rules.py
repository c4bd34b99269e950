"""A pod's rules for its node and its neighbours, as kube-scheduler's filters read them."""

from placement.model.pods import HostPort, Pod, PodRules, Resident, Spread, Term
from placement.model.selectors import PodSelector, Requirement
from placement.wire.kubernetes.others.catalog import Catalog, HeldError
from placement.wire.kubernetes.others.volumes import claim_names, with_volumes
from placement.wire.kubernetes.quantities import pod_request
from placement.wire.kubernetes.selection import (
    REQUIRED,
    read_label_selector,
    read_preferences,
    read_selection,
    read_tolerations,
)
from placement.wire.mesos.fields import Json, listed

_UNIMPLEMENTED = ("resourceClaims", "workloadRef", "schedulingGroup")
_UNIMPLEMENTED_VOLUMES = frozenset(
    {"awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk"}
    | {"iscsi", "portworxVolume", "rbd", "vsphereVolume"}
)
"""Disks that are named in the pod, whose conflicts and number kube-scheduler checks."""


def read_pod(pod: Json, catalog: Catalog) -> Pod:
    """Of one that waits for a node. Raises `HeldError`, or one of `MALFORMED`."""
    metadata, spec = pod["metadata"], pod["spec"]
    fields = [name for name in _UNIMPLEMENTED if spec.get(name)]
    for volume in listed(spec, "volumes"):
        fields += (f"volumes.{kind}" for kind in _UNIMPLEMENTED_VOLUMES.intersection(volume))
    if fields:
        raise HeldError(f"it sets spec.{fields[0]}, a rule that offerpack does not implement")
    rules = _as_neighbour(pod)._replace(
        selection=read_selection(spec),
        preferences=read_preferences(spec),
        tolerations=read_tolerations(spec),
        affinity=_terms(pod, "podAffinity"),
        spread=tuple(
            _spread(pod, each)
            for each in listed(spec, "topologySpreadConstraints")
            if each["whenUnsatisfiable"] == "DoNotSchedule"
        ),
    )
    return Pod(
        metadata["name"], metadata["uid"], pod_request(pod), with_volumes(rules, pod, catalog)
    )


def read_resident(pod: Json) -> Resident:
    """Of any pod that has a node."""
    leaving = "deletionTimestamp" in pod["metadata"]
    return Resident(pod["spec"]["nodeName"], _as_neighbour(pod), leaving)


def _as_neighbour(pod: Json) -> PodRules:
    """What of it bears on where other pods may go."""
    metadata, spec = pod["metadata"], pod["spec"]
    sidecars = (each for each in listed(spec, "initContainers") if "restartPolicy" in each)
    return PodRules(
        metadata["namespace"],
        tuple(metadata.get("labels", {}).items()),
        ports=tuple(
            HostPort(port["hostPort"], port.get("protocol", "TCP"), _address(port))
            for container in (*spec["containers"], *sidecars)
            for port in container.get("ports", ())
            if port.get("hostPort")
        ),
        anti_affinity=_terms(pod, "podAntiAffinity"),
        claims=claim_names(pod),
    )


def _address(port: Json) -> str:
    address = port.get("hostIP", "")
    return "" if address == "0.0.0.0" else str(address)


def _terms(pod: Json, kind: str) -> tuple[Term, ...]:
    """The API server has merged `matchLabelKeys` into each selector."""
    terms = []
    for term in listed(pod["spec"].get("affinity", {}).get(kind, {}), REQUIRED):
        names = tuple(listed(term, "namespaces"))
        if not names and "namespaceSelector" not in term:
            names = (pod["metadata"]["namespace"],)
        labels, namespaces = term.get("labelSelector"), term.get("namespaceSelector")
        pods = PodSelector(read_label_selector(labels), names, read_label_selector(namespaces))
        terms.append(Term(pods, term["topologyKey"]))
    return tuple(terms)


def _spread(pod: Json, constraint: Json) -> Spread:
    own = pod["metadata"].get("labels", {})
    keys = (key for key in listed(constraint, "matchLabelKeys") if key in own)
    labels = read_label_selector(constraint.get("labelSelector"))
    labels += tuple(Requirement(key, "In", (own[key],)) for key in keys)
    return Spread(
        # Here an empty selector counts no pod.
        PodSelector(labels, (pod["metadata"]["namespace"],) if labels else ()),
        constraint["topologyKey"],
        constraint["maxSkew"],
        constraint.get("minDomains", 1),
        heeds_selection=constraint.get("nodeAffinityPolicy") != "Ignore",
        heeds_taints=constraint.get("nodeTaintsPolicy") == "Honor",
    )
