"""The states of jobs and attempts, and the one table of moves between them."""

from enum import StrEnum


class JobState(StrEnum):
    WAITING = "waiting"
    """Not started, or started out of turn and not yet upgraded."""
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"


class AttemptState(StrEnum):
    STAGING = "staging"
    RUNNING = "running"
    UNREACHABLE = "unreachable"
    FINISHED = "finished"
    FAILED = "failed"
    PREEMPTED = "preempted"
    LOST = "lost"
    KILLED = "killed"


class TaskState(StrEnum):
    """Mesos's own states, as status updates carry them."""

    STAGING = "TASK_STAGING"
    STARTING = "TASK_STARTING"
    RUNNING = "TASK_RUNNING"
    KILLING = "TASK_KILLING"
    FINISHED = "TASK_FINISHED"
    FAILED = "TASK_FAILED"
    KILLED = "TASK_KILLED"
    ERROR = "TASK_ERROR"
    LOST = "TASK_LOST"
    DROPPED = "TASK_DROPPED"
    UNREACHABLE = "TASK_UNREACHABLE"
    GONE = "TASK_GONE"
    GONE_BY_OPERATOR = "TASK_GONE_BY_OPERATOR"
    UNKNOWN = "TASK_UNKNOWN"


class Fault(StrEnum):
    """Whom a task's bad end is down to, in words that any kind of cluster can give."""

    JOB = "job"
    """Its command failed, or outgrew what it asked for. It costs a retry."""
    LIMIT = "limit"
    """The cluster stopped it for running past `max_runtime`. It costs a retry."""
    INVALID = "invalid"
    """It can never run as it is, so its job fails at once."""
    SETUP = "setup"
    """A file, image or account was not to be had. On a second host, or the only one, INVALID."""
    HOST = "host"
    """The attempt is lost, and that counts against the host."""
    CLUSTER = "cluster"
    """The attempt is lost."""
    EVICTED = "evicted"
    """The cluster refused it or took its room back. As a preemption, it never costs a retry."""
    UNTOLD = "untold"
    """A replayed failure with no cause. The real update is awaited for a while; then it is JOB."""


JOB_ENDS = frozenset({JobState.SUCCEEDED, JobState.FAILED, JobState.KILLED})
LIVE = frozenset({AttemptState.STAGING, AttemptState.RUNNING, AttemptState.UNREACHABLE})
OUTCOMES = frozenset(AttemptState) - LIVE

JOB_MOVES: dict[JobState, frozenset[JobState]] = {
    # A backfilled job is still waiting, so it may end without ever being `running`.
    JobState.WAITING: JOB_ENDS | {JobState.RUNNING},
    JobState.RUNNING: JOB_ENDS | {JobState.WAITING},
    JobState.SUCCEEDED: frozenset(),
    JobState.FAILED: frozenset({JobState.WAITING}),
    JobState.KILLED: frozenset({JobState.WAITING}),
}
ATTEMPT_MOVES: dict[AttemptState, frozenset[AttemptState]] = {
    AttemptState.STAGING: OUTCOMES | {AttemptState.RUNNING, AttemptState.UNREACHABLE},
    AttemptState.RUNNING: OUTCOMES | {AttemptState.UNREACHABLE},
    AttemptState.UNREACHABLE: OUTCOMES | {AttemptState.RUNNING},
    **dict.fromkeys(OUTCOMES, frozenset()),
}
