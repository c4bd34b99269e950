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
