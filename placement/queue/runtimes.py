"""How long a job is expected to run, learned from jobs like it that have ended."""

import re
from collections import OrderedDict
from collections.abc import Hashable

from placement.model.jobs import Job

_MOST_IDLE = 100_000
"""So many kinds are remembered beyond those that have a job."""
_NUMBERS = re.compile(r"\d+")


class Runs:
    """The last two runs of jobs that are alike, or of all the jobs of one owner."""

    __slots__ = ("_latest", "jobs", "key", "mean", "of_owner")

    def __init__(self, key: Hashable, of_owner: "Runs | None") -> None:
        self.key = key
        self.of_owner = of_owner
        self.jobs = 0
        self.mean: float | None = None
        self._latest = 0.0

    def learn(self, seconds: float) -> None:
        self.mean = seconds if self.mean is None else (self._latest + seconds) / 2
        self._latest = seconds
        if self.of_owner:
            self.of_owner.learn(seconds)

    def shortest_mean(self) -> float:
        own = float("inf") if self.mean is None else self.mean
        return min(own, self.of_owner.shortest_mean()) if self.of_owner else own


class RunTimes:
    def __init__(self) -> None:
        self._runs: dict[Hashable, Runs] = {}
        self._idle: OrderedDict[Runs, None] = OrderedDict()

    def join(self, job: Job) -> Runs:
        """The runs of the jobs like this one. `train-7` is like `train-8`."""
        label = job.name or (job.group.name or job.group.id if job.group else "")
        if job.workload and job.workload.controller:
            label = job.workload.controller
        label = label and _NUMBERS.sub("", label)
        kind = job.pool, job.team, job.user, label, job.resources, job.gang, job.max_runtime
        runs = self._runs.get(kind)
        if runs is None:
            owner = job.pool, job.team, job.user
            of_owner = self._runs[owner] = self._runs.get(owner) or Runs(owner, None)
            runs = self._runs[kind] = Runs(kind, self._hold(of_owner))
        return self._hold(runs)

    def leave(self, runs: Runs) -> None:
        runs.jobs -= 1
        if not runs.jobs:
            self._idle[runs] = None
            if len(self._idle) > _MOST_IDLE:
                oldest, _ = self._idle.popitem(last=False)
                del self._runs[oldest.key]
                if oldest.of_owner:
                    self.leave(oldest.of_owner)

    def _hold(self, runs: Runs) -> Runs:
        if not runs.jobs:
            self._idle.pop(runs, None)
        runs.jobs += 1
        return runs
