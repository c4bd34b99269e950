"""Jobs as callers see them. Times are seconds since the epoch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import median

from framework.api.schemas.fields import ARRAY_INDEX, Reply
from framework.api.schemas.wrapping import unwrap
from framework.store.annotations import AFTER, AFTER_ANY, NOTIFY
from placement.explain.answers import Estimate, Explanation
from placement.model.constraints import Constraint, Group
from placement.model.jobs import Job, Uri
from placement.model.lifecycle import AttemptState, JobState
from placement.model.phrases import RuledOut
from placement.model.records import Attempt, JobRecord, StopCause, culprit
from placement.model.resources import MILLI


class Submitted(Reply):
    ids: list[str]
    """In the order of the batch."""
    created: int
    """How many were new. The rest had been stored by an earlier request."""
    warnings: tuple[str, ...] = ()
    """About jobs that were stored, but that no known host could ever run."""


class EstimateInfo(Reply):
    start: float | None
    """About when the job will start."""
    reason: str
    """Why there is no estimate, if `start` is null."""
    guess: bool = False
    """It rests on a run time that nothing was known of, or that has been outlived."""

    @classmethod
    def of(cls, estimate: Estimate | None) -> EstimateInfo | None:
        return cls(**estimate._asdict()) if estimate else None


class StopInfo(Reply):
    """Why the scheduler ended an attempt, and, if it was preempted, for whom."""

    cause: StopCause
    reason: str
    for_job: str | None
    for_user: str | None


class AttemptInfo(Reply):
    """One task. Each attempt of a gang has one for each member."""

    number: int
    """Counted from 1."""
    member: int
    """Its rank in a gang, from 0."""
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
    devices: tuple[int, ...]
    """The numbers of its gpus, unless the cluster assigns them."""
    exit_code: int | None
    reason: str
    stop: StopInfo | None

    @classmethod
    def of(cls, attempt: Attempt, number: int) -> AttemptInfo:
        stop = attempt.stop._asdict() if attempt.stop else None
        derived = {"number": number, "outcome": attempt.outcome, "stop": stop}
        return cls.model_validate(attempt._asdict() | derived)


class PodInfo(Reply):
    name: str
    """As in `NAMESPACE/POD`."""
    resources: dict[str, float]


class JobInfo(Reply):
    id: str
    name: str
    user: str
    team: str = ""
    pool: str
    state: JobState
    backfilled: bool
    """True while the job runs out of turn. Its state is then still `waiting`."""
    borrowed: bool = False
    """True while it runs on room that a team's guarantee may take back."""
    host: str | None
    """Where it is running now. For a gang, where its first live member is."""
    hosts: tuple[str, ...]
    """Where its latest attempt runs or ran."""
    reason: str
    """Why it failed or was killed."""
    failed_by: str | None
    """The prerequisite whose end is the only reason that it failed."""
    failed_member: int | None
    """The member of a gang that failed first in the latest attempt."""
    estimate: EstimateInfo | None = None
    """Given only in a pool's queue."""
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
    expected_runtime: float | None
    start_by: float | None
    max_attempts: int
    failures: int
    """Attempts that counted against `max_attempts`."""
    free_retries: bool
    backfill: bool
    borrow: bool = True
    exclusive: bool
    constraints: tuple[Constraint, ...]
    group: Group | None
    array_index: int | None = None
    """Its place in a sweep."""
    after: tuple[str, ...]
    after_any: tuple[str, ...]
    after_as_given: tuple[str, ...] = ()
    """With `group:ID` where `after` has that group's members. The next is alike."""
    after_any_as_given: tuple[str, ...] = ()
    awaiting: tuple[str, ...]
    """Prerequisites that it still waits for."""
    gang: int
    """How many members it has. The resources are each member's, or its largest pod's."""
    gang_unique: bool
    gang_same: str | None
    gang_soft: bool
    pods: tuple[PodInfo, ...] = ()
    """By rank: the pods that someone else created, or on Kubernetes those of its latest attempt."""
    grace: float | None = None
    image: str | None
    labels: dict[str, str]
    command: str | None
    """Null, like all but `attempts` below, unless the caller is the owner or the operator."""
    script: str | None
    chdir: str | None
    notify: str | None = None
    env: dict[str, str] | None
    uris: tuple[Uri, ...] | None
    upload: str | None = None
    outputs: tuple[str, ...] | None = None
    secrets: tuple[str, ...] | None = None
    """Their names."""
    attempts: list[AttemptInfo]

    @classmethod
    def of(cls, record: JobRecord, *, private: bool) -> JobInfo:
        """With `private`, the parts that may hold secrets are included."""
        job, latest = record.job, record.latest
        live = next((attempt for attempt in latest if attempt.live), None)
        named = job.resources.amounts()
        faults = (AttemptState.FAILED, AttemptState.LOST)
        failed = culprit(each for each in latest if each.state in faults) if job.gang > 1 else None
        noted = dict(job.annotations)
        secrets = unwrap(job) | {"notify": noted.get(NOTIFY), "uris": job.uris}
        secrets |= {"upload": job.upload or None, "outputs": job.outputs, "secrets": job.secrets}
        return cls.model_validate(
            {
                **job._asdict(),
                **record._asdict(),
                **{name: named.pop(name) for name in ("cpus", "mem", "disk", "gpus", "ports")},
                "resources": named,
                "backfilled": live is not None and live.flagged,
                "host": live.host if live else None,
                "hosts": tuple(dict.fromkeys(attempt.host for attempt in latest)),
                "failed_member": failed.member if failed else None,
                "pods": [
                    PodInfo(name=f"{job.user}/{pod.name}", resources=pod.resources.amounts())
                    for pod in (job.workload.pods if job.workload else ())
                ],
                "gang_same": job.gang_same or None,
                "array_index": array_index(job),
                "after_as_given": noted.get(AFTER, "").split() or job.after,
                "after_any_as_given": noted.get(AFTER_ANY, "").split() or job.after_any,
                "labels": dict(job.labels),
                **(secrets if private else dict.fromkeys(secrets)),
                "attempts": [
                    AttemptInfo.of(attempt, number)
                    for number, members in enumerate(record.tries, 1)
                    for attempt in members
                ],
            }
        )


