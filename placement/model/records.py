"""All that must be stored of a job for the engine to pick it up again."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, JOB_MOVES, LIVE, AttemptState, JobState

EXACT_AWAITING = 100
"""A longer list of prerequisites is stored again only once it has halved."""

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
    """An operator had put the job first, so it is no victim for fair share."""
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
    team: str = ""
    """Its job's at launch. Accounts keep it there, wherever the job's owner moves."""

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
        life = state, started_at
        return _new(Attempt, self[:_STATE] + life + self[_STATE + 2 :])

    def ended(self, state: AttemptState, at: float, reason: str, exit_code: int | None) -> Attempt:
        _, started_at, upgraded_at, _, stop, _, _, member, devices, team = self[_STATE:]
        life = state, started_at, upgraded_at, at, stop, reason, exit_code, member, devices, team
        return _new(Attempt, self[:_STATE] + life)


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
    """Prerequisites that it still waits for. Past `EXACT_AWAITING`, up to half may be over."""
    ended_at: float | None = None
    reason: str = ""
    """Why it failed or was killed."""
    failed_by: str | None = None
    """The prerequisite whose end is the only reason that it failed."""
    fronted_at: float | None = None
    """When an operator moved it to the front of the queue."""

    @property
    def latest(self) -> tuple[Attempt, ...]:
        """Its latest try: one attempt for each member. Empty if it was never launched."""
        return self.attempts[-self.job.gang :]

    @property
    def tries(self) -> list[tuple[Attempt, ...]]:
        size = self.job.gang
        return [self.attempts[n : n + size] for n in range(0, len(self.attempts), size)]

    @property
    def live_attempt(self) -> Attempt | None:
        """For a gang, that of its first live member."""
        for attempt in self.attempts[-self.job.gang :]:
            if attempt.state in LIVE:
                return attempt
        return None

    @property
    def settled(self) -> bool:
        """Ended, with no task still dying. The engine forgets a settled job."""
        return self.state in JOB_ENDS and self.live_attempt is None

    def attempt_of(self, member: int) -> Attempt:
        return self.attempts[member - self.job.gang]

    def launched(self, *new: Attempt) -> JobRecord:
        job, number, submitted_at, _, attempts, launches = self[:6]
        if job.team:
            new = tuple(attempt._replace(team=job.team) for attempt in new)
        state = JobState.WAITING if new[0].backfilled else JobState.RUNNING
        head = job, number, submitted_at, state, attempts + new, launches + len(new)
        return _new(JobRecord, head + self[6:])

    def with_latest(self, *changed: Attempt, state: JobState | None = None) -> JobRecord:
        """With these in place of their members' latest attempts."""
        job, number, submitted_at, old_state, attempts = self[:5]
        updated = [*attempts]
        for attempt in changed:
            updated[attempt.member - job.gang] = attempt
        head = job, number, submitted_at, state or old_state, tuple(updated)
        return _new(JobRecord, head + self[5:])

    def ended(self, state: JobState, at: float, reason: str = "") -> JobRecord:
        return _new(JobRecord, (*self[:3], state, *self[4:8], at, reason, *self[10:]))

    def reopened(self, attempts: int = 1) -> JobRecord:
        """This failed or killed job, waiting again with `attempts` more to spend."""
        if self.job.workload:
            raise RefusedError(self.job.id, "state", "a pod runs once, and its controller retries")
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
            fronted_at=None,
        )


def culprit(members: Iterable[Attempt]) -> Attempt | None:
    """The attempt whose bad end brought one try down. None if the gang did not start in time."""
    bad = [
        attempt
        for attempt in members
        if attempt.state not in LIVE
        and attempt.state is not AttemptState.FINISHED
        and not (attempt.stop and attempt.stop.cause is StopCause.GANG)
    ]
    return min(bad, key=lambda attempt: attempt.ended_at or 0, default=None)


def task_id(job_id: str, launch: int) -> str:
    return f"{job_id}.{launch}"


def job_id_of(task: str) -> str:
    return task.rpartition(".")[0]
