"""Everything that can happen to the engine. `Engine.handle` takes these and nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from placement.actions import Timer
from placement.model.hosts import ClosedHost, Host
from placement.model.jobs import Job
from placement.model.lifecycle import Fault, JobState, TaskState
from placement.model.offers import Offer
from placement.model.pods import Node, PodRules, Resident
from placement.model.records import JobRecord
from placement.model.resources import Resources
from placement.model.selectors import Labels
from placement.settings import Quota, Settings, Share, Team

# From the cluster


@dataclass(frozen=True, slots=True)
class Subscribed:
    """A new session with the master. Offers of any earlier one are void."""

    framework_id: str = ""


@dataclass(frozen=True, slots=True)
class Disconnected:
    reason: str = ""


@dataclass(frozen=True, slots=True)
class OffersReceived:
    offers: tuple[Offer, ...]


@dataclass(frozen=True, slots=True)
class OfferRescinded:
    offer_id: str


@dataclass(frozen=True, slots=True)
class AgentsReported:
    """The master's list of agents by id, each with all that our roles could be offered of it."""

    agents: Mapping[str, Host]
    complete: bool = False
    """If true, an idle agent that is not listed is forgotten."""
    others: Mapping[str, Resources] = field(default_factory=dict)
    """What other schedulers' tasks now hold of each, from a cluster that shows it."""
    closed: Mapping[str, ClosedHost | None] = field(default_factory=dict)
    """Hosts that have closed to us, to be shown as such. With None, one no longer is."""


@dataclass(frozen=True, slots=True)
class AgentLost:
    agent_id: str


@dataclass(frozen=True, slots=True)
class InverseOfferReceived:
    """The operator wants an agent back for maintenance."""

    offer_id: str
    agent_id: str
    unavailable_at: float
    unavailable_until: float


@dataclass(frozen=True, slots=True)
class TaskUpdated:
    task_id: str
    state: TaskState
    agent_id: str = ""
    uuid: str | None = None
    """Set if the update must be acknowledged."""
    reason: str = ""
    """The cluster's own, such as Mesos's `REASON_INVALID_OFFERS`."""
    message: str = ""
    exit_code: int | None = None
    fault: Fault = Fault.JOB
    """Whom a bad end is down to. Any other update has no use for it."""


@dataclass(frozen=True, slots=True)
class LaunchFailed:
    """A `Launch` went wrong. One that went well needs no event: its tasks' updates show it."""

    launch_id: int
    reason: str
    outcome_unknown: bool = False
    """False if nothing went out, or the cluster refused it outright."""
    task_ids: tuple[str, ...] | None = None
    """If set, only these tasks were refused, through no fault of the host. The offers are spent."""


@dataclass(frozen=True, slots=True)
class TasksRefused:
    """The cluster will not take one job's tasks for now, on any host. Their offers are spent.

    The job waits outside the queue, at no cost, until `RefusalsLifted` or `Subscribed`.
    """

    task_ids: tuple[str, ...]
    """Of a gang, all at once. Or else it is stopped and tried again."""
    reason: str
    instead: Job | None = None
    """If set, the job does not wait, but is placed again with this one's size and constraints."""


@dataclass(frozen=True, slots=True)
class RefusalsLifted:
    job_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class FenceConfirmed:
    """The answer to a `Fence`: that launch can no longer take effect, unless it already has."""

    launch_id: int


@dataclass(frozen=True, slots=True)
class CensusTaken:
    """What has changed among a Kubernetes cluster's nodes, namespaces and pods. None is gone."""

    nodes: Mapping[str, Node | None]
    namespaces: Mapping[str, Labels | None]
    residents: Mapping[str, Resident | None]
    """By uid."""
    submitted: PodRules | None = None
    """The rules for submitted jobs. If set, this is all that there is."""


@dataclass(frozen=True, slots=True)
class PodsQueued:
    """Jobs that stand for others' pods. One that is known already has changed."""

    jobs: tuple[Job, ...]


# From users and operators


