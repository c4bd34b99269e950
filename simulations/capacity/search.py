"""The fewest hosts that keep each pool's mean wait under a target. Every figure is simulated."""

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from placement.model.hosts import Host
from simulations.capacity import reasons
from simulations.capacity.shapes import (
    copies,
    hosts_like,
    model_host,
    pool_of,
    resized,
    shapes,
    size_of,
)
from simulations.capacity.starts import Cause, Starts
from simulations.results.advice import Advice, Purchase, Trial
from simulations.results.run import Run
from simulations.workers import Progress, in_parallel

QUICK_SIZE = 2000
"""The most tasks and hosts, times pools and shapes, that are searched without being asked."""
_SHAPES_SEEN, _SHAPES_TRIED = 32, 6
_SLACK = 1.05
"""If ample hosts miss the target, it becomes this times the wait that they leave, plus itself."""


class Goal(NamedTuple):
    mean_wait: float
    unplaceable: int

    @classmethod
    def within_reach(cls, target: float, floor: Trial) -> "Goal":
        """`floor` is the trial with ample hosts."""
        wait = target if floor.mean_wait <= target else floor.mean_wait * _SLACK + target
        return cls(wait, floor.unplaceable)

    def met_by(self, trial: Trial) -> bool:
        return trial.mean_wait <= self.mean_wait and trial.unplaceable <= self.unplaceable


def _untold(sizes: Sequence[int]) -> Progress:
    return lambda ended: None


@dataclass(frozen=True)
class Search:
    rerun: Callable[..., Run]
    """Takes hosts, and `progress`."""
    full: bool = False
    workers: int = 1
    announce: Callable[[Sequence[int]], Progress] = _untold
    """Hears how many hosts each run of the next round has."""


def advise(run: Run, target: float, search: Search | None) -> list[Advice]:
    """Without a search, or if a quick one would take long, the advice has no number."""
    attribute = run.settings.pool_attribute
    used = {entry.job.pool for entry in run.trace.jobs}
    size = len(run.hosts) + sum(entry.job.gang for entry in run.trace.jobs)
    # Extenders would be asked about hosts that do not exist.
    quick = 0 if run.settings.extenders else QUICK_SIZE // size // len(used)
    affordable = 0 if not search else _SHAPES_TRIED if search.full else quick
    found = []
    for name in sorted(used | {pool_of(host, attribute) for host in run.hosts}):
        hosts = [host for host in run.hosts if pool_of(host, attribute) == name]
        advice = Advice(name, 0, "", target)
        if name in used:
            found.append(_Pool(run, advice, hosts, search, affordable).advise())
        else:
            found.append(reasons.for_unused_pool(advice, len(hosts)))
    return found


class _Result(NamedTuple):
    trial: Trial
    ample: int
    cause: tuple[Cause, str]


def _try(
    rerun: Callable[..., Run],
    cluster: Sequence[Host],
    attribute: str,
    pool: str,
    model: Host,
    more: int,
    progress: Progress,
) -> _Result:
    gc.collect(0)  # An engine is full of cycles, and the collector may be off.
    starts = Starts(rerun(resized(cluster, more, model, attribute), progress=progress), pool)
    [copy] = copies(model, 1)
    return _Result(starts.trial(more), starts.ample(copy, starts.start), starts.cause(copy))


