"""The engine's actions, as calls of Mesos's v1 scheduler API."""

from collections.abc import Iterable, Sequence
from typing import assert_never

from placement.actions import (
    Acknowledge,
    AnswerInverseOffer,
    Call,
    Decline,
    Fence,
    Kill,
    Launch,
    Reconcile,
    Revive,
    Suppress,
    Task,
)
from placement.model.jobs import Job
from placement.wire.mesos.command import write_command
from placement.wire.mesos.fields import NANOSECONDS, Json
from placement.wire.mesos.resources import write_parts

_CAPABILITIES = (
    "MULTI_ROLE",
    "RESERVATION_REFINEMENT",
    "GPU_RESOURCES",
    "PARTITION_AWARE",
    "TASK_KILLING_STATE",
)
# Mesos asks about a maintenance window again after this long, by when the answer may differ.
_INVERSE_OFFER_SECONDS = 60
_LONGEST_LIMIT_SECONDS = 100 * 365 * 86400  # Mesos counts nanoseconds in 64 bits.


def write_subscribe(
    framework_id: str | None,
    *,
    name: str,
    user: str,
    roles: Sequence[str],
    failover_timeout: float,
    principal: str | None = None,
    other_regions: bool = False,
) -> Json:
    capabilities = [*_CAPABILITIES, *(["REGION_AWARE"] if other_regions else [])]
    info: Json = {
        "name": name,
        "user": user,
        "roles": list(roles),
        "checkpoint": True,
        "failover_timeout": failover_timeout,
        "capabilities": [{"type": capability} for capability in capabilities],
    }
    call: Json = {"type": "SUBSCRIBE", "subscribe": {"framework_info": info}}
    if principal:
        info["principal"] = principal
    if framework_id:
        call["framework_id"] = info["id"] = {"value": framework_id}
    return call


def write_teardown(framework_id: str) -> Json:
    return {"type": "TEARDOWN", "framework_id": {"value": framework_id}}


def write_call(call: Call, framework_id: str) -> Json:
    kind, body = _kind_and_body(call)
    return {"type": kind, "framework_id": {"value": framework_id}, kind.lower(): body}


def backstop_seconds(job: Job, grace_seconds: float) -> float | None:
    """When the agent itself kills a task, with no grace, in case no server has stopped it."""
    if job.max_runtime is None or job.max_runtime > _LONGEST_LIMIT_SECONDS:
        return None
    return job.max_runtime + grace_seconds


def _kind_and_body(call: Call) -> tuple[str, Json]:
    match call:
        case Launch():
            launch = {"task_infos": [_task_info(task, call) for task in call.tasks]}
            operations = [{"type": "LAUNCH", "launch": launch}]
            return "ACCEPT", {**_answer("offer_ids", call.offer_ids, 0), "operations": operations}
        case Fence():
            return "DECLINE", _answer("offer_ids", call.offer_ids, 0)
        case Decline():
            return "DECLINE", _answer("offer_ids", call.offer_ids, call.refuse_seconds)
        case Suppress():
            return "SUPPRESS", {}
        case Revive():
            return "REVIVE", {}
        case Kill():
            policy = _kill_policy(call.grace_seconds)
            return "KILL", {**_task_ids(call.task_id, call.agent_id), "kill_policy": policy}
        case Acknowledge():
            return "ACKNOWLEDGE", {**_task_ids(call.task_id, call.agent_id), "uuid": call.uuid}
        case Reconcile():
            return "RECONCILE", {"tasks": [_task_ids(*ids) for ids in call.tasks]}
        case AnswerInverseOffer():
            kind = "ACCEPT_INVERSE_OFFERS" if call.accept else "DECLINE_INVERSE_OFFERS"
            return kind, _answer("inverse_offer_ids", [call.offer_id], _INVERSE_OFFER_SECONDS)
    assert_never(call)


def _answer(field: str, offer_ids: Iterable[str], refuse_seconds: float) -> Json:
    ids = [{"value": offer_id} for offer_id in offer_ids]
    return {field: ids, "filters": {"refuse_seconds": refuse_seconds}}


def _task_ids(task_id: str, agent_id: str) -> Json:
    ids = {"task_id": task_id, "agent_id": agent_id}
    return {field: {"value": value} for field, value in ids.items() if value}


def _kill_policy(grace_seconds: float) -> Json:
    return {"grace_period": _duration(grace_seconds)}


def _duration(seconds: float) -> Json:
    return {"nanoseconds": round(seconds * NANOSECONDS)}


def _task_info(task: Task, launch: Launch) -> Json:
    job = task.job
    grace_seconds = job.grace_or(launch.grace_seconds)
    info = {
        **_task_ids(task.id, launch.agent_id),
        "name": job.name or job.id,
        "resources": write_parts(task.parts, launch.role),
        "kill_policy": _kill_policy(grace_seconds),
        "labels": {"labels": [{"key": key, "value": value} for key, value in job.labels]},
        "command": write_command(task),
    }
    if (seconds := backstop_seconds(job, grace_seconds)) is not None:
        info["max_completion_time"] = _duration(seconds)
    if job.image:
        # Mesos's own containerizer keeps to `user`. Docker's would run as the image's, often root.
        image = {"type": "DOCKER", "docker": {"name": job.image}}
        info["container"] = {"type": "MESOS", "mesos": {"image": image}}
    return info
