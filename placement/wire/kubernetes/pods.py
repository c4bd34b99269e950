"""What a pod holds of its node, whoever owns it, and what one of ours says of its task."""

from typing import NamedTuple

from placement.model.resources import Resources
from placement.wire.kubernetes import names
from placement.wire.kubernetes.command import FIRST_LINE
from placement.wire.kubernetes.outcomes import (
    Ending,
    Snag,
    Trouble,
    container_status,
    has_ended,
    read_ending,
    read_trouble,
)
from placement.wire.kubernetes.quantities import pod_request
from placement.wire.mesos.fields import Json

_PART_OF_THE_NODE = ("DaemonSet", "Node")


class Holding(NamedTuple):
    node: str
    resources: Resources
    ports: tuple[int, ...] = ()
    permanent: bool = False
    """A daemon's or a static pod's, which no job can wait out."""
    ours: bool = False


class Member(NamedTuple):
    meeting: str
    """The same for all members of one try of a gang."""
    rank: int
    size: int
    address: str
    """Empty until its pod has one."""
    addresses: str
    """Of all members, once it has been given them."""


class Deadline(NamedTuple):
    """Of a running task with a limit. The times are the kubelet's, in RFC 3339."""

    seconds: int
    """As it stands, counted from `accepted_at`."""
    allowed: int
    """What the task may have, counted from `started_at`."""
    accepted_at: str
    started_at: str


class TaskPod(NamedTuple):
    task_id: str
    name: str
    uid: str
    node: str
    started: bool
    has_log: bool
    deleting: bool
    ending: Ending | None
    """Set once none of its processes is left."""
    trouble: Trouble | None
    member: Member | None
    deadline: Deadline | None
    grace: int | None = None
    """Set if it has a keeper."""

    @property
    def outlived(self) -> bool:
        """Whether its keeper is all that is left."""
        return self.grace is not None and bool(self.trouble and self.trouble.snag is Snag.OUTLIVED)

    marks_its_log: bool = False
    """With `FIRST_LINE`."""


def pod_key(pod: Json) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]


def is_ours(pod: Json, namespace: str, owner: str) -> bool:
    """A copy of our pod, as `kubectl debug` makes it, has another name."""
    metadata = pod["metadata"]
    if metadata.get("labels", {}).get(names.OWNER_LABEL) != owner:
        return False
    task_id = metadata.get("annotations", {}).get(names.TASK, "")
    return pod_key(pod) == (namespace, names.pod_name(owner, task_id))


def read_holding(pod: Json, *, ours: bool) -> Holding | None:
    """None if it has no node, or has ended. One that is being deleted still holds all it had.

    Room that a scheduler is clearing for a pod is that pod's already.
    """
    spec = pod["spec"]
    node = spec.get("nodeName") or pod.get("status", {}).get("nominatedNodeName")
    if not node or has_ended(pod):
        return None
    field = "containerPort" if ours else "hostPort"
    ports = tuple(
        port[field]
        for container in (*spec["containers"], *spec.get("initContainers", ()))
        for port in container.get("ports", ())
        if field in port
    )
    owners = pod["metadata"].get("ownerReferences", ())
    permanent = any(each["kind"] in _PART_OF_THE_NODE for each in owners)
    return Holding(node, pod_request(pod), ports, permanent, ours)


def read_task_pod(pod: Json) -> TaskPod:
    metadata, container = pod["metadata"], container_status(pod)
    state = container.get("state", {})
    ending = read_ending(pod) if has_ended(pod) else None
    phase = pod.get("status", {}).get("phase")
    return TaskPod(
        task_id=metadata["annotations"][names.TASK],
        name=metadata["name"],
        uid=metadata["uid"],
        node=pod["spec"]["nodeName"],
        started=(
            phase in ("Running", "Succeeded")
            or "running" in state
            or (ending is not None and ending.exit_code is not None)
        ),
        has_log="containerID" in container,
        deleting="deletionTimestamp" in metadata,
        ending=ending,
        trouble=None if ending else read_trouble(pod),
        member=_member(pod),
        grace=read_grace(pod),
        deadline=_deadline(pod, state.get("running", {}).get("startedAt")),
        marks_its_log=any(
            FIRST_LINE in word
            for each in pod["spec"]["containers"]
            for word in each.get("command", ())[:3]
        ),
    )


def read_grace(pod: Json) -> int | None:
    seconds = pod["metadata"].get("annotations", {}).get(names.GRACE)
    return None if seconds is None else int(seconds)


def _member(pod: Json) -> Member | None:
    annotations = pod["metadata"]["annotations"]
    if names.MEMBER not in annotations:
        return None
    meeting, _, place = annotations[names.MEMBER].partition(" ")
    rank, size = map(int, place.split("/"))
    address = pod.get("status", {}).get("podIP", "")
    return Member(meeting, rank, size, address, annotations.get(names.ADDRESSES, ""))


def _deadline(pod: Json, started_at: str | None) -> Deadline | None:
    allowed = pod["metadata"]["annotations"].get(names.TIME_ALLOWED)
    if not (allowed and started_at and "startTime" in pod["status"]):
        return None
    seconds = pod["spec"]["activeDeadlineSeconds"]
    return Deadline(seconds, int(allowed), pod["status"]["startTime"], started_at)
