"""What a scheduler writes about a pod, in the form that kube-scheduler gives it."""

from placement.wire.kubernetes import names
from placement.wire.kubernetes.others.disruptions import DISRUPTION_TARGET, controller_of
from placement.wire.mesos.fields import Json, listed

UNSCHEDULABLE = "Unschedulable"
"""An autoscaler adds nodes for a pod that waits with this reason, and with no other."""
QUEUED = "Queued"

_SCHEDULED = "PodScheduled"
_MAX_NOTE_BYTES = 1024
_SERVICES = ("ReplicaSet", "StatefulSet", "DaemonSet")
_KEEP_ITS_NODE = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}


def path_of(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def write_binding(pod: Json, node: str, job_id: str) -> Json:
    """Work that will end is not moved to save a node, unless its author allows that."""
    metadata, owner = pod["metadata"], controller_of(pod)
    annotations = {names.JOB: job_id}
    if not (owner and owner["kind"] in _SERVICES):
        stated = metadata.get("annotations", {})
        annotations |= {key: value for key, value in _KEEP_ITS_NODE.items() if key not in stated}
    return {
        "metadata": {"name": metadata["name"], "uid": metadata["uid"], "annotations": annotations},
        "target": {"kind": "Node", "name": node},
    }


def scheduled_condition(pod: Json) -> Json:
    """Empty if it has none."""
    conditions = listed(pod.get("status", {}), "conditions")
    return next((each for each in conditions if each["type"] == _SCHEDULED), {})


def read_wait(pod: Json) -> tuple[str, str]:
    """The reason and the message that it shows now."""
    condition = scheduled_condition(pod)
    return condition.get("reason", ""), condition.get("message", "")


def write_wait(pod: Json, reason: str, message: str, now: str) -> Json:
    """A patch of its status. That fails if the pod has changed, so it cannot undo a Binding."""
    condition = {"type": _SCHEDULED, "status": "False", "reason": reason, "message": message}
    if not read_wait(pod)[0]:
        condition["lastTransitionTime"] = now
    version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
    return {"metadata": version, "status": {"conditions": [condition]}}


def write_disruption(pod: Json, message: str, now: str) -> Json:
    """A patch of its status, by which a Job's failure policy knows that the pod is not at fault."""
    condition = {
        "type": DISRUPTION_TARGET,
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": message,
        "lastTransitionTime": now,
    }
    return {"metadata": {"uid": pod["metadata"]["uid"]}, "status": {"conditions": [condition]}}


def write_event(pod: Json, reason: str, note: str, now: str) -> tuple[str, Json]:
    """Where to post it, and the event."""
    regarding = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
    action = {"Scheduled": "Binding", "Preempted": "Preempting"}.get(reason, "Scheduling")
    return f"/apis/events.k8s.io/v1/namespaces/{regarding['namespace']}/events", {
        "metadata": {"generateName": f"{regarding['name'][:50].rstrip('.-')}-"},
        "eventTime": now,
        "reportingController": "offerpack",
        "reportingInstance": "offerpack",
        "type": "Warning" if reason == "FailedScheduling" else "Normal",
        "action": action,
        "reason": reason,
        "regarding": {"apiVersion": "v1", "kind": "Pod", **regarding},
        "note": note.encode()[:_MAX_NOTE_BYTES].decode(errors="ignore"),
    }
