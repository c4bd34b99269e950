"""Jobs, instances and groups in Cook's words. Times are milliseconds.

Cook's clients crash on some nulls and on some absences, so each key is as they need it.
"""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote

from framework.api.access import Context
from framework.cook.reasons import reason_for, retries_of
from framework.cook.submissions import FOR_EVER_MS, GROUP_RULES, cook_variables
from framework.cook.times import to_ms
from framework.service.instances import COOK_ANNOTATION
from framework.store.codec import instance_id
from placement.model.constraints import GroupRule, Operator
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, AttemptState, JobState
from placement.model.records import Attempt, JobRecord
from placement.model.resources import MILLI

Json = dict[str, Any]

CLUSTER_NAME = "offerpack"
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

    def instance(self, job: Job, attempt: Attempt) -> Json:
        uuid = instance_id(attempt.task_id)
        framework = {"framework-id": self.context.service.framework_id}
        reason = reason_for(job, attempt)
        return _without_nulls(
            {
                "task_id": uuid,
                "executor_id": uuid,
                "executor": "mesos",
                "slave_id": attempt.agent_id,
                "agent_id": attempt.agent_id,
                "hostname": attempt.host,
                "status": instance_status(attempt),
                "start_time": to_ms(attempt.launched_at),
                "mesos_start_time": attempt.started_at and to_ms(attempt.started_at),
                "end_time": attempt.ended_at and to_ms(attempt.ended_at),
                "preempted": attempt.state is AttemptState.PREEMPTED,
                "backfilled": attempt.flagged,
                "ports": attempt.ports,
                "exit_code": attempt.exit_code,
                "reason_code": reason and reason.code,
                "reason_string": reason and (attempt.reason or reason.description),
                "reason_mea_culpa": reason and reason.mea_culpa,
                "sandbox_directory": SANDBOXES + uuid,
                "output_url": f"{self.files_url}/files/read.json?path={quote(SANDBOXES + uuid)}",
                # On any other kind of cluster, `cs` would look for files with kubectl.
                "compute-cluster": {"name": CLUSTER_NAME, "type": "mesos", "mesos": framework},
            }
        )

    def _job(self, record: JobRecord) -> Json:
        job, retries = record.job, retries_of(record)
        private = self.context.caller.may_act_as(job.user)
        ours = cook_variables(job).items()
        return {
            **json.loads(dict(job.annotations).get(COOK_ANNOTATION, "{}")),
            **_extras(job),
            "uuid": job.id,
            "name": job.name,
            "user": job.user,
            "command": job.command if private else "",
            "env": dict(pair for pair in job.env if private and pair not in ours),
            "uris": [asdict(uri) for uri in job.uris if private],
            "labels": dict(job.labels),
            "cpus": job.total.cpus / MILLI,
            "mem": job.total.mem / MILLI,
            "gpus": math.ceil(job.total.gpus / MILLI),
            "ports": job.resources.ports,
            "priority": job.priority,
            "pool": job.pool,
            "status": _status(record),
            "state": STATES[record.state],
            "max_retries": retries.allowed,
            "retries_remaining": retries.remaining,
            "disable_mea_culpa_retries": not job.free_retries,
            "max_runtime": round(job.max_runtime * 1000) if job.max_runtime else FOR_EVER_MS,
            "submit_time": to_ms(record.submitted_at),
            "framework_id": self.context.service.framework_id,
            "constraints": [
                [test.attribute, "EQUALS", test.values[0]]
                for test in job.constraints
                if test.operator is Operator.EQUALS and not test.soft
            ],
            "instances": [self.instance(job, attempt) for attempt in record.attempts],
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


def instance_status(attempt: Attempt) -> str:
    return _INSTANCE_STATUSES.get(attempt.state, "failed")


def _status(record: JobRecord) -> str:
    return "completed" if record.state in JOB_ENDS else record.state.value


def _extras(job: Job) -> Json:
    container = {"type": "docker", "docker": {"image": job.image, "network": "HOST"}}
    return _without_nulls(
        {
            "container": container if job.image else None,
            "disk": {"request": job.resources.disk / MILLI} if job.resources.disk else None,
            "expected_runtime": job.expected_runtime and round(job.expected_runtime * 1000),
        }
    )


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
