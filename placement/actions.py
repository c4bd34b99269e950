"""Everything that the engine can ask for.

Store every `Save` of a batch before carrying out the rest. `Launch`, `Fence` and `CallExtender`
are answered with events. Any other call may be dropped while the master is away: the engine asks
again after the next `Subscribed`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from placement.model.hosts import Host
from placement.model.jobs import Job, Pairs
from placement.model.offers import Part
from placement.model.records import JobRecord
from placement.settings import Extender


class Timer(StrEnum):
    """When several are due at once, fire them in this order, after any other event."""

    TASKS = "tasks"
    """Run-time limits, unanswered launches and kills, unreachable tasks."""
    RECONCILE = "reconcile"
    QUEUE = "queue"
    """Backoffs, held and resting hosts, reclaim and stalls."""
    FLUSH = "flush"
    CYCLE = "cycle"
    REBALANCE = "rebalance"
    OFFERS = "offers"
    """Offer expiry and going idle. It never starts or stops a task."""


class Task(NamedTuple):
    id: str
    job: Job
    parts: tuple[Part, ...]
    ports: tuple[int, ...] = ()
    """Given to the command as PORT0, PORT1 and so on."""
    member: int = 0
    """Its rank in a gang."""
    env: Pairs = ()
    """What the engine adds to the job's variables: its devices, and where its gang meets."""


@dataclass(frozen=True, slots=True)
class Save:
    """The job's whole new record. A later `Save` of one job replaces an earlier one."""

    record: JobRecord


@dataclass(frozen=True, slots=True)
class Refuse:
    """A `JobsSubmitted` was turned down whole, because of this job."""

    job_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class Launch:
    """One ACCEPT, with `refuse_seconds` 0. Never send it twice: report `LaunchFailed` instead."""

    id: int
    agent_id: str
    role: str
    offer_ids: tuple[str, ...]
    tasks: tuple[Task, ...]
    grace_seconds: float
    """Between SIGTERM and SIGKILL, should a task be killed."""


@dataclass(frozen=True, slots=True)
class Fence:
    """Make sure that a launch whose outcome is unknown cannot take effect late.

    On Mesos, decline its offers. Answer `FenceConfirmed` once it is so, or else subscribe again.
    """

    launch_id: int
    offer_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Decline:
    offer_ids: tuple[str, ...]
    refuse_seconds: float


@dataclass(frozen=True, slots=True)
class Suppress:
    pass


@dataclass(frozen=True, slots=True)
class Revive:
    pass


@dataclass(frozen=True, slots=True)
class Kill:
    task_id: str
    agent_id: str
    grace_seconds: float


@dataclass(frozen=True, slots=True)
class Acknowledge:
    task_id: str
    agent_id: str
    uuid: str


@dataclass(frozen=True, slots=True)
class Reconcile:
    tasks: tuple[tuple[str, str], ...]
    """Pairs of task id and agent id. None at all asks about every task that the master knows."""


@dataclass(frozen=True, slots=True)
class AnswerInverseOffer:
    offer_id: str
    accept: bool
    """Whether our tasks will be off the agent in time."""


@dataclass(frozen=True, slots=True)
class SetTimer:
    """Send `TimerFired` at this time. It replaces any earlier setting of the same timer."""

    timer: Timer
    at: float


@dataclass(frozen=True, slots=True)
class CallExtender:
    """Answer with exactly one `ExtenderAnswered`, which holds an error if the call fails."""

    id: int
    extender: Extender
    verb: Literal["filter", "prioritize", "preempt"]
    job: Job
    hosts: tuple[Host, ...]
    victims: Mapping[str, tuple[Job, ...]] = field(default_factory=dict)
    """preempt: the jobs that we would preempt, by host name."""
    running: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """preempt: the ids of all our jobs on each of those hosts, which a reply may name instead."""


@dataclass(frozen=True, slots=True)
class Log:
    level: Literal["info", "warning", "error"]
    message: str
    job_id: str | None = None


class ReportCycle(NamedTuple):
    """What one cycle did. It asks for nothing."""

    time: float
    pool: str
    window: int
    """The W that this cycle used."""
    considered: int
    placed: int
    backfilled: int
    head: str
    """Empty if only jobs with a held host were tried."""
    head_placed: bool
    next_window: int


Call = (
    Launch
    | Fence
    | Decline
    | Suppress
    | Revive
    | Kill
    | Acknowledge
    | Reconcile
    | AnswerInverseOffer
)
"""The actions that go to the cluster."""

Action = Save | Refuse | Call | SetTimer | CallExtender | Log | ReportCycle
