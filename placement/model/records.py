"""All that must be stored of a job for the engine to pick it up again."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, JOB_MOVES, LIVE, AttemptState, JobState

_new = tuple.__new__  # Every task takes these steps, and `_replace` is five times as slow.


class StopCause(StrEnum):
    USER = "user"
    LIMIT = "limit"
    RECLAIM = "reclaim"
    REBALANCE = "rebalance"
    DRAIN = "drain"
    GANG = "gang"
    """Another member ended badly, or did not start in time."""


class Stop(NamedTuple):
    """Why we asked for a task to be killed."""

    cause: StopCause
    reason: str
    for_job: str | None = None
    for_user: str | None = None


class Attempt(NamedTuple):
    """One Mesos task."""

    task_id: str
    agent_id: str
    host: str
    launched_at: float
    backfilled: bool = False
    """As at launch. The flag stands until `upgraded_at` is set."""
    protected: bool = False
    """The job had starved, so the rebalancer leaves this task alone."""
    ports: tuple[int, ...] = ()
    agent_url: str = ""
    state: AttemptState = AttemptState.STAGING
    started_at: float | None = None
    upgraded_at: float | None = None
    ended_at: float | None = None
    stop: Stop | None = None
    reason: str = ""
    """Why it ended, in plain words."""
    exit_code: int | None = None
    member: int = 0
    """Its rank in a gang. Each try of a gang is one attempt for each member, in rank order."""
    devices: tuple[int, ...] = ()
    """The numbers of its gpus. Empty if it has none, or the cluster's isolator assigns them."""

    @property
    def live(self) -> bool:
        return self.state in LIVE

    @property
    def flagged(self) -> bool:
        return self.backfilled and self.upgraded_at is None

    @property
    def outcome(self) -> str | None:
        return None if self.state in LIVE else self.state.value

    def moved(self, state: AttemptState, started_at: float | None) -> Attempt:
        return _new(Attempt, (*self[:_STATE], state, started_at, *self[_STATE + 2 :]))

    def ended(self, state: AttemptState, at: float, reason: str, exit_code: int | None) -> Attempt:
        *launch, _, started_at, upgraded_at, _, stop, _, _, member, devices = self
        life = state, started_at, upgraded_at, at, stop, reason, exit_code
        return _new(Attempt, (*launch, *life, member, devices))


_STATE = Attempt._fields.index("state")


class JobRecord(NamedTuple):
    job: Job
    number: int
    """Submission order among the jobs that have not ended."""
    submitted_at: float
    state: JobState = JobState.WAITING
    attempts: tuple[Attempt, ...] = ()
    launches: int = 0
    """Task ids used so far. A launch that never reached Mesos uses one and leaves no attempt."""
    failures: int = 0
    """Attempts that counted against `max_attempts`."""
    awaiting: tuple[str, ...] = ()
    """Prerequisites that it still waits for."""
    ended_at: float | None = None
    reason: str = ""
    """Why it failed or was killed."""
    failed_by: str | None = None
    """The prerequisite whose end is the only reason that it failed."""
    fronted_at: float | None = None
    """When it went to the front of the queue, by an operator's order or for having starved."""
    first_since: float | None = None
    """Since when it has been its owner's first job. Stored only once that has lasted."""
    head_since: float | None = None
    """The same for its wait as head of the queue."""

    @property
    def latest(self) -> tuple[Attempt, ...]:
        """Its latest try: one attempt for each member. Empty if it was never launched."""
        return self.attempts[-self.job.gang :]

    @property
    def live_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].state in LIVE else None

    @property
    def settled(self) -> bool:
        """Ended, with no task still dying. The engine forgets a settled job."""
        return self.state in JOB_ENDS and self.live_attempt is None

    def launched(self, attempt: Attempt) -> JobRecord:
        job, number, submitted_at, _, attempts, launches, *rest = self
        state = JobState.WAITING if attempt.backfilled else JobState.RUNNING
        attempts += (attempt,)
        return _new(JobRecord, (job, number, submitted_at, state, attempts, launches + 1, *rest))

    def with_latest(self, attempt: Attempt, state: JobState | None = None) -> JobRecord:
        """With this in place of its latest attempt."""
        job, number, submitted_at, old_state, attempts, *rest = self
        attempts = (*attempts[:-1], attempt)
        return _new(JobRecord, (job, number, submitted_at, state or old_state, attempts, *rest))

    def succeeded(self, attempt: Attempt) -> JobRecord:
        return self.with_latest(attempt, JobState.SUCCEEDED)._replace(ended_at=attempt.ended_at)

    def reopened(self, attempts: int = 1) -> JobRecord:
        """This failed or killed job, waiting again with `attempts` more to spend."""
        if not self.settled or JobState.WAITING not in JOB_MOVES[self.state]:
            state = "still stopping" if self.state in JOB_ENDS and not self.settled else self.state
            raise RefusedError(
                self.job.id, "state", f"its state is {state}, so it cannot be retried"
            )
        return self._replace(
            job=self.job._replace(max_attempts=self.failures + attempts),
            state=JobState.WAITING,
            ended_at=None,
            reason="",
            failed_by=None,
        )


def task_id(job_id: str, launch: int) -> str:
    return f"{job_id}.{launch}"


def job_id_of(task: str) -> str:
    return task.rpartition(".")[0]
