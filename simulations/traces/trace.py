"""What every reader produces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.model.hosts import Host
from placement.model.jobs import Job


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
