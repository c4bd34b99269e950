"""Jobs, instances and groups in Cook's words. Times are milliseconds.

Cook's clients crash on some nulls and on some absences, so each key is as they need it.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote

from framework.api.access import Context
from framework.cook.submissions import ECHOED, FOR_EVER_MS, GROUP_RULES, cook_variables
from framework.store.codec import instance_id
from placement.model.constraints import GroupRule, Operator
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, AttemptState, JobState
from placement.model.records import Attempt, JobRecord

Json = dict[str, Any]

SANDBOXES = "/sandboxes/"
STATES = {
    JobState.WAITING: "waiting",
    JobState.RUNNING: "running",
    JobState.SUCCEEDED: "success",
    JobState.FAILED: "failed",
    JobState.KILLED: "failed",
}

_INSTANCE_STATUSES = {
    AttemptState.STAGING: "unknown",
    AttemptState.UNREACHABLE: "unknown",
    AttemptState.RUNNING: "running",
    AttemptState.FINISHED: "success",
}


@dataclass(frozen=True, slots=True)
class Describer:
    context: Context
    files_url: str
    """Where the clients should ask for sandbox files, which they take to be a Mesos agent."""

    def job(self, record: JobRecord) -> Json:
        """As `/jobs` gives it."""
        group = record.job.group
        return self._job(record) | {
            "groups": [{"uuid": group.id, "name": group.name}] if group else []
        }

    def raw_job(self, record: JobRecord) -> Json:
        """As `/rawscheduler` and `/list` give it."""
        group = record.job.group
        return self._job(record) | ({"groups": [group.id]} if group else {})

    def instance(self, attempt: Attempt) -> Json:
        uuid = instance_id(attempt.task_id)
        framework = {"framework-id": self.context.service.framework_id}
        not_its_fault = attempt.state in (AttemptState.PREEMPTED, AttemptState.LOST)
        return _without_nulls(
            {
                "task_id": uuid,
                "executor_id": uuid,
                "executor": "mesos",
                "slave_id": attempt.agent_id,
                "agent_id": attempt.agent_id,
                "hostname": attempt.host,
                "status": _INSTANCE_STATUSES.get(attempt.state, "failed"),
                "start_time": _ms(attempt.launched_at),
                "mesos_start_time": _ms(attempt.started_at),
                "end_time": _ms(attempt.ended_at),
                "preempted": attempt.state is AttemptState.PREEMPTED,
                "backfilled": attempt.flagged,
                "ports": attempt.ports,
                "exit_code": attempt.exit_code,
                "reason_string": attempt.reason or None,
                "reason_mea_culpa": not_its_fault if attempt.reason else None,
                "sandbox_directory": SANDBOXES + uuid,
                "output_url": f"{self.files_url}/files/read.json?path={quote(SANDBOXES + uuid)}",
                "compute-cluster": {"name": "offerpack", "type": "mesos", "mesos": framework},
            }
        )

    def _job(self, record: JobRecord) -> Json:
        job, seen = record.job, self.context.caller.sees(record)
        ours = cook_variables(job).items()
        return {
            **json.loads(dict(job.annotations).get(ECHOED, "{}")),
            **_extras(job, seen.disk),
            "uuid": job.id,
            "name": job.name,
            "user": job.user,
            "command": seen.command or "",
            "env": dict(pair for pair in (seen.env or {}).items() if pair not in ours),
            "uris": [asdict(uri) for uri in seen.uris or ()],
            "labels": seen.labels,
            "cpus": seen.cpus,
            "mem": seen.mem,
            "gpus": int(seen.gpus),
            "ports": seen.ports,
            "priority": job.priority,
            "pool": job.pool,
            "status": _status(record),
            "state": STATES[record.state],
            "max_retries": job.max_attempts,
            "retries_remaining": _retries_remaining(record),
            "disable_mea_culpa_retries": not job.free_retries,
            "max_runtime": _ms(job.max_runtime) or FOR_EVER_MS,
            "submit_time": _ms(record.submitted_at),
            "framework_id": self.context.service.framework_id,
            "constraints": [
                [test.attribute, "EQUALS", test.values[0]]
                for test in job.constraints
                if test.operator is Operator.EQUALS and not test.soft
            ],
            "instances": [self.instance(attempt) for attempt in record.attempts],
        }


def describe_group(members: Sequence[JobRecord], *, detailed: bool) -> Json:
    group = members[0].job.group
    assert group is not None
    placement: Json = {"type": next(key for key, rule in GROUP_RULES.items() if rule == group.rule)}
    if group.rule is GroupRule.BALANCED:
        placement["parameters"] = {"attribute": group.attribute, "minimum": group.minimum}
    elif group.rule is GroupRule.SAME:
        placement["parameters"] = {"attribute": group.attribute}
    statuses = Counter(map(_status, members))
    counts = {status: statuses[status] for status in ("waiting", "running", "completed")}
    return {
        "uuid": group.id,
        "name": group.name,
        "jobs": [member.job.id for member in members],
        "host_placement": placement,
        "straggler_handling": {"type": "none"},
        **(counts if detailed else {}),
    }


def _status(record: JobRecord) -> str:
    return "completed" if record.state in JOB_ENDS else record.state.value


def _retries_remaining(record: JobRecord) -> int:
    """Cook counts a success as an attempt spent."""
    spent = record.failures + (record.state is JobState.SUCCEEDED)
    return max(0, record.job.max_attempts - spent)


def _extras(job: Job, disk: float) -> Json:
    container = {"type": "docker", "docker": {"image": job.image, "network": "HOST"}}
    return _without_nulls(
        {"container": container if job.image else None, "disk": {"request": disk} if disk else None}
    )


def _ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