def array_index(job: Job) -> int | None:
    index = dict(job.env).get(ARRAY_INDEX, "")
    return int(index) if index.isdecimal() and len(index) < 10 else None


class JobPage(Reply):
    jobs: list[JobInfo]
    next: str | None = None
    """Pass it as `cursor` for the next page. Null on the last one."""


class JobStates(Reply):
    states: dict[str, JobState]


class JobChanges(Reply):
    states: dict[str, JobState | None]
    """Of the jobs that are not as the caller saw them. Null for one that does not exist."""


class Killed(Reply):
    ids: list[str]


class GroupInfo(Reply):
    user: str
    group: Group
    states: dict[JobState, int]
    """How many members are in each state."""


class Failures(Reply):
    """Members that failed or were killed for one reason."""

    reason: str
    jobs: int
    example: str
    """The id of the first."""


class GroupSummary(GroupInfo):
    submitted_at: float
    ended_at: float | None
    """Null until every member has ended."""
    attempts: int
    cpu_hours: float
    """As asked for, over all attempts so far, like `gpu_hours`."""
    gpu_hours: float
    runtimes: tuple[float, float, float] | None
    """The shortest, median and longest among the members that succeeded."""
    failures: list[Failures]
    """The ten commonest reasons."""
    failed_indices: tuple[int, ...] = ()
    """Of the members of a sweep whose state is `failed`."""

    @classmethod
    def of(cls, members: Sequence[JobRecord], now: float) -> GroupSummary:
        states = Counter(record.state for record in members)
        ends = [record.ended_at for record in members if record.ended_at is not None]
        held = [(record.job.resources, _seconds(record.attempts, now)) for record in members]
        runtimes = [
            _seconds(record.latest, now) / record.job.gang
            for record in members
            if record.state is JobState.SUCCEEDED
        ]
        by_reason: dict[str, list[str]] = {}
        for record in members:
            if record.state in (JobState.FAILED, JobState.KILLED):
                by_reason.setdefault(record.reason, []).append(record.job.id)
        failed = {array_index(each.job) for each in members if each.state is JobState.FAILED}
        commonest = sorted(by_reason.items(), key=lambda item: -len(item[1]))[:10]
        return cls.model_validate(
            {
                "user": members[0].job.user,
                "group": members[0].job.group,
                "states": {state: states[state] for state in JobState},
                "submitted_at": members[0].submitted_at,
                "ended_at": max(ends) if len(ends) == len(members) else None,
                "attempts": sum(len(record.tries) for record in members),
                "cpu_hours": sum(size.cpus * seconds for size, seconds in held) / MILLI / 3600,
                "gpu_hours": sum(size.gpus * seconds for size, seconds in held) / MILLI / 3600,
                "runtimes": (min(runtimes), median(runtimes), max(runtimes)) if runtimes else None,
                "failures": [
                    Failures(reason=reason, jobs=len(ids), example=ids[0])
                    for reason, ids in commonest
                ],
                "failed_indices": sorted(index for index in failed if index is not None),
            }
        )


def _seconds(attempts: tuple[Attempt, ...], now: float) -> float:
    """As accounting counts them. A launch that was lost on its way held nothing."""
    return sum(
        (attempt.ended_at or now) - (attempt.started_at or attempt.launched_at)
        for attempt in attempts
        if attempt.started_at is not None or attempt.state is not AttemptState.LOST
    )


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
    estimate: EstimateInfo | None = None
    """Null once it has started or ended."""

    @classmethod
    def of(cls, explanation: Explanation) -> Why:
        story = [StoryLine(time=time, text=text) for time, text in explanation.story]
        estimate = EstimateInfo.of(explanation.estimate)
        return cls.model_validate(asdict(explanation) | {"story": story, "estimate": estimate})


class FileInfo(Reply):
    path: str
    """Relative to the sandbox."""
    mode: str
    size: int
    modified_at: float
