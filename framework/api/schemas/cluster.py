"""The cluster as callers see it. Amounts are by name, in cpus, MB, gpus and ports."""

from __future__ import annotations

import math
from dataclasses import asdict

from framework.api.schemas.fields import Reply
from placement.explain.answers import GuardView, HostView, PoolView, UserView
from placement.model.constraints import Constraint, Group
from placement.model.records import JobRecord
from placement.settings import Quota, Share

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
    """Jobs that a quota or their group's cap keeps out of the queue. They are not in `queued`."""
    guards: tuple[GuardInfo, ...] = ()

    @classmethod
    def of(cls, view: PoolView) -> PoolInfo:
        amounts = {name: getattr(view, name).amounts() for name in ("size", "used", "offered")}
        return cls.model_validate(asdict(view) | amounts)


class StartEstimate(Reply):
    job_id: str
    start: float | None
    """About when the job will start."""
    reason: str
    """Why there is no estimate, if `start` is None."""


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

    @classmethod
    def of(cls, record: JobRecord) -> TaskInfo:
        job = record.job
        flagged = record.attempts[-1].flagged
        return cls(
            job_id=job.id, user=job.user, backfilled=flagged, resources=job.resources.amounts()
        )


class HostInfo(Reply):
    name: str
    agent_id: str
    pool: str
    status: str
    """ready, held, resting, maintenance, cordoned, draining or lost."""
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
            tasks=[TaskInfo.of(record) for record in view.jobs],
            guard=GuardInfo.of(view.guard) if view.guard else None,
            cordon_reason=view.cordon_reason,
        )


class Demand(Reply):
    """Waiting jobs that ask for the same."""

    jobs: int
    pool: str
    resources: Amounts
    constraints: tuple[Constraint, ...]
    exclusive: bool
    group: Group | None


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

    @classmethod
    def of(cls, view: UserView) -> UsageInfo:
        return cls.model_validate(asdict(view) | {"used": view.used.amounts()})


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
