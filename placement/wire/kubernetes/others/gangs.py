"""Gangs in the forms that operators emit: both kinds of PodGroup, and Kueue's labels."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from placement.model.phrases import counted
from placement.model.resources import Resources
from placement.wire.kubernetes.others.catalog import Catalog, HeldError, Kind
from placement.wire.kubernetes.others.writes import scheduled_condition
from placement.wire.kubernetes.quantities import pod_request
from placement.wire.mesos.fields import Json

_KUEUE_SIZE = "kueue.x-k8s.io/pod-group-total-count"
_VOLCANO_TASK = "volcano.sh/task-spec"
_FORMS = (
    ("labels", "scheduling.x-k8s.io/pod-group", Kind.POD_GROUP),
    ("annotations", "scheduling.k8s.io/group-name", Kind.VOLCANO_GROUP),
    ("labels", "kueue.x-k8s.io/pod-group-name", None),
    ("annotations", "kueue.x-k8s.io/pod-group-name", None),
)
ADMITTED: Json = {"status": {"phase": "Inqueue"}}
"""A patch of Volcano's PodGroup, until which some operators create no pods."""


class Gang(NamedTuple):
    namespace: str
    name: str
    kind: Kind | None
    """Of its PodGroup. Kueue's form has none."""


def gang_of(pod: Json) -> Gang | None:
    metadata = pod["metadata"]
    for place, key, kind in _FORMS:
        if name := metadata.get(place, {}).get(key):
            return Gang(metadata["namespace"], name, kind)
    return None


def awaits_admission(group: Json) -> bool:
    return group.get("status", {}).get("phase") in (None, "", "Pending")


def counts_as_placed(pod: Json, gang: Gang, catalog: Catalog) -> bool:
    """Towards the minimum. So does one that has succeeded, since nothing will replace it."""
    phase, leaving = pod.get("status", {}).get("phase"), "deletionTimestamp" in pod["metadata"]
    if phase == "Succeeded":
        group = catalog.get(gang.kind, gang.name, gang.namespace) if gang.kind else None
        return not (group and _bound_before(pod, group))
    return "nodeName" in pod["spec"] and phase != "Failed" and not leaving


def choose_minimum(
    gang: Gang, waiting: Sequence[Json], placed: Sequence[Json], catalog: Catalog
) -> list[Json]:
    """Those of `waiting` that must start together. None, once enough have been `placed`.

    Raises `HeldError` until there are enough.
    """
    size, by_task = _minimum(gang, waiting[0], catalog)
    by_task.subtract(map(_task, placed))
    chosen, kinds = [], dict[Resources, list[Json]]()
    for pod in waiting:
        if by_task[_task(pod)] > 0:
            by_task[_task(pod)] -= 1
            chosen.append(pod)
        else:
            kinds.setdefault(pod_request(pod), []).append(pod)
    if lack := max(size - len(placed) - len(waiting), (+by_task).total()):
        raise HeldError(f"its gang {gang.name} waits for {counted(lack, 'more pod')}")
    # One of each size in turn, the rarest first, so that a launcher is not left out.
    turns = zip_longest(*sorted(kinds.values(), key=len))
    others = [pod for turn in turns for pod in turn if pod]
    return chosen + others[: max(0, size - len(placed) - len(chosen))]


def _minimum(gang: Gang, member: Json, catalog: Catalog) -> tuple[int, Counter[str]]:
    if gang.kind is None:
        size = member["metadata"].get("annotations", {}).get(_KUEUE_SIZE, "")
        if not (size.isascii() and size.isdecimal() and len(size) < 10):
            raise HeldError(f"its annotation {_KUEUE_SIZE} is not a number")
        return int(size), Counter()
    group = catalog.get(gang.kind, gang.name, gang.namespace)
    if group is None:
        raise HeldError(f"its PodGroup {gang.name} does not exist")
    spec = group.get("spec", {})
    return int(spec.get("minMember", 1)), Counter(spec.get("minTaskMember", {}))


def _bound_before(pod: Json, group: Json) -> bool:
    """Then it ran in an earlier group of that name."""
    bound_at = scheduled_condition(pod).get("lastTransitionTime")
    return bool(bound_at and bound_at < group["metadata"]["creationTimestamp"])


def _task(pod: Json) -> str:
    return str(pod["metadata"].get("annotations", {}).get(_VOLCANO_TASK, ""))
