"""All that happened in one simulation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from placement.actions import ReportCycle
from placement.explain.answers import Counters
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt, JobRecord, StopCause
from placement.model.resources import NOTHING, Resources, total
from placement.settings import Settings
from simulations.cluster.replay import Change
from simulations.traces.trace import Trace


class Stint(NamedTuple):
    """One attempt, from when its command started until it ended. A gang has one for each member."""

    job: Job
    number: int
    """Which try of its job it is part of, from 1."""
    submit: float
    start: float
    end: float
    last: bool
    """Whether that is the try with which its job ended."""
    attempt: Attempt
    outcome: AttemptState
    """Of the whole try: that of the member that ended it, if one did."""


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
    """In the trace's order of jobs, then by try and by member."""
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
    host_seconds: float | None = None
    """With an autoscaler, what was paid for until then."""


def stints_of(trace: Trace, records: Mapping[str, JobRecord]) -> list[Stint]:
    stints = []
    for job, submit, _, _ in trace.jobs:
        record = records.get(job.id)
        if record is None:
            continue
        attempts, width = record.attempts, job.gang
        final = len(attempts) // width if record.ended_at is not None else 0
        outcomes = _outcomes(attempts, width) if width > 1 else None
        for index, attempt in enumerate(attempts):
            number, end = index // width + 1, attempt.ended_at
            assert end is not None, "a simulation outlasts every task"
            start = end if attempt.started_at is None else attempt.started_at
            outcome = outcomes[number - 1] if outcomes else attempt.state
            row = (job, number, submit, start, end, number == final, attempt, outcome)
            stints.append(tuple.__new__(Stint, row))
    return stints


def replayed_supply(
    changes: Sequence[Change], stints: Sequence[Stint]
) -> list[tuple[float, Resources]]:
    """A host counts as what is offered of it, or as what our tasks still hold if that is more."""
    offered, held, counted = (defaultdict[str, Resources](Resources) for _ in range(3))
    steps: list[tuple[float, str, Resources | None, Resources]] = [
        (time, offer.agent_id, total(part.resources for part in offer.parts), NOTHING)
        for time, offer, _ in changes
    ]
    for stint in stints:
        agent, size = stint.attempt.agent_id, stint.job.resources
        steps += (stint.start, agent, None, size), (stint.end, agent, None, NOTHING.minus(size))
    supply, whole = {}, NOTHING
    for time, agent, offer_size, taken in sorted(steps, key=itemgetter(0)):
        offered[agent], held[agent] = offer_size or offered[agent], held[agent].plus(taken)
        before, counted[agent] = counted[agent], offered[agent].most(held[agent])
        whole = supply[time] = whole.minus(before).plus(counted[agent])
    return list(supply.items())


def _outcomes(attempts: Sequence[Attempt], width: int) -> list[AttemptState]:
    return [_outcome(attempts[first : first + width]) for first in range(0, len(attempts), width)]


def _outcome(members: Sequence[Attempt]) -> AttemptState:
    cut_short = [member for member in members if member.state is not AttemptState.FINISHED]
    causes = [one for one in cut_short if not (one.stop and one.stop.cause is StopCause.GANG)]
    return (causes or cut_short or members)[0].state
