"""Jobs as callers see them. Times are seconds since the epoch."""

from __future__ import annotations

from dataclasses import asdict

from framework.api.schemas.fields import Reply
from placement.explain.answers import Explanation
from placement.model.constraints import Constraint, Group
from placement.model.jobs import Uri
from placement.model.lifecycle import AttemptState, JobState
from placement.model.phrases import RuledOut
from placement.model.records import Attempt, JobRecord, StopCause


class Submitted(Reply):
    ids: list[str]
    """In the order of the batch."""
    created: int
    """How many were new. The rest had been stored by an earlier request."""


class StopInfo(Reply):
    """Why the scheduler ended an attempt, and, if it was preempted, for whom."""

    cause: StopCause
    reason: str
    for_job: str | None
    for_user: str | None


class AttemptInfo(Reply):
    task_id: str
    host: str
    agent_id: str
    state: AttemptState
    outcome: str | None
    """finished, failed, preempted, lost or killed. Null while the attempt is live."""
    backfilled: bool
    """As at launch."""
    launched_at: float
    started_at: float | None
    upgraded_at: float | None
    ended_at: float | None
    ports: tuple[int, ...]
    exit_code: int | None
    reason: str
    stop: StopInfo | None

    @classmethod
    def of(cls, attempt: Attempt) -> AttemptInfo:
        stop = attempt.stop._asdict() if attempt.stop else None
        return cls.model_validate(attempt._asdict() | {"outcome": attempt.outcome, "stop": stop})


class JobInfo(Reply):
    id: str
    name: str
    user: str
    pool: str
    state: JobState
    backfilled: bool
    """True while the job runs out of turn. Its state is then still `waiting`."""
    host: str | None
    """Where it is running now."""
    reason: str
    """Why it failed or was killed."""
    submitted_at: float
    ended_at: float | None
    cpus: float
    mem: float
    disk: float
    gpus: float
    ports: int
    resources: dict[str, float]
    """Named scalar resources."""
    priority: int
    max_runtime: float | None
    max_attempts: int
    failures: int
    """Attempts that counted against `max_attempts`."""
    free_retries: bool
    backfill: bool
    exclusive: bool
    constraints: tuple[Constraint, ...]
    group: Group | None
    after: tuple[str, ...]
    awaiting: tuple[str, ...]
    """Prerequisites that have not succeeded yet."""
    image: str | None
    labels: dict[str, str]
    command: str | None
    """Null, like `env` and `uris`, unless the caller is the owner or the operator."""
    env: dict[str, str] | None
    uris: tuple[Uri, ...] | None
    attempts: list[AttemptInfo]

    @classmethod
    def of(cls, record: JobRecord, *, private: bool) -> JobInfo:
        """With `private`, the parts that may hold secrets are included."""
        job, live = record.job, record.live_attempt
        named = job.resources.amounts()
        return cls.model_validate(
            {
                **job._asdict(),
                **record._asdict(),
                **{name: named.pop(name) for name in ("cpus", "mem", "disk", "gpus", "ports")},
                "resources": named,
                "backfilled": live is not None and live.flagged,
                "host": live.host if live else None,
                "labels": dict(job.labels),
                "command": job.command if private else None,
                "env": dict(job.env) if private else None,
                "uris": job.uris if private else None,
                "attempts": [AttemptInfo.of(attempt) for attempt in record.attempts],
            }
        )


class JobPage(Reply):
    jobs: list[JobInfo]
    next: str | None = None
    """Pass it as `cursor` for the next page. Null on the last one."""


class JobStates(Reply):
    states: dict[str, JobState]


class GroupInfo(Reply):
    user: str
    group: Group
    states: dict[JobState, int]
    """How many members are in each state."""


class StoryLine(Reply):
    time: float
    text: str


class Why(Reply):
    """Why a job is where it is, in plain words."""

    job_id: str
    state: str
    summary: str
    details: tuple[str, ...]
    position: int | None
    """1 for the head. Null if it is not queued, or too far back to count."""
    ruled_out: tuple[RuledOut, ...]
    story: list[StoryLine]

    @classmethod
    def of(cls, explanation: Explanation) -> Why:
        story = [StoryLine(time=time, text=text) for time, text in explanation.story]
        return cls.model_validate(asdict(explanation) | {"story": story})


class FileInfo(Reply):
    path: str
    """Relative to the sandbox."""
    mode: str
    size: int
    modified_at: float