@dataclass(frozen=True, slots=True)
class JobsSubmitted:
    """New jobs, taken all or none. The engine answers with `Save`s, or with a `Refuse`."""

    jobs: tuple[Job, ...]


@dataclass(frozen=True, slots=True)
class JobsStored:
    """Jobs that are in the store already: fresh from `Engine.admit`, reopened, or restored."""

    records: tuple[JobRecord, ...]
    """Also those that they await which were killed, or failed, while awaiting others."""
    ended: Mapping[str, JobState] = field(default_factory=dict)
    """How each prerequisite that the engine no longer holds had ended."""


@dataclass(frozen=True, slots=True)
class PastUsage:
    """What a user's ended attempts held, as a mean between two times."""

    pool: str
    user: str
    held: Resources
    began: float
    ended: float
    team: str = ""


@dataclass(frozen=True, slots=True)
class JobsRecalled:
    """Jobs that had ended before a restart, oldest first, to learn run times and usage from."""

    records: tuple[JobRecord, ...]
    usage: tuple[PastUsage, ...] | None = None
    """If you keep accounts: that of all jobs in the last week, in place of that of these."""
    victims: tuple[JobRecord, ...] = ()
    """Of others' pods: those that were preempted lately, and those that replaced them."""


@dataclass(frozen=True, slots=True)
class KillRequested:
    job_id: str
    reason: str = "killed on request"
    task_id: str | None = None
    """If set, only this attempt is killed. It counts as a failure, and the job may retry."""


@dataclass(frozen=True, slots=True)
class PriorityChanged:
    job_id: str
    priority: int


@dataclass(frozen=True, slots=True)
class MovedToFront:
    job_id: str


@dataclass(frozen=True, slots=True)
class SettingsChanged:
    """Those named in `settings.FIXED` keep the values with which the engine began."""

    settings: Settings


@dataclass(frozen=True, slots=True)
class ShareSet:
    user: str
    share: Share | None
    """None goes back to the settings."""
    pool: str | None = None
    """None means every pool."""


@dataclass(frozen=True, slots=True)
class QuotaSet:
    user: str
    quota: Quota | None
    pool: str | None = None


@dataclass(frozen=True, slots=True)
class TeamSet:
    """Each value that `team` has wins over the settings. Ask `view.check_teams` first."""

    name: str
    team: Team | None
    """None goes back to the settings."""
    pool: str | None = None


@dataclass(frozen=True, slots=True)
class HostCordoned:
    hostname: str
    cordoned: bool = True
    drain: bool = False
    """Also move its tasks elsewhere, at no cost in retries."""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class PoolPaused:
    pool: str
    paused: bool = True


# Answers to the engine's own requests


@dataclass(frozen=True, slots=True)
class TimerFired:
    """Firing early, late or twice is harmless."""

    timer: Timer


@dataclass(frozen=True, slots=True)
class ExtenderAnswered:
    """The checked reply to a `CallExtender`. Only the fields of its verb are set."""

    call_id: int
    error: str | None = None
    passed: frozenset[str] = frozenset()
    """filter: the names of the hosts that remain."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """filter: why each other host was dropped, where the extender said."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """prioritize: each host's score on the extender's scale of 0 to 10, not yet weighted."""
    victims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """preempt: for each host that remains, the ids of the jobs that may be preempted."""


Event = (
    Subscribed
    | Disconnected
    | OffersReceived
    | OfferRescinded
    | AgentsReported
    | AgentLost
    | InverseOfferReceived
    | TaskUpdated
    | LaunchFailed
    | TasksRefused
    | RefusalsLifted
    | FenceConfirmed
    | CensusTaken
    | PodsQueued
    | JobsSubmitted
    | JobsStored
    | JobsRecalled
    | KillRequested
    | PriorityChanged
    | MovedToFront
    | SettingsChanged
    | ShareSet
    | QuotaSet
    | TeamSet
    | HostCordoned
    | PoolPaused
    | TimerFired
    | ExtenderAnswered
)
