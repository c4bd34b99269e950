"""A task's variables. The job's own are in a Secret, since many may read a pod."""

from placement.actions import Task
from placement.wire.kubernetes.command import literal
from placement.wire.mesos.command import task_environment
from placement.wire.mesos.fields import Json

_INDEX = "OFFERPACK_ARRAY_INDEX"


def write_env(task: Task, variables: dict[str, str], pod_name: str) -> list[Json]:
    keys = {name: key for key, (name, _) in _private(task).items()}
    return [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": pod_name, "key": keys[name]}}}
        if name in keys
        else {"name": name, "value": literal(value)}
        for name, value in variables.items()
    ]


def needs_secret(task: Task) -> bool:
    return bool(_private(task))


def write_secret(task: Task, pod_name: str, pod_uid: str) -> Json:
    """It goes when its pod does."""
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": pod_uid}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": pod_name, "ownerReferences": [owner]},
        "immutable": True,
        "stringData": {key: value for key, (_, value) in _private(task).items()},
    }


def _private(task: Task) -> dict[str, tuple[str, str]]:
    """By number, since a key takes fewer letters than a name. A sweep's index is no secret."""
    given = task_environment(task) if task.job.env else {}
    return {
        str(number): (name, value)
        for number, (name, value) in enumerate(task.job.env)
        if given[name] == value and name != _INDEX
    }
