"""The cluster as callers see it. Amounts are by name, in cpus, MB, gpus and ports."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from operator import attrgetter

from pydantic import Field

from framework.api.schemas.fields import Reply
from placement.explain.answers import GuardView, HostView, PoolView, UserView
from placement.model.constraints import Constraint, Group
from placement.model.jobs import Job
from placement.settings import Quota, Runtime, Share

Amounts = dict[str, float]


class GuardInfo(Reply):
    """Room that a waiting job is gathering."""

    job_id: str
    user: str
    hosts: tuple[str, ...]
    start: float | None
    """About when the job will start there, which ends the guard. None if no end is known."""

    @classmethod
    def of(cls, view: GuardView) -> GuardInfo:
        return cls.model_validate(asdict(view))


class PoolInfo(Reply):
    name: str
    policy: str
    paused: bool
    window: int
    window_max: int
    head: str | None
    head_wait: float
    """Seconds that the head has spent as head."""
    head_waits_for: str
    queued: int
    """Jobs in the queue with no live attempt."""
    backfilled: int
    running: int
    backing_off: int
    parked: int
    hosts: int
    size: Amounts
    used: Amounts
    offered: Amounts
    offers_held: int
    offers_stashed: int
    over_quota: int = 0
    """Jobs that a quota keeps out of the queue. They are not in `queued`."""
    capped: int = 0
    """The same for jobs whose group already runs as many as it may."""
    guards: tuple[GuardInfo, ...] = ()
    default_runtime: float | None = None
    """The run-time limit of a job that gives none."""
    max_runtime: float | None = None
    """The longest limit that a job may ask for."""

    @classmethod
    def of(cls, view: PoolView, runtime: Runtime) -> PoolInfo:
        amounts = {name: getattr(view, name).amounts() for name in ("size", "used", "offered")}
        default = min(runtime.default or math.inf, runtime.max or math.inf)
        limits = {"default_runtime": default, "max_runtime": runtime.max}
        finite = {name: limit for name, limit in limits.items() if limit != math.inf}
        return cls.model_validate(asdict(view) | amounts | finite)


class CycleInfo(Reply):
    time: float
    pool: str
    window: int
    """The window that this cycle used."""
    considered: int
    placed: int
    backfilled: int
    head: str
    head_placed: bool
    next_window: int


class TaskInfo(Reply):
    job_id: str
    user: str
    backfilled: bool
    resources: Amounts
    exclusive: bool = False

    @classmethod
    def all_on(cls, view: HostView) -> list[TaskInfo]:
        """A gang has one for each of its members there."""
        return [
            cls(
                job_id=record.job.id,
                user=record.job.user,
                backfilled=attempt.flagged,
                resources=record.job.size_of(attempt.member).amounts(),
                exclusive=record.job.exclusive,
            )
            for record in {each.job.id: each for each in view.jobs}.values()
            for attempt in record.latest
            if attempt.agent_id == view.agent_id and attempt.live
        ]


class HostInfo(Reply):
    name: str
    agent_id: str
    pool: str
    status: str
    """ready, held, resting, maintenance, cordoned, draining, closed or lost."""
    size: Amounts
    used: Amounts
    offered: Amounts
    attributes: tuple[tuple[str, str], ...]
    """Pairs, since Mesos lets a name repeat."""
    unavailable_at: float | None
    """When its next maintenance starts."""
    held_for: tuple[str, ...]
    tasks: list[TaskInfo]
    guard: GuardInfo | None = None
    cordon_reason: str = ""
    """The operator's, or why the cluster has closed it to us."""
    others: Amounts = Field(default_factory=dict)
    """What other schedulers' pods hold."""

    @classmethod
    def of(cls, view: HostView) -> HostInfo:
        host = view.host
        return cls(
            name=host.name,
            agent_id=view.agent_id,
            pool=view.pool,
            status=view.status,
            size=host.resources.amounts(),
            used=host.used.amounts(),
            offered=view.offered.amounts(),
            attributes=host.attributes,
            unavailable_at=host.unavailable_at if math.isfinite(host.unavailable_at) else None,
            held_for=view.held_for,
            tasks=TaskInfo.all_on(view),
            guard=GuardInfo.of(view.guard) if view.guard else None,
            cordon_reason=view.cordon_reason,
            others=view.others.amounts(),
        )


class Demand(Reply):
    """Waiting jobs that ask for the same."""

    jobs: int
    pool: str
    resources: Amounts
    constraints: tuple[Constraint, ...]
    exclusive: bool
    group: Group | None
    gang: int = 1
    gang_unique: bool = False
    gang_same: str = ""
    gang_soft: bool = False
    first: str = ""
    """The id of one of them."""

    @classmethod
    def all_of(cls, jobs: Iterable[Job]) -> list[Demand]:
        kinds: defaultdict[object, list[Job]] = defaultdict(list)
        for job in jobs:
            kinds[_wants(job)].append(job)
        return [
            cls.model_validate(
                dict(zip(_WANTS, _wants(first), strict=True))
                | {"resources": first.resources.amounts(), "jobs": 1 + len(rest), "first": first.id}
            )
            for first, *rest in kinds.values()
        ]


_WANTS = [name for name in Demand.model_fields if name in Job._fields]
_wants = attrgetter(*_WANTS)


class UsageInfo(Reply):
    user: str
    pool: str
    used: Amounts
    """Backfilled tasks included."""
    tasks: int
    waiting: int
    share: Share
    """The share in force, whether set or from the equal split."""
    quota: Quota
    dru: float
    """The largest ratio of use to share."""
    team: str = ""
    """A user has one of these for each team that they have jobs in."""
    remembered: Amounts = Field(default_factory=dict)
    """Their use as a mean over time, with a half-life of a day."""

    @classmethod
    def of(cls, view: UserView) -> UsageInfo:
        amounts = {"used": view.used.amounts(), "remembered": view.remembered.amounts()}
        return cls.model_validate(asdict(view) | amounts)


class AccountingRow(Reply):
    """Totals over a period, with tasks that still run. A user, pool or team of null means all."""

    user: str | None
    pool: str | None
    jobs: int
    """Those first launched in the period. The waits are theirs, from submission to that launch."""
    attempts: int
    """Those launched in the period. A gang has one for each member."""
    preemptions: int
    cpu_hours: float
    mem_gb_hours: float
    gpu_hours: float
    lost_cpu_hours: float
    """The part of `cpu_hours` in attempts that were preempted, lost or stopped for their gang."""
    lost_gpu_hours: float
    mean_wait: float
    max_wait: float
    team: str | None = None
    """Its totals include those of the teams in it. Empty for the work of users in none."""
    parent: str | None = None


class Replaced(Reply):
    dropped: Amounts
    """What the old share or quota set and the new one leaves out, with the old amounts."""


class ShareInfo(Reply):
    user: str
    pool: str
    share: Share


class QuotaInfo(Reply):
    user: str
    pool: str
    quota: Quota


class TokenInfo(Reply):
    id: str
    user: str
    label: str
    created_at: float


class NewToken(TokenInfo):
    secret: str
    """Shown this once. The server keeps only its hash."""


class Identity(Reply):
    user: str
    operator: bool


class Health(Reply):
    ready: bool
    reason: str | None = None
    """Why it cannot schedule."""
    backlog: int = 0
    """Calls that wait to be sent to the cluster."""
    backlog_seconds: float = 0
    """How long the oldest of them has waited."""
