"""Waits with more or fewer hosts of one shape, estimated without the engine.

Demand is what the jobs would hold if each started as early as it could. What exceeds the cluster
queues up as a fluid does. No real cluster is used to the brim, so the usable part is fitted to a
simulated run.
"""

import math
from collections.abc import Sequence

import numpy as np

from placement.model.constraints import GroupRule
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources, total
from simulations.capacity.history import Cause, History
from simulations.capacity.shapes import copies
from simulations.results.advice import Trial
from simulations.results.columns import Floats

_MAX_STEPS = 4096
_USUALLY_USABLE = 0.9
"""Stands until a run has waits to fit."""
_NOISE = 3.0
"""Seconds of mean wait that say nothing about room."""
_FITTING_STEPS = 12


class Estimate:
    def __init__(self, history: History, hosts: Sequence[Host], model: Host) -> None:
        self._history = history
        [self._copy] = copies(model, 1)
        names = [name for name, amount in model.resources.amounts().items() if amount]
        self._each = _amounts(model.resources, names)
        self._present = _amounts(total(host.resources for host in hosts), names)
        members = np.array([job.gang for job in history.kinds], float)[history.kind]
        needs = np.array([self._need(job, names) for job in history.kinds])[history.kind]
        with np.errstate(divide="ignore"):
            tasks_a_host = np.floor(self._each / needs + 1e-9).min(axis=1, initial=1e6).clip(1)
        width = members / tasks_a_host

        # Of the jobs that were not placed, hosts help only those wider than all that there are.
        welcome = history.runs_on(self._copy)
        lacking = width - sum(host.resources.covers(model.resources) for host in hosts)
        rescued = welcome & ~history.ran & (lacking > 0)
        counted = history.ran | rescued
        self._unplaceable, self._rescued = int((~counted).sum()), int(rescued.sum())
        self._to_rescue = math.ceil(lacking[rescued].max(initial=1))

        self._start = history.earliest(fixed=~welcome)
        waited = (self._start - history.submit)[counted].sum()
        if not self._rescued:
            waited = min(waited, (history.start - history.submit)[counted].sum())
        self._least_wait = float(waited / max(counted.sum(), 1))

        loads = np.column_stack([needs * members[:, None], width, members])
        self._demand = _Demand(self._start[counted], history.runtime[counted], loads[counted])
        *_, most_hosts, most_tasks = self._demand.peaks
        self.ample = max(min(math.ceil(1.5 * most_hosts), round(most_tasks)), self._to_rescue)
        """With this many more hosts, no job that could use one waits for room."""
        self._usable, self._scale = _USUALLY_USABLE, 1.0

    def fit(self, trial: Trial) -> None:
        """Agree with this simulated run from now on."""
        queueing = trial.mean_wait - self._least_wait
        if trial.unplaceable > self._unplaceable:
            return
        if queueing <= _NOISE:
            if self._queueing(trial.add_hosts, self._usable) > _NOISE:
                self._usable, self._scale = 1.0, 1.0
            return
        low, high = 0.0, 1.0
        for _ in range(_FITTING_STEPS):
            middle = (low + high) / 2
            if self._queueing(trial.add_hosts, middle) > queueing:
                low = middle
            else:
                high = middle
        self._usable = low or high
        self._scale = queueing / (self._queueing(trial.add_hosts, self._usable) or queueing)

    def trial(self, add_hosts: int) -> Trial:
        queueing = self._scale * self._queueing(add_hosts, self._usable)
        wait = self._least_wait + queueing * (add_hosts < self.ample)
        left = self._unplaceable + self._rescued * (add_hosts < self._to_rescue)
        return Trial(add_hosts, round(wait, 1), None, left)

    def cause(self) -> tuple[Cause, str]:
        return self._history.cause(self._start, self._copy)

    def _need(self, job: Job, names: Sequence[str]) -> Floats:
        apart = job.gang_unique or (job.group and job.group.rule is GroupRule.UNIQUE)
        need = _amounts(job.resources, names)
        return np.maximum(need, self._each) if job.exclusive or apart else need

    def _queueing(self, add_hosts: int, usable: float) -> float:
        supply = usable * (self._present + add_hosts * self._each)
        return max(map(self._demand.mean_wait, range(len(supply)), supply), default=0.0)


class _Demand:
    """Each column of the loads, summed over time in steps."""

    def __init__(self, start: Floats, runtime: Floats, loads: Floats) -> None:
        times = np.concatenate([start + runtime, start])
        order = np.argsort(times, kind="stable")
        times, levels = times[order], np.concatenate([-loads, loads])[order].cumsum(axis=0)
        self.peaks: list[float] = levels.max(axis=0, initial=0).tolist()
        self._asked, self._work = loads.sum(axis=0), runtime @ loads
        firsts = np.arange(0, len(times), len(times) // _MAX_STEPS + 1)
        spans = np.diff(times, append=times[-1:])
        seconds = np.add.reduceat(spans, firsts)
        work = np.add.reduceat(levels * spans[:, None], firsts)
        self._seconds = seconds[seconds > 0]
        self._levels = (work[seconds > 0] / self._seconds[:, None]).T.copy()

    def mean_wait(self, column: int, supply: float) -> float:
        """The greater of two bounds: one holds for long jobs, and one for a lasting backlog."""
        if not self._work[column] or self.peaks[column] <= supply:
            return 0.0
        supply = max(supply, 1e-3)
        excess = self._levels[column] - supply
        overflow = excess.clip(0) @ self._seconds
        gained = np.append(0, (excess * self._seconds).cumsum())
        backlog = gained - np.minimum.accumulate(gained)
        areas = backlog[1:] * self._seconds
        np.divide(np.diff(backlog**2), 2 * excess, out=areas, where=abs(excess) > 1e-6)
        delayed = areas.sum() + backlog[-1] ** 2 / (2 * supply)
        return float(max(overflow / self._asked[column], delayed / self._work[column]))


def _amounts(resources: Resources, names: Sequence[str]) -> Floats:
    amounts = resources.amounts()
    return np.array([amounts.get(name, 0) for name in names], float)
