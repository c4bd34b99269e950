"""What a user asks for."""

from dataclasses import dataclass
from typing import NamedTuple

from placement.model.constraints import Constraint, Group
from placement.model.pods import Preemptible, Workload
from placement.model.resources import NOTHING, Resources, total

DEFAULT_POOL = "default"
DEFAULT_PRIORITY = 50

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Uri:
    """A file that the agent fetches into the sandbox."""

    value: str
    executable: bool = False
    extract: bool = True
    cache: bool = False


class Job(NamedTuple):
    """A named tuple, like the other values that exist by the million: small and quick to make."""

    id: str
    resources: Resources
    user: str = "nobody"
    command: str = ""
    """Run by `sh -c`."""
    name: str = ""
    priority: int = DEFAULT_PRIORITY
    """Higher goes first. Compared only among one user's jobs."""
    pool: str = DEFAULT_POOL
    max_runtime: float | None = None
    """Seconds for each attempt."""
    max_attempts: int = 1
    """How many attempts may fail by the job's own fault."""
    free_retries: bool = True
    """If false, a lost attempt counts against `max_attempts` too."""
    backfill: bool = True
    """If false, the job never starts out of turn."""
    exclusive: bool = False
    """If true, none of our other tasks shares its host."""
    constraints: tuple[Constraint, ...] = ()
    group: Group | None = None
    after: tuple[str, ...] = ()
    """Jobs that must succeed first."""
    env: Pairs = ()
    uris: tuple[Uri, ...] = ()
    image: str | None = None
    labels: Pairs = ()
    annotations: Pairs = ()
    """Kept for the API that took the job, and never read by the engine."""
    after_any: tuple[str, ...] = ()
    """Jobs that must end first, whatever their outcome."""
    start_by: float | None = None
    """The moment at which it fails, unless it has been launched."""
    expected_runtime: float | None = None
    """Seconds. A first guess, until jobs like it have ended. It never stops a task."""
    gang: int = 1
    """How many members start together. `resources` are each one's, or the largest of its pods."""
    gang_unique: bool = False
    """If true, no two members share a host."""
    gang_same: str = ""
    """An attribute, such as `rack`, of which all members' hosts have one value."""
    gang_soft: bool = False
    """If true, the last two are preferences, which never keep the gang waiting."""
    grace: float | None = None
    """Seconds between SIGTERM and SIGKILL, in place of its pool's."""
    upload: str = ""
    """The digest of the archive that its sandbox starts with."""
    outputs: tuple[str, ...] = ()
    """Paths in its sandbox that outlive each attempt, and that the next one starts with."""
    secrets: tuple[str, ...] = ()
    """Names of its owner's secrets, which it gets as variables."""
    workload: Workload | None = None
    """Pods that someone else created. Its launch binds them, and they run only once."""
    team: str = ""
    """The one that it counts for. Left out, it is its owner's only team, if they have one."""
    borrow: bool = True
    """If false, it starts only within its team's guarantee, and makes way for nobody else."""
    overhead: Resources = NOTHING
    """The part of `resources` that the cluster adds to each task, such as an injected sidecar."""

    @property
    def preemptible(self) -> Preemptible:
        if self.workload:
            return self.workload.preemptible
        return Preemptible.YES if self.borrow else Preemptible.IF_STATED

    @property
    def preempts(self) -> bool:
        return self.workload is None or self.workload.preempts

    @property
    def total(self) -> Resources:
        """Of all its members."""
        return self.resources if self.gang == 1 else total(map(self.size_of, range(self.gang)))

    def size_of(self, member: int) -> Resources:
        return self.workload.pods[member].resources if self.workload else self.resources

    @property
    def has_files(self) -> bool:
        return bool(self.upload or self.outputs)

    def grace_or(self, default: float) -> float:
        return default if self.grace is None else self.grace
