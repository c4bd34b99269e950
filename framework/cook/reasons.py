"""Why an instance failed, by Cook's codes, and how many retries that leaves its job."""

import re
from enum import Enum
from typing import NamedTuple

from placement.model.jobs import Job
from placement.model.lifecycle import AttemptState, JobState
from placement.model.records import Attempt, JobRecord, StopCause


class Reason(Enum):
    """Those of Cook's that can happen here. `mea_culpa` means that the job is not to blame."""

    KILLED = 1001, "reason-killed-by-user", "Its owner or the operator killed it", False
    PREEMPTED = 1002, "preempted-by-rebalancer", "The scheduler took its room back", True
    EVICTED = 1003, "mesos-container-preempted", "The cluster took its room back", True
    GANG_STOPPED = 1008, "killed-externally", "Another member of its gang failed", True
    OUT_OF_DISK = 2001, "mesos-container-limitation-disk", "It outgrew its disk", False
    OUT_OF_MEMORY = 2002, "mesos-container-limitation-memory", "It outgrew its memory", False
    OUT_OF_TIME = 2003, "max-runtime-exceeded", "It ran past its limit", False
    INVALID = 3004, "mesos-task-invalid", "It cannot be started as it is", False
    LOST = 4000, "mesos-slave-removed", "It was lost with its host or executor", True
    NOT_LAUNCHED = 4003, "mesos-container-launch-failed", "The cluster did not start it", True
    UNKNOWN = 99000, "unknown", "It failed with no exit code", False
    EXITED = 99003, "mesos-command-executor-failed", "Its command exited with an error", False

    def __init__(self, code: int, cook_name: str, description: str, mea_culpa: bool) -> None:
        self.code = code
        self.cook_name = cook_name
        self.description = description
        self.mea_culpa = mea_culpa


_STOPS = {
    StopCause.USER: Reason.KILLED,
    StopCause.LIMIT: Reason.OUT_OF_TIME,
    StopCause.GANG: Reason.GANG_STOPPED,
}
# An attempt keeps only the cluster's words for a limit that the cluster enforced.
_LIMITS = {
    Reason.OUT_OF_MEMORY: re.compile(r"memory limit|OOMKilled|out of memory", re.IGNORECASE),
    Reason.OUT_OF_DISK: re.compile(r"disk usage|ephemeral.*storage", re.IGNORECASE),
}


def reason_for(job: Job, attempt: Attempt) -> Reason | None:
    """None unless it has ended badly."""
    if attempt.ended_at is None or attempt.state is AttemptState.FINISHED:
        return None
    if attempt.state is AttemptState.PREEMPTED:
        return Reason.PREEMPTED if attempt.stop else Reason.EVICTED
    if attempt.state is AttemptState.LOST:
        return Reason.NOT_LAUNCHED if attempt.started_at is None else Reason.LOST
    if attempt.stop and attempt.stop.cause in _STOPS:
        return _STOPS[attempt.stop.cause]
    for reason, words in _LIMITS.items():
        if words.search(attempt.reason):
            return reason
    if attempt.exit_code is not None:
        return Reason.EXITED
    if attempt.started_at is None:
        return Reason.INVALID
    overran = job.max_runtime and attempt.ended_at - attempt.started_at >= job.max_runtime
    return Reason.OUT_OF_TIME if overran else Reason.UNKNOWN


class Retries(NamedTuple):
    """A job's attempts as Cook counts them. A gang's try is one."""

    allowed: int
    spent: int

    @property
    def remaining(self) -> int:
        return max(0, self.allowed - self.spent)


def retries_of(record: JobRecord) -> Retries:
    """Cook also counts a success, and a try that ended because its job was killed.

    The engine counts neither, so each kill that a retry has since undone raises the total too.
    """
    size = record.job.gang
    tries = [record.attempts[at : at + size] for at in range(0, len(record.attempts), size)]
    blamed = [members for members in tries if _is_to_blame(record.job, members)]
    kills = undone = max(0, len(blamed) - record.failures)
    if kills and record.state is JobState.KILLED and _outlived(record, blamed[-1]):
        undone -= 1
    spent = record.failures + kills + (record.state is JobState.SUCCEEDED)
    return Retries(record.job.max_attempts + undone, spent)


def _is_to_blame(job: Job, members: tuple[Attempt, ...]) -> bool:
    if any(attempt.live for attempt in members):
        return False
    reasons = filter(None, (reason_for(job, attempt) for attempt in members))
    lost = any(attempt.state is AttemptState.LOST for attempt in members)
    return any(not reason.mea_culpa for reason in reasons) or (lost and not job.free_retries)


def _outlived(record: JobRecord, members: tuple[Attempt, ...]) -> bool:
    """A killed job ends at once, and its tasks after it."""
    return max(attempt.ended_at or 0 for attempt in members) >= (record.ended_at or 0)
