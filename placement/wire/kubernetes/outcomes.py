"""How a pod ended or why it is stuck, and whose fault that is."""

import re
from enum import Enum, auto
from typing import NamedTuple

from placement.model.lifecycle import Fault, TaskState
from placement.wire.kubernetes import names
from placement.wire.kubernetes.command import STOPPED_STATUSES
from placement.wire.mesos.fields import Json

_HOPELESS = ("InvalidImageName", "ErrImageNeverPull")
_PULLING = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable")
_NO_SUCH_IMAGE = re.compile(
    ": not found|code = NotFound|(manifest|name) unknown|does not exist|no match for platform"
)
_STARTING = ("", "ContainerCreating", "PodInitializing")
_NEVER_RAN = ("StartError", "ContainerCannotRun")
_VANISHED = ("ContainerStatusUnknown", "Unknown")
_OUTGREW_ITS_DISK = re.compile(
    r"ephemeral (local )?storage (usage exceeds|limit)|Usage of EmptyDir"
)
_FULL_DISK = re.compile("low on resource: (ephemeral-storage|inodes)")


class Ending(NamedTuple):
    state: TaskState
    fault: Fault
    reason: str
    message: str
    exit_code: int | None = None


class Snag(Enum):
    STARTING = auto()
    FAILING_TO_START = auto()
    UNABLE_TO_START = auto()
    OUTLIVED = auto()
    """The task's container has ended, and another keeps the pod going."""
    DELETED = auto()
    DELETED_BY_FORCE = auto()
    NODE_REMOVED = auto()


class Trouble(NamedTuple):
    """A state that must not last, with the end that it comes to if it does."""

    snag: Snag
    ending: Ending
    grace_seconds: int = 0


DELETED = Ending(TaskState.KILLED, Fault.EVICTED, "Deleted", "its pod was deleted")
NODE_REMOVED = Trouble(
    Snag.NODE_REMOVED, Ending(TaskState.GONE, Fault.CLUSTER, "NodeRemoved", "its node was removed")
)


def has_ended(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def container_status(pod: Json) -> Json:
    statuses: list[Json] = pod.get("status", {}).get("containerStatuses", [])
    return next((each for each in statuses if each["name"] == names.CONTAINER), {})


def read_ending(pod: Json) -> Ending:
    """A command that ran to its own end has that result, whatever befell its pod afterwards."""
    status = pod["status"]
    ended = container_status(pod).get("state", {}).get("terminated", {})
    cause, code = ended.get("reason", ""), ended.get("exitCode")
    if cause in _NEVER_RAN + _VANISHED:
        code = None
    if code == 0 or (not ended and status["phase"] == "Succeeded"):
        return Ending(TaskState.FINISHED, Fault.JOB, "", "Command exited with status 0", 0)
    if cause == "OOMKilled":
        return Ending(TaskState.FAILED, Fault.JOB, cause, "it ran out of memory", code)
    if code in (None, *STOPPED_STATUSES) and (stopped := _stopped_from_outside(pod)):
        return stopped._replace(exit_code=code)
    if code is not None:
        return Ending(
            TaskState.FAILED, Fault.JOB, cause, f"Command exited with status {code}", code
        )
    if cause in _NEVER_RAN:
        message = f"its container could not start: {ended.get('message', cause)}"
        return Ending(TaskState.FAILED, Fault.SETUP, cause, message)
    for each in status.get("initContainerStatuses", ()):
        if code := each.get("state", {}).get("terminated", {}).get("exitCode"):
            message = f"init container {each['name']} exited with status {code}"
            return Ending(TaskState.FAILED, Fault.SETUP, "InitError", message)
    return Ending(TaskState.LOST, Fault.HOST, cause, "the kubelet lost track of its container")


def read_trouble(pod: Json) -> Trouble | None:
    """Of a pod that has not ended. None if its task is running."""
    metadata, status = pod["metadata"], pod.get("status", {})
    state = container_status(pod).get("state", {})
    if "terminated" in state:
        return Trouble(Snag.OUTLIVED, read_ending(pod))
    if "deletionTimestamp" in metadata:
        grace = metadata.get("deletionGracePeriodSeconds", 0)
        snag = Snag.DELETED if grace else Snag.DELETED_BY_FORCE
        return Trouble(snag, _stopped_from_outside(pod) or DELETED, grace)
    if "running" in state or (status.get("phase") == "Running" and not state):
        return None
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = each.get("state", {}).get("waiting", {})
        if (cause := waiting.get("reason", "")) not in _STARTING:
            if f'secret "{metadata.get("name")}" not found' in waiting.get("message", ""):
                message = "the Secret with its variables could not be created"
                ending = Ending(TaskState.DROPPED, Fault.EVICTED, cause, message)
                return Trouble(Snag.FAILING_TO_START, ending)
            lack = "its image cannot be pulled" if "Image" in cause else "it cannot start"
            message = f"{lack} ({cause}): {waiting.get('message', each.get('image'))}"
            snag = Snag.UNABLE_TO_START if cause in _HOPELESS else Snag.FAILING_TO_START
            if cause in _PULLING and not _NO_SUCH_IMAGE.search(message):
                snag = Snag.STARTING  # The registry may be away, and the kubelet tries again.
            return Trouble(snag, Ending(TaskState.FAILED, Fault.SETUP, cause, message))
    message = "its pod did not start within kubernetes.start_timeout"
    return Trouble(Snag.STARTING, Ending(TaskState.FAILED, Fault.SETUP, "StartTimeout", message))


def turned_away(reason: str, message: str, fault: Fault) -> Ending:
    """A node whose devices are broken would take pod after pod, so that counts against it."""
    fault = Fault.HOST if reason == "UnexpectedAdmissionError" else fault
    told = f"the kubelet turned its pod away ({reason}): {message}".removesuffix(": ")
    return Ending(TaskState.DROPPED, fault, reason, told)


def _stopped_from_outside(pod: Json) -> Ending | None:
    status = pod.get("status", {})
    reason, message = status.get("reason", ""), status.get("message", "")
    if reason == "DeadlineExceeded":
        return Ending(TaskState.FAILED, Fault.LIMIT, reason, "it ran past its limit")
    if reason == "Evicted" and _OUTGREW_ITS_DISK.search(message):
        return Ending(TaskState.FAILED, Fault.JOB, reason, message)
    if reason == "Evicted" and _FULL_DISK.search(message):
        # It may have filled that itself, having no limit. So it is not retried without end.
        return Ending(TaskState.LOST, Fault.CLUSTER, reason, message)
    for condition in status.get("conditions", ()):
        if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
            reason = condition.get("reason", "Evicted")
            told = f"its pod was evicted: {condition.get('message', reason)}"
            return Ending(TaskState.KILLED, Fault.EVICTED, reason, told)
    if reason:
        return turned_away(reason, message, Fault.EVICTED)
    return DELETED if "deletionTimestamp" in pod["metadata"] else None
