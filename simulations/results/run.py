"""All that happened in one simulation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placement.actions import ReportCycle
from placement.explain.answers import Counters
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.records import Attempt, JobRecord
from placement.model.resources import Resources
from placement.settings import Settings
from simulations.traces.trace import Trace


class Stint(NamedTuple):
    """One attempt, from when its command started until it ended."""

    job: Job
    number: int
    submit: float
    start: float
    end: float
    last: bool
    """Whether it is the attempt with which its job ended."""
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Run:
    trace: Trace
    hosts: Sequence[Host]
    supply: Sequence[tuple[float, Resources]]
    """The size of the whole cluster from each time on."""
    settings: Settings
    records: Mapping[str, JobRecord]
    """The last record of every job that the engine took, by id."""
    stints: Sequence[Stint]
    """In the trace's order of jobs."""
    unplaceable: Mapping[str, str]
    """Why each job that could not be run to an end was refused, left waiting or given up."""
    cycles: Sequence[ReportCycle]
    counters: Counters
    refused_tasks: int
    """Tasks that the master turned down."""
    warnings: Sequence[str]
    start: float
    """The first submission."""
    end: float
    """When the last attempt ended, or the last job was submitted if that is later."""


def stints_of(trace: Trace, records: Mapping[str, JobRecord]) -> list[Stint]:
    stints = []
    for job, submit, _, _ in trace.jobs:
        record = records.get(job.id)
        if record is None:
            continue
        final = len(record.attempts) if record.ended_at is not None else 0
        for number, attempt in enumerate(record.attempts, 1):
            end = attempt.ended_at
            assert end is not None, "a simulation outlasts every task"
            start = end if attempt.started_at is None else attempt.started_at
            row = (job, number, submit, start, end, number == final, attempt)
            stints.append(tuple.__new__(Stint, row))
    return stints
