"""Frozen snapshots of the engine, safe to keep and to hand to another thread."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from placement.model.hosts import Host
from placement.model.phrases import RuledOut
from placement.model.records import JobRecord
from placement.model.resources import NOTHING, Resources
from placement.settings import Quota, Share


@dataclass(frozen=True, slots=True)
class GuardView:
    """Room that a waiting job is gathering."""

    job_id: str
    user: str
    hosts: tuple[str, ...]
    start: float | None
    """About when the job will start there, which ends the guard. None if no end is known."""


class Estimate(NamedTuple):
    start: float | None
    """About when the job will start."""
    reason: str = ""
    """Why there is no estimate, if `start` is None."""
    guess: bool = False
    """It rests on a run time that nothing was known of, or that has been outlived."""


@dataclass(frozen=True, slots=True)
class PoolView:
    name: str
    policy: str
    paused: bool
    window: int
    window_max: int
    head: str | None
    head_wait: float
    """Seconds that the head has spent as head, in all."""
    head_waits_for: str
    queued: int
    """Jobs in the queue with no live attempt."""
    backfilled: int
    running: int
    backing_off: int
    parked: int
    hosts: int
    size: Resources
    used: Resources
    offered: Resources
    offers_held: int
    offers_stashed: int
    over_quota: int = 0
    """Jobs that a quota keeps out of the queue. They are not in `queued`."""
    capped: int = 0
    """The same for jobs whose group already runs as many as it may."""
    guards: tuple[GuardView, ...] = ()


class HostView(NamedTuple):
    agent_id: str
    pool: str
    host: Host
    offered: Resources
    status: str
    """`ready`, `held`, `resting`, `maintenance`, `cordoned`, `draining`, `closed` or `lost`."""
    held_for: tuple[str, ...]
    jobs: tuple[JobRecord, ...]
    """Those with a live attempt there."""
    guard: GuardView | None = None
    cordon_reason: str = ""
    """The operator's, or why the cluster has closed it to us."""
    others: Resources = NOTHING
    """What other schedulers' tasks hold, where the cluster shows that."""


@dataclass(frozen=True, slots=True)
class UserView:
    user: str
    pool: str
    used: Resources
    """Backfilled tasks included."""
    tasks: int
    waiting: int
    share: Share
    """The share in force, set or from the equal split."""
    quota: Quota
    dru: float
    team: str = ""
    """A user has one view for each team that they have jobs in."""
    remembered: Resources = NOTHING
    """Their usage as a mean over time, with a half-life of a day."""


@dataclass(frozen=True, slots=True)
class TeamView:
    """Its figures include those of the teams in it."""

    team: str
    pool: str
    parent: str
    """Empty at the top."""
    weight: float
    promised: Resources
    """The guarantee as set. An amount of 0 is none."""
    guarantee: Resources
    """Less than `promised` where the pool is too small for all guarantees."""
    quota: Quota
    share: Share
    """Its part of its parent's, while it is active."""
    used: Resources
    borrowed: Resources
    remembered: Resources
    tasks: int
    waiting: int
    dru: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a job is where it is, in plain words. It names no other user's job except by id."""

    job_id: str
    state: str
    summary: str
    """One sentence."""
    details: tuple[str, ...] = ()
    """Status in the queue, the window, what the head waits for, share and quota."""
    position: int | None = None
    """1 for the head. None if it is not queued, or too far back to count."""
    ruled_out: tuple[RuledOut, ...] = ()
    story: tuple[tuple[float, str], ...] = ()
    """Its recent past, oldest first."""
    estimate: Estimate | None = None
    """None once it has started or ended."""


@dataclass(frozen=True, slots=True)
class Counters:
    """Totals since the engine was made."""

    offers: Mapping[str, int]
    """By fate: `accepted`, `declined`, `rescinded`, `disconnected`."""
    preemptions: Mapping[str, int]
    """By cause: `reclaim`, `rebalance`, `drain`."""
    offers_stashed: int
    launch_failures: int
    hint_errors: int
    plugin_errors: int
    extender_errors: int
    flush_rescues: int
