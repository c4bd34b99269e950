"""Where a pod's volumes can be reached from, and getting those that wait for it to be placed."""

from collections.abc import Iterator
from typing import NamedTuple

from placement.model.pods import PodRules
from placement.model.selectors import Labels, NodeTerms, Requirement, Selector, selects
from placement.wire.kubernetes.others.catalog import Catalog, HeldError, Kind
from placement.wire.kubernetes.quantities import read_amounts
from placement.wire.kubernetes.selection import read_label_selector, read_node_terms
from placement.wire.mesos.fields import Json, listed

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BOUND = "pv.kubernetes.io/bind-completed"
_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_ZONE_LABELS = {
    f"{prefix}.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology", "failure-domain.beta")
    for level in ("zone", "region")
}
"""Each with its present name."""
_IN_NO_ZONE = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)
_ANYWHERE: tuple[Selector, ...] = ((),)


class Patch(NamedTuple):
    path: str
    body: Json


def claim_names(pod: Json) -> tuple[str, ...]:
    return tuple(
        each["persistentVolumeClaim"]["claimName"]
        if "persistentVolumeClaim" in each
        else f"{pod['metadata']['name']}-{each['name']}"
        for each in listed(pod["spec"], "volumes")
        if "persistentVolumeClaim" in each or "ephemeral" in each
    )


def with_volumes(rules: PodRules, pod: Json, catalog: Catalog) -> PodRules:
    """Raises `HeldError`."""
    if not rules.claims:
        return rules
    claims, nodes, drivers, ready_made = _claims(pod, catalog), list[NodeTerms](), set(), 0
    for claim in claims:
        refusal = f"cannot reach the volume of claim {claim['metadata']['name']}"
        if volume := _volume_of(claim, catalog):
            nodes += (NodeTerms(each, refusal) for each in _reach(volume))
            drivers.add(volume["spec"].get("csi", {}).get("driver"))
            continue
        storage = _waiting_class(claim, catalog)
        drivers.add(storage["provisioner"])
        ready_made += storage["provisioner"] == _NO_PROVISIONER
        if node := _annotations(claim).get(_SELECTED_NODE):
            nodes.append(NodeTerms(((Requirement("metadata.name", "In", (node,)),),), refusal))
        else:
            free = [each for volume in _free_volumes(claim, catalog) for each in _affinity(volume)]
            refusal = f"has no volume for claim {claim['metadata']['name']}"
            nodes.append(NodeTerms((*free, *_provisioned_on(storage)), refusal))
    if ready_made > 1:
        raise HeldError("offerpack does not choose existing volumes for several claims of one pod")
    sole = (each for each in claims if "ReadWriteOncePod" in listed(each["spec"], "accessModes"))
    return rules._replace(
        volume_nodes=tuple(nodes),
        volume_drivers=tuple(sorted(filter(None, drivers))),
        sole_claims=tuple(each["metadata"]["name"] for each in sole),
    )


def requests_for_volumes(pod: Json, node: Labels, catalog: Catalog) -> list[Patch]:
    """What gets each unbound claim a volume on that node. Raises `HeldError`."""
    patches, taken = [], []
    for claim in _claims(pod, catalog):
        if _volume_of(claim, catalog) or _SELECTED_NODE in _annotations(claim):
            continue
        free = (each for each in _free_volumes(claim, catalog) if each not in taken)
        near = [each for each in free if NodeTerms(_affinity(each), "").allow(node)]
        if near:
            taken.append(volume := min(near, key=lambda each: _size(each["spec"]["capacity"])))
            reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
            patch = _annotating(Kind.VOLUME, volume, _BOUND_BY_CONTROLLER, "yes")
            patch.body["spec"] = {"claimRef": {"kind": "PersistentVolumeClaim", **reference}}
            patches.append(patch)
        elif NodeTerms(_provisioned_on(_waiting_class(claim, catalog)), "").allow(node):
            patches.append(_annotating(Kind.CLAIM, claim, _SELECTED_NODE, node["metadata.name"]))
        else:
            raise HeldError(f"the volume for its claim {claim['metadata']['name']} was taken")
    return patches


def has_its_volumes(pod: Json, node: Labels, catalog: Catalog) -> bool:
    """Raises `HeldError` if one of them is out of that node's reach."""
    volumes = [_volume_of(claim, catalog) for claim in _claims(pod, catalog)]
    for volume in filter(None, volumes):
        if not all(NodeTerms(each, "").allow(node) for each in _reach(volume)):
            raise HeldError(f"its volume {volume['metadata']['name']} was made for another node")
    return all(volumes)


