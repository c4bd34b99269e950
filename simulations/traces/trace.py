"""What every reader produces."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.model.hosts import Host
from placement.model.jobs import Job

NO_RUN_TIME = "no run time"
PARTITION = "partition"
"""The attribute of a host that Slurm's jobs are kept to."""


class TraceJob(NamedTuple):
    job: Job
    """All that the engine sees. Its `max_runtime` is missing, or at least `runtime`."""
    submit: float
    runtime: float
    fails: bool = False
    """Whether each attempt ends in failure after `runtime`."""


@dataclass(frozen=True, slots=True)
class Trace:
    name: str
    format: str
    jobs: Sequence[TraceJob]
    """In order of submission, with ties in file order."""
    hosts: Sequence[Host] = ()
    """The cluster that the file itself describes, as an SWF header does."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """Rows that could not be used, counted by reason."""
    notes: Sequence[str] = ()
    """What else the reader ignored or assumed, to be shown to the user."""
    waits: Mapping[str, float] = field(default_factory=dict)
    """How long each job really waited, where the log says."""
    origin: float | None = None
    """The Unix time of second 0, if the log has dates."""


@dataclass(slots=True)
class Draft:
    """A trace as one format's reader leaves it: in file order, and with jobs still whole."""

    format: str
    jobs: list[TraceJob] = field(default_factory=list)
    hosts: list[Host] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    nodes: dict[str, int] | None = None
    """How many nodes each multi-node job ran on, if the format says."""
    dated: bool = False
    """Whether submissions are moments, which are to be counted from the first."""
    origin: float | None = None
    """The Unix time of second 0, if they are not, but a header gives it."""
    waits: dict[str, float] = field(default_factory=dict)
    partitions: dict[str, str] = field(default_factory=dict)
    """Where Slurm ran each job."""


class UniqueNames:
    """Gives `7`, then `7~2`. Logs repeat a requeued job's id, and agents may share a hostname."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}

    def __call__(self, name: str) -> str:
        count = self._seen[name] = self._seen.get(name, 0) + 1
        return name if count == 1 else self(f"{name}~{count}")


def limit_for(runtime: float, limit: float | None) -> float | None:
    """A limit below the run time is raised to it, and a missing one stays missing."""
    return None if limit is None else max(limit, runtime) or None
