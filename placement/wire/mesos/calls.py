"""The engine's actions, as calls of Mesos's v1 scheduler API."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import assert_never

from placement.actions import (
    Acknowledge,
    AnswerInverseOffer,
    Decline,
    Fence,
    Kill,
    Launch,
    Reconcile,
    Revive,
    Suppress,
    Task,
)
from placement.wire.mesos.fields import NANOSECONDS, Json
from placement.wire.mesos.resources import write_parts

Call = (
    Launch
    | Fence
    | Decline
    | Suppress
    | Revive
    | Kill
    | Acknowledge
    | Reconcile
    | AnswerInverseOffer
)

_CAPABILITIES = (
    "MULTI_ROLE",
    "RESERVATION_REFINEMENT",
    "GPU_RESOURCES",
    "PARTITION_AWARE",
    "TASK_KILLING_STATE",
)
# Mesos asks about a maintenance window again after this long, by when the answer may differ.
_INVERSE_OFFER_SECONDS = 60


def write_subscribe(
    framework_id: str | None,
    *,
    name: str,
    user: str,
    roles: Sequence[str],
    failover_timeout: float,
    principal: str | None = None,
) -> Json:
    info: Json = {
        "name": name,
        "user": user,
        "roles": list(roles),
        "checkpoint": True,
        "failover_timeout": failover_timeout,
        "capabilities": [{"type": capability} for capability in _CAPABILITIES],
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


def task_environment(task: Task) -> dict[str, str]:
    """The job's own variables, and then ours, which it cannot replace."""
    return {
        **dict(task.job.env),
        **dict(task.env),
        "OFFERPACK_JOB_ID": task.job.id,
        "OFFERPACK_TASK_ID": task.id,
        **{f"PORT{index}": str(port) for index, port in enumerate(task.ports)},
    }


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
    return {"grace_period": {"nanoseconds": round(grace_seconds * NANOSECONDS)}}


def _command(task: Task) -> str:
    """The command sets its own variables, once it runs as the job's user.

    Mesos copies a task's `environment` into its executor's, which starts as root for an image.
    """
    variables = [f"{name}={value}" for name, value in task_environment(task).items()]
    return shlex.join(["exec", "env", "--", *variables, "/bin/sh", "-c", task.job.command])


def _task_info(task: Task, launch: Launch) -> Json:
    job = task.job
    info = {
        **_task_ids(task.id, launch.agent_id),
        "name": job.name or job.id,
        "resources": write_parts(task.parts, launch.role),
        "kill_policy": _kill_policy(launch.grace_seconds),
        "labels": {"labels": [{"key": key, "value": value} for key, value in job.labels]},
        "command": {
            "shell": True,
            "value": _command(task),
            "user": job.user,
            "uris": [asdict(uri) for uri in job.uris],
        },
    }
    if job.image:
        # Mesos's own containerizer keeps to `user`. Docker's would run as the image's, often root.
        image = {"type": "DOCKER", "docker": {"name": job.image}}
        info["container"] = {"type": "MESOS", "mesos": {"image": image}}
    return info