def read_volume_limits(csi_node: Json) -> tuple[tuple[str, int], ...]:
    drivers = csi_node.get("spec", {}).get("drivers") or ()
    limits = ((each["name"], each.get("allocatable", {}).get("count")) for each in drivers)
    return tuple((driver, most) for driver, most in limits if most is not None)


def _claims(pod: Json, catalog: Catalog) -> list[Json]:
    namespace, found = pod["metadata"]["namespace"], []
    own = [each["name"] for each in listed(pod["spec"], "volumes") if "ephemeral" in each]
    for name in claim_names(pod):
        claim = catalog.get(Kind.CLAIM, name, namespace)
        if claim is None:
            raise HeldError(f"its volume claim {name} does not exist")
        if "deletionTimestamp" in claim["metadata"]:
            raise HeldError(f"its volume claim {name} is being deleted")
        owners = [each["uid"] for each in listed(claim["metadata"], "ownerReferences")]
        ephemeral = name.removeprefix(f"{pod['metadata']['name']}-") in own
        if ephemeral and pod["metadata"]["uid"] not in owners:
            raise HeldError(f"its volume claim {name} was made for another pod")
        found.append(claim)
    return found


def _volume_of(claim: Json, catalog: Catalog) -> Json | None:
    name = claim["spec"].get("volumeName")
    return catalog.get(Kind.VOLUME, name) if name and _BOUND in _annotations(claim) else None


def _waiting_class(claim: Json, catalog: Catalog) -> Json:
    storage = catalog.get(Kind.STORAGE_CLASS, claim["spec"].get("storageClassName", "")) or {}
    if storage.get("volumeBindingMode") != "WaitForFirstConsumer" or "volumeName" in claim["spec"]:
        raise HeldError(f"its volume claim {claim['metadata']['name']} has no volume yet")
    return storage


def _free_volumes(claim: Json, catalog: Catalog) -> Iterator[Json]:
    """One that is promised to this claim is the only choice."""
    wanted, volumes = claim["spec"], catalog.all(Kind.VOLUME)
    uid, selector = claim["metadata"]["uid"], read_label_selector(wanted.get("selector", {}))
    promised = [each for each in volumes if each["spec"].get("claimRef", {}).get("uid") == uid]
    yield from promised
    for volume in () if promised else volumes:
        spec, metadata = volume["spec"], volume["metadata"]
        if (
            volume.get("status", {}).get("phase") == "Available"
            and "claimRef" not in spec
            and "deletionTimestamp" not in metadata
            and all(spec.get(key) == wanted.get(key) for key in ("storageClassName", "volumeMode"))
            and {*listed(wanted, "accessModes")} <= {*listed(spec, "accessModes")}
            and _size(spec["capacity"]) >= _size(wanted["resources"]["requests"])
            and selects(selector, metadata.get("labels", {}))
        ):
            yield volume


def _provisioned_on(storage: Json) -> tuple[Selector, ...]:
    if storage["provisioner"] == _NO_PROVISIONER:
        return ()
    places = (
        listed(each, "matchLabelExpressions") for each in listed(storage, "allowedTopologies")
    )
    return (
        tuple(
            tuple(Requirement(each["key"], "In", tuple(each["values"])) for each in place)
            for place in places
        )
        or _ANYWHERE
    )


def _affinity(volume: Json) -> tuple[Selector, ...]:
    required = volume["spec"].get("nodeAffinity", {}).get("required")
    return read_node_terms(required) if required else _ANYWHERE


def _reach(volume: Json) -> Iterator[tuple[Selector, ...]]:
    """A node must meet one selector of each. Older volumes name their zones in labels."""
    yield _affinity(volume)
    for key, value in volume["metadata"].get("labels", {}).items():
        if key in _ZONE_LABELS:
            zones = tuple(value.split("__"))
            renamed = Requirement(key, "DoesNotExist"), Requirement(_ZONE_LABELS[key], "In", zones)
            yield (Requirement(key, "In", zones),), renamed, _IN_NO_ZONE


def _annotating(kind: Kind, item: Json, key: str, value: str) -> Patch:
    """It fails if someone else has changed the object first."""
    metadata = {"resourceVersion": item["metadata"]["resourceVersion"], "annotations": {key: value}}
    return Patch(kind.path_of(item), {"metadata": metadata})


def _annotations(item: Json) -> Json:
    annotations: Json = item["metadata"].get("annotations", {})
    return annotations


def _size(amounts: Json) -> int:
    return read_amounts({"memory": amounts["storage"]}).mem
