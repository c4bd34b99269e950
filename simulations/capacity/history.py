"""When each job of a pool started in one run, and what besides hosts held it back."""

from collections import ChainMap, defaultdict
from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from heapq import heappop, heappush
from itertools import repeat
from operator import attrgetter

import numpy as np

from placement.model.constraints import GroupRule
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import MILLI
from placement.settings import Quota
from simulations.capacity.shapes import could_run
from simulations.results.advice import Trial
from simulations.results.columns import Floats, Mask, floats, numbered
from simulations.results.run import Run
from simulations.traces.trace import TraceJob

Caps = dict[tuple[str, ...], tuple[float, float]]
"""For each cap on a job: how much of it the job takes, and how much there is."""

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


class Histories:
    """A run, divided by pool."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.entries: defaultdict[str, list[TraceJob]] = defaultdict(list)
        for entry in run.trace.jobs:
            self.entries[entry.job.pool].append(entry)
        self.starts = {s.job.id: s.start for s in run.stints if s.last and not s.attempt.member}

    @cached_property
    def ends(self) -> dict[str, float]:
        return {stint.job.id: stint.end for stint in self.run.stints if stint.last}


class History:
    """One row for each of the pool's jobs, in order of submission."""

    def __init__(self, whole: Histories, pool: str) -> None:
        self._whole = whole
        self._quotas = whole.run.settings.for_pool(pool).quotas
        self._entries = whole.entries[pool]
        self.jobs = [entry.job for entry in self._entries]
        self.submit = floats(map(attrgetter("submit"), self._entries))
        self.runtime = floats(map(attrgetter("runtime"), self._entries))
        self.start = floats(map(whole.starts.get, map(attrgetter("id"), self.jobs), repeat(np.nan)))
        """Of its last try. NaN if it was not run to an end."""
        self.ran: Mask = ~np.isnan(self.start)
        _, self.kind = numbered(map(_KIND, self.jobs))
        self.kinds = [self.jobs[row] for row in np.unique(self.kind, return_index=True)[1]]
        """One job for all that ask the same of a host."""

    def trial(self, add_hosts: int) -> Trial:
        waits = (self.start - self.submit)[self.ran]
        mean, longest = (
            round(float(f(waits)), 6) if len(waits) else 0.0 for f in (np.mean, np.max)
        )
        return Trial(add_hosts, mean, longest, len(self.jobs) - len(waits))

    def runs_on(self, host: Host) -> Mask:
        return np.array([could_run(job, host) for job in self.kinds], bool)[self.kind]

    def earliest(self, fixed: Mask) -> Floats:
        """When each job would start if hosts were never short. The `fixed` ones start as they did.

        It takes each owner's jobs first come, first served, which is near enough for an estimate.
        """
        start = np.where(fixed, self.start, self.submit)
        if not self._has_ties:
            return start
        ends = ChainMap[str, float]({}, self._whole.ends)
        accounts: defaultdict[tuple[str, ...], _Account] = defaultdict(_Account)
        for row in np.lexsort((self.start, self.submit)).tolist():
            job, runtime = self.jobs[row], self.runtime[row]
            if self.ran[row] and not fixed[row]:
                caps, at = self._caps(job), self._ready(row, ends)
                for name, (need, cap) in caps.items():
                    at = accounts[name].next_room(at, cap - need)
                start[row] = at + self._hand_over * (at > start[row]) + self._retrying(row)
                ends[job.id] = start[row] + runtime
                for name, (need, _) in caps.items():
                    accounts[name].take(need, ends[job.id])
        return start

    def cause(self, start: Floats, model: Host) -> tuple[Cause, str]:
        """What explains most of the waiting that is left with these starts, and whose quota."""
        rows = np.flatnonzero(self.ran)
        own = {self.jobs[row].id: start[row] + self.runtime[row] for row in rows}
        ends = ChainMap(own, self._whole.ends)
        seconds = defaultdict(float, {(Cause.DELAYS, ""): _BRIEF * len(rows)})
        for row in np.flatnonzero(self.ran & (start - self.submit > _BRIEF)).tolist():
            job, ready, retrying = self.jobs[row], self._ready(row, ends), self._retrying(row)
            seconds[Cause.DEPENDENCY, ""] += ready - self.submit[row]
            seconds[Cause.RETRIES, ""] += retrying
            seconds[self._obstacle(job, model)] += start[row] - ready - retrying
        return max(seconds, key=seconds.__getitem__)

    @cached_property
    def _has_ties(self) -> bool:
        """Whether anything but room can hold a job back."""
        if self._quotas or any(job.group and job.group.max_running for job in self.kinds):
            return True
        ties = ("fails", "job.after", "job.after_any")
        return any(any(map(attrgetter(tie), self._entries)) for tie in ties)

    @cached_property
    def _hand_over(self) -> float:
        """How long a job usually takes to start once it may. Along a chain, that adds up."""
        rows = np.flatnonzero(self.ran).tolist()
        delays = floats(self.start[row] - self._ready(row, self._whole.ends) for row in rows)
        return min(float(np.median(delays)), _BRIEF)

    def _ready(self, row: int, ends: Mapping[str, float]) -> float:
        job = self.jobs[row]
        return max([self.submit[row], *(ends.get(name, 0) for name in job.after + job.after_any)])

    def _retrying(self, row: int) -> float:
        job, _, runtime, fails = self._entries[row]
        return fails * (job.max_attempts - 1) * runtime

    def _caps(self, job: Job) -> Caps:
        caps: Caps = {}
        quotas = [self._quotas[name] for name in (job.user, "default") if name in self._quotas]
        for part in Quota.model_fields if quotas else ():
            set_to = [cap for quota in quotas if (cap := getattr(quota, part)) is not None]
            need = job.gang * (1 if part == "count" else getattr(job.resources, part) / MILLI)
            if set_to and need:
                caps[Cause.QUOTA, job.user, part] = need, set_to[0]
        if job.group and job.group.max_running:
            caps[Cause.GROUP_CAP, job.user, job.group.id] = 1, job.group.max_running
        return caps

    def _obstacle(self, job: Job, model: Host) -> tuple[Cause, str]:
        if not could_run(job, model):
            return Cause.CONSTRAINT, ""
        for cause, user, _ in reversed(self._caps(job)):
            return Cause(cause), user
        grouped = job.group and job.group.rule is not GroupRule.ANY
        return Cause.CONSTRAINT if grouped or job.gang_same else Cause.DELAYS, ""


class _Account:
    """What is running under one cap."""

    def __init__(self) -> None:
        self._running: list[tuple[float, float]] = []
        self._used = self._now = 0.0

    def next_room(self, since: float, most_used: float) -> float:
        self._now = max(self._now, since)
        while self._running and self._used > most_used + 1e-6:
            end, amount = heappop(self._running)
            self._now, self._used = max(self._now, end), self._used - amount
        return self._now

    def take(self, amount: float, until: float) -> None:
        heappush(self._running, (until, amount))
        self._used += amount
