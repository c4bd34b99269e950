"""How someone else's pod ended."""

from placement.model.lifecycle import Fault, TaskState
from placement.wire.kubernetes.others.disruptions import DISRUPTION_TARGET
from placement.wire.kubernetes.outcomes import Ending, turned_away
from placement.wire.mesos.fields import Json, listed


def disruption_of(pod: Json) -> Json | None:
    conditions = listed(pod.get("status", {}), "conditions")
    return next(
        (
            each
            for each in conditions
            if (each["type"], each["status"]) == (DISRUPTION_TARGET, "True")
        ),
        None,
    )


def read_ending(pod: Json) -> Ending:
    """Of one that has ended, or is gone."""
    status = pod.get("status", {})
    phase, reason = status.get("phase"), status.get("reason", "")
    if phase == "Succeeded":
        return Ending(TaskState.FINISHED, Fault.JOB, "", "", 0)
    if reason == "DeadlineExceeded":
        return Ending(TaskState.FAILED, Fault.LIMIT, reason, "it ran past its limit")
    if (disruption := disruption_of(pod)) or reason == "Evicted":
        cause = (disruption or status).get("message", reason)
        return Ending(TaskState.KILLED, Fault.EVICTED, reason, f"its pod was evicted: {cause}")
    if phase != "Failed":
        return Ending(TaskState.KILLED, Fault.EVICTED, reason, "its pod was deleted")
    for each in listed(status, "initContainerStatuses") + listed(status, "containerStatuses"):
        ended = each.get("state", {}).get("terminated", {})
        if (code := ended.get("exitCode")) and ended.get("reason") != "ContainerStatusUnknown":
            told = f"container {each['name']} exited with status {code}"
            return Ending(TaskState.FAILED, Fault.JOB, ended.get("reason", ""), told, code)
    if reason:
        return turned_away(reason, status.get("message", ""), Fault.CLUSTER)
    return Ending(TaskState.FAILED, Fault.JOB, "", "its pod failed")
