"""When each job of a pool started in one run, and what besides hosts held it back."""

import math
from collections import defaultdict
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

import numpy as np

from placement.model.constraints import GroupRule
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.teams import lineage, teams_in
from simulations.capacity.shapes import could_run
from simulations.results.advice import Trial
from simulations.results.columns import Floats, Indices, Mask, floats, numbered
from simulations.results.run import Run

_KIND = attrgetter("resources", "gang", "gang_unique", "exclusive", "constraints", "group")
_BRIEF = 5.0
"""Seconds of waiting that offers and launches explain."""


class Cause(StrEnum):
    DEPENDENCY = "dependency"
    QUOTA = "quota"
    GROUP_CAP = "group cap"
    CONSTRAINT = "constraint"
    RETRIES = "retries"
    DELAYS = "delays"


class Starts:
    """One row for each of the pool's jobs, in order of submission."""

    def __init__(self, run: Run, pool: str) -> None:
        self._run = run
        self._quotas = run.settings.for_pool(pool).quotas
        self._teams = teams_in(pool, run.settings, {})
        self._entries = [entry for entry in run.trace.jobs if entry.job.pool == pool]
        self.jobs = [entry.job for entry in self._entries]
        self.submit = floats(map(attrgetter("submit"), self._entries))
        starts = {s.job.id: s.start for s in run.stints if s.last and not s.attempt.member}
        self.start = floats(starts.get(job.id, np.nan) for job in self.jobs)
        """Of its last try. NaN if it was not run to an end."""
        self.ran: Mask = ~np.isnan(self.start)

    @cached_property
    def kinds(self) -> list[Job]:
        """One job for all that ask the same of a host."""
        return [self.jobs[row] for row in np.unique(self._kind, return_index=True)[1]]

    def trial(self, add_hosts: int) -> Trial:
        waits = (self.start - self.submit)[self.ran]
        mean, longest = (
            round(float(f(waits)), 6) if len(waits) else 0.0 for f in (np.mean, np.max)
        )
        return Trial(add_hosts, mean, longest, len(self.jobs) - len(waits))

    def runs_on(self, host: Host) -> Mask:
        return np.array([could_run(job, host) for job in self.kinds], bool)[self._kind]

    def ample(self, model: Host, start: Floats) -> int:
        """More such hosts than could be filled, if the jobs started at these times."""
        rows = self.runs_on(model) & ~np.isnan(start)
        members = floats(job.gang for job in self.kinds)[self._kind][rows]
        part = floats(_part_of(model, job) for job in self.kinds)[self._kind][rows]
        runtime = floats(map(attrgetter("runtime"), self._entries))[rows]
        order = np.argsort(np.concatenate([start[rows], start[rows] + runtime]), kind="stable")
        hosts = members * np.minimum(2 * part, 1)  # Packing may waste half of a host.
        peak = float(np.concatenate([hosts, -hosts])[order].cumsum().max(initial=0))
        return 1 + math.ceil(peak)

    def cause(self, model: Host) -> tuple[Cause, str]:
        """In a run with ample such hosts: what explains most of the waiting, and whose limit."""
        ends = {stint.job.id: stint.end for stint in self._run.stints if stint.last}
        seconds = defaultdict(float, {(Cause.DELAYS, ""): _BRIEF * int(self.ran.sum())})
        for row in np.flatnonzero(self.start - self.submit > _BRIEF).tolist():
            job, submit, runtime, fails = self._entries[row]
            ready = max([submit, *(ends.get(name, 0) for name in job.after + job.after_any)])
            retrying = fails * (job.max_attempts - 1) * runtime
            seconds[Cause.DEPENDENCY, ""] += ready - submit
            seconds[Cause.RETRIES, ""] += retrying
            seconds[self._obstacle(job, model)] += self.start[row] - ready - retrying
        return max(seconds, key=seconds.__getitem__)

    @cached_property
    def _kind(self) -> Indices:
        return numbered(map(_KIND, self.jobs))[1]

    def _obstacle(self, job: Job, model: Host) -> tuple[Cause, str]:
        if not could_run(job, model):
            return Cause.CONSTRAINT, ""
        if job.group and job.group.max_running:
            return Cause.GROUP_CAP, job.user
        if self._quotas.keys() & {job.user, "default"}:
            return Cause.QUOTA, job.user
        for name in lineage(self._teams, self._run.records[job.id].job.team):
            if not job.borrow or self._teams[name].quota.model_dump(exclude_none=True):
                return Cause.QUOTA, f"team {name}"
        grouped = job.group and job.group.rule is not GroupRule.ANY
        return Cause.CONSTRAINT if grouped or job.gang_same else Cause.DELAYS, ""


def _part_of(host: Host, job: Job) -> float:
    """How much of the host one task keeps from others."""
    if job.exclusive or job.gang_unique or (job.group and job.group.rule is GroupRule.UNIQUE):
        return 1
    room = host.resources.amounts()
    needs = job.resources.amounts().items()
    return max((need / room[name] for name, need in needs if room.get(name)), default=0)