class _Pool:
    def __init__(
        self, run: Run, advice: Advice, hosts: list[Host], search: Search | None, affordable: int
    ) -> None:
        self._run, self._advice, self._hosts = run, advice, hosts
        self._search, self._affordable = search, affordable
        """For how many shapes the count may be sought."""
        self._starts = Starts(run, advice.pool)
        self._now = self._starts.trial(0)
        self._results: dict[tuple[Host, int], _Result] = {}

    def advise(self) -> Advice:
        now, target = self._now, self._advice.target_wait
        advice, goal, cause = (
            replace(self._advice, trials=(now,)),
            Goal(target, now.unplaceable),
            None,
        )
        models = self._models()
        if models and not self._affordable:
            advice = replace(advice, add_hosts=None, spare_hosts=None)
        elif models:
            best, floor = self._furthest(models)
            goal = Goal.within_reach(target, floor.trial)
            cause = floor.cause if goal.mean_wait > target else None
            if not goal.met_by(now):
                others = [model for model in models if model is not best]
                advice = self._purchase(advice, [best, *others][: self._affordable], goal)
        if advice.add_hosts == 0 and self._starts.ran.any():
            advice = self._surplus(advice, goal)
        known = self._hosts or self._run.hosts
        return reasons.explained(advice, self._starts, known, cause, fixed=not self._search)

    def _models(self) -> list[Host]:
        """The shapes that might help: first those that most waiting could use, and the largest."""
        starts, target = self._starts, self._advice.target_wait
        too_slow = self._now.mean_wait > target
        if not (too_slow or self._now.unplaceable):
            return []
        models = shapes(self._hosts or self._run.hosts, starts.kinds)[:_SHAPES_SEEN]
        if not self._hosts:
            label = (self._run.settings.pool_attribute, self._advice.pool)
            models = [host._replace(attributes=(label, *host.attributes)) for host in models]
        waited = np.where(starts.ran, too_slow * (starts.start - starts.submit), target + 1)
        helped = {model: waited @ starts.runs_on(copies(model, 1)[0]) for model in models}
        models.sort(key=lambda model: (helped[model], model.resources.cpus), reverse=True)
        return [model for model in models if helped[model]][:_SHAPES_TRIED] or models[:too_slow]

    def _furthest(self, models: Sequence[Host]) -> tuple[Host, _Result]:
        """The first shape that leaves nothing to wish for, or else the nearest."""
        floors, target = {}, self._advice.target_wait
        for model in models:
            floors[model] = self._floor(model)
            if Goal(target, 0).met_by(floors[model].trial):
                break

        def badness(model: Host) -> tuple[int, float]:
            return floors[model].trial.unplaceable, max(floors[model].trial.mean_wait, target)

        best = min(floors, key=badness)
        return best, floors[best]

    def _floor(self, model: Host) -> _Result:
        """The run with ample hosts. Jobs that wait for others may bunch up, and need more."""
        count = self._starts.ample(copies(model, 1)[0], self._starts.submit)
        while (result := self._result(model, count)).ample > count:
            if Goal(self._advice.target_wait, 0).met_by(result.trial):
                break
            count = max(result.ample, 2 * count)
        return result

    def _purchase(self, advice: Advice, models: Sequence[Host], goal: Goal) -> Advice:
        found = {
            model: self._narrowed(model, goal, self._now, floor)
            for model in models
            if goal.met_by(floor := self._floor(model).trial)
        }
        best, *rest = sorted(found, key=lambda model: (found[model][-1].add_hosts, model.resources))
        now, *rungs = found[best]
        return replace(
            advice,
            add_hosts=rungs[-1].add_hosts,
            like=best.name,
            # A wait that leaves jobs out would look as good as the advised one.
            trials=(now, *(one for one in rungs if one.unplaceable <= goal.unplaceable)),
            alternatives=tuple(
                Purchase(model.name, size_of(model), found[model][-1].add_hosts) for model in rest
            ),
        )

    def _surplus(self, advice: Advice, goal: Goal) -> Advice:
        model = model_host(self._hosts, None)
        alike = hosts_like(model, self._hosts, self._run.settings.pool_attribute)
        most = min(len(alike), len(self._hosts) - 1)
        if most and not self._affordable:
            return replace(advice, spare_hosts=None)
        fewest = self._narrowed(model, goal, Trial(-most - 1, 0, 0, 0), self._now)[-1]
        if not fewest.add_hosts:
            return advice
        trials = fewest, self._now
        return replace(advice, like=model.name, spare_hosts=-fewest.add_hosts, trials=trials)

    def _narrowed(self, model: Host, goal: Goal, short: Trial, enough: Trial) -> tuple[Trial, ...]:
        """Halves the range. Gives the trials that fell short, then the one just above them."""
        misses = [short]
        while enough.add_hosts - misses[-1].add_hosts > 1:
            middles = _middles(misses[-1].add_hosts, enough.add_hosts)
            trial = self._result(model, next(middles), middles).trial
            if goal.met_by(trial):
                enough = trial
            else:
                misses.append(trial)
        return *misses, enough

    def _result(self, model: Host, more: int, later: Iterable[int] = ()) -> _Result:
        """Idle cores try what may be needed later, so their number never changes the answer."""
        assert self._search
        if (model, more) not in self._results:
            rerun, cluster, workers = self._search.rerun, self._run.hosts, self._search.workers
            untried = (count for count in later if (model, count) not in self._results)
            counts = [more, *islice(untried, workers - 1)]
            attribute = self._run.settings.pool_attribute
            work = partial(_try, rerun, cluster, attribute, self._advice.pool, model)
            progress = self._search.announce([len(cluster) + count for count in counts])
            for result in in_parallel(work, counts, progress, workers):
                self._results[model, result.trial.add_hosts] = result
        return self._results[model, more]


def _middles(low: int, high: int) -> Iterator[int]:
    """Every count that halving the range could try, soonest first."""
    ranges = deque([(low, high)])
    while ranges:
        low, high = ranges.popleft()
        if high - low > 1:
            yield (middle := (low + high) // 2)
            ranges += (low, middle), (middle, high)
