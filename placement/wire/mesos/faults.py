"""Whom a task's bad end is down to, going by Mesos's state, reason and message."""

import re

from placement.events import TaskUpdated
from placement.model.lifecycle import Fault, TaskState

_HOST_AT_FAULT = frozenset(
    {
        "REASON_CONTAINER_LAUNCH_FAILED",
        "REASON_CONTAINER_UPDATE_FAILED",
        "REASON_EXECUTOR_REGISTRATION_TIMEOUT",
        "REASON_EXECUTOR_TERMINATED",
        "REASON_GC_ERROR",
        "REASON_IO_SWITCHBOARD_EXITED",
    }
)
_CLUSTER_AT_FAULT = frozenset(
    {
        "REASON_AGENT_DISCONNECTED",
        "REASON_AGENT_DRAINING",
        "REASON_AGENT_REMOVED",
        "REASON_AGENT_REMOVED_BY_OPERATOR",
        "REASON_AGENT_RESTARTED",
        "REASON_AGENT_UNKNOWN",
        "REASON_CONTAINER_PREEMPTED",
        "REASON_EXECUTOR_REREGISTRATION_TIMEOUT",
        "REASON_INVALID_OFFERS",
        "REASON_MASTER_DISCONNECTED",
    }
)
# Mesos has no reason of its own for a URI, image or account that is not to be had. It gives one of
# the host's, and passes on the words of its fetcher, its image store or the system.
_NOT_TO_BE_HAD = re.compile(
    r"Failed to fetch all URIs|No such user|Failed to get (the )?[ug]id"
    r"|\b(image|manifest|blob|layer|curl)\b|Unexpected HTTP response"
)
_BY_STATE = {TaskState.FAILED: Fault.JOB, TaskState.ERROR: Fault.INVALID}


def task_update(
    task_id: str,
    state: TaskState,
    agent_id: str,
    uuid: str | None = None,
    reason: str = "",
    message: str = "",
    exit_code: int | None = None,
) -> TaskUpdated:
    fault = _fault_of(state, reason.replace("_SLAVE_", "_AGENT_"), message)
    return TaskUpdated(task_id, state, agent_id, uuid, reason, message, exit_code, fault)


def _fault_of(state: TaskState, reason: str, message: str) -> Fault:
    if reason in _HOST_AT_FAULT:
        return Fault.SETUP if _NOT_TO_BE_HAD.search(message) else Fault.HOST
    if reason in _CLUSTER_AT_FAULT:
        return Fault.CLUSTER
    if state is TaskState.ERROR and "duplicate ID" in message:
        # A task that the store has forgotten holds the id. A retry gets another.
        return Fault.CLUSTER
    if reason == "REASON_MAX_COMPLETION_TIME_REACHED":
        return Fault.LIMIT
    if reason == "REASON_RECONCILIATION" and state is TaskState.FAILED:
        return Fault.UNTOLD
    return _BY_STATE.get(state, Fault.CLUSTER)
