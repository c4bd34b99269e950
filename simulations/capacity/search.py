"""The fewest hosts that keep each pool's mean wait under a target, found by simulating."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from placement.model.hosts import Host
from simulations.capacity import reasons
from simulations.capacity.estimate import Estimate
from simulations.capacity.history import Cause, Histories, History
from simulations.capacity.shapes import copies, model_host, pool_of, resized, shapes, size_of
from simulations.results.advice import Advice, Purchase, Trial
from simulations.results.run import Run
from simulations.traces.trace import Trace

Rerun = Callable[[Trace, Sequence[Host]], Run]

BUDGET = 6400
"""How many tasks and hosts the quick search may simulate, over all its runs."""
_FEWEST_RUNS, _MOST_RUNS = 5, 32
"""With fewer runs than that, a search would seldom end, so it is not begun."""
_SHAPES_SEEN, _SHAPES_TRIED = 32, 6
_GUIDED_RUNS = 4
"""The estimate picks this many runs of a search. After that the range is halved."""
_POINTS, _POINTS_IN_FULL = 4, 12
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


def advise(run: Run, target: float, rerun: Rerun | None, *, full: bool = False) -> list[Advice]:
    """Without `rerun`, and once the budget is spent, waits are estimated. `full` has no budget."""
    size = len(run.hosts) + sum(entry.job.gang for entry in run.trace.jobs[:BUDGET])
    affordable = min(BUDGET // size, _MOST_RUNS)
    runs = math.inf if full else affordable if affordable >= _FEWEST_RUNS else 0
    whole, hosts = Histories(run), defaultdict[str, list[Host]](list)
    for host in run.hosts:
        hosts[pool_of(host, run.settings.pool_attribute)].append(host)
    names = sorted({*hosts, *whole.entries})
    pools = (_Pool(whole, name, hosts[name], rerun, runs, len(names)) for name in names)
    return [pool.advice(target) for pool in pools]


class _Pool:
    def __init__(
        self,
        whole: Histories,
        name: str,
        hosts: list[Host],
        rerun: Rerun | None,
        runs: float,
        pools: int,
    ) -> None:
        self.name, self.hosts, self.history = name, hosts, History(whole, name)
        self._run, self._rerun = whole.run, rerun
        self._attribute = whole.run.settings.pool_attribute
        self.runs_left = runs if rerun else 0
        self._trace, self._cluster = replace(whole.run.trace, jobs=whole.entries[name]), hosts
        if self.runs_left and self._waits_for_other_pools():
            self._trace, self._cluster = whole.run.trace, list(whole.run.hosts)
            self.runs_left /= pools

    def advice(self, target: float) -> Advice:
        advice = Advice(self.name, 0, "", target)
        if not self.history.jobs:
            return reasons.for_unused_pool(advice, len(self.hosts))
        now = self.history.trial(0)
        goal, cause = Goal(target, now.unplaceable), None
        if not goal.met_by(now) or now.unplaceable:
            options = self._options(now, target)
            best, floor = self._furthest(options, target) or (options[0], now)
            options.sort(key=lambda option: option is not best)
            goal = Goal.within_reach(target, floor)
            cause = best.cause() if goal.mean_wait > target else None
            if not goal.met_by(now):
                advice = self._purchase(advice, options, goal)
        if not advice.add_hosts and self.history.ran.any():
            advice = self._surplus(advice, goal, now)
        return reasons.explained(
            advice, self.history, self.hosts or self._run.hosts, cause, can_rerun=bool(self._rerun)
        )

    def simulate(self, model: Host, more: int) -> History:
        assert self._rerun
        self.runs_left -= 1
        hosts = resized(self._cluster, more, model, self._attribute)
        return History(Histories(self._rerun(self._trace, hosts)), self.name)

    def _waits_for_other_pools(self) -> bool:
        """Pools share nothing else, so one that does not can be simulated alone."""
        own = {job.id for job in self.history.jobs}
        return not all(own.issuperset(job.after + job.after_any) for job in self.history.jobs)

    def _options(self, now: Trial, target: float) -> list["_Option"]:
        """The shapes worth trying, by how far and how cheaply each seems to bring waits down."""
        models = shapes(self.hosts or self._run.hosts, self.history.kinds)[:_SHAPES_SEEN]
        if not self.hosts:
            label = (self._attribute, self.name)
            models = [host._replace(attributes=(label, *host.attributes)) for host in models]
        waited = (self.history.start - self.history.submit).clip(0)
        waited[~self.history.ran] = target
        models.sort(key=lambda host: -waited @ self.history.runs_on(copies(host, 1)[0]))
        options = [_Option(self, model, now) for model in models[:_SHAPES_TRIED]]
        floors = [option.estimate.trial(option.estimate.ample) for option in options]
        least = min(floors, key=_badness)
        goal = Goal.within_reach(target, least)

        def cost(option: _Option) -> tuple[float, ...]:
            count, size = option.guess(goal, 0, option.estimate.ample), option.model.resources
            reaches = goal.met_by(option.estimate.trial(count))
            return not reaches, count, size.gpus, size.cpus, size.mem

        return sorted(options, key=cost)

    def _furthest(
        self, options: Sequence["_Option"], target: float
    ) -> tuple["_Option", Trial] | None:
        """The first shape that can meet the target, or else the nearest, with its best trial."""
        floors: dict[_Option, Trial] = {}
        for option in filter(lambda option: option.could_help(target), options):
            floors[option] = option.trial(option.estimate.ample)
            if floors[option].mean_wait <= target or self.runs_left <= _FEWEST_RUNS:
                break
        return min(floors.items(), key=lambda item: _badness(item[1]), default=None)

    def _purchase(self, advice: Advice, options: Sequence["_Option"], goal: Goal) -> Advice:
        first, *others = options
        counts = {first: first.fewest(goal, 0, first.estimate.ample)}
        for option in others:
            if self.runs_left > _FEWEST_RUNS and goal.met_by(option.trial(option.estimate.ample)):
                count = option.fewest(goal, 0, option.estimate.ample)
                if option.is_certain(count):
                    counts[option] = count
        best, *rest = sorted(counts, key=counts.__getitem__)
        count = counts[best]
        return replace(
            advice,
            add_hosts=count,
            like=best.model.name,
            estimated=not best.is_certain(count),
            trials=best.curve(count),
            alternatives=tuple(
                Purchase(option.model.name, size_of(option.model), counts[option])
                for option in rest
            ),
        )

    def _surplus(self, advice: Advice, goal: Goal, now: Trial) -> Advice:
        option = _Option(self, model_host(self.hosts, None), now)
        alike = sum(host.resources == option.model.resources for host in self.hosts)
        spare = -option.fewest(goal, -alike, 0)
        estimated = not option.is_certain(-spare, least=1 - alike)
        trials = (option.trial(-spare), now) if spare else (now,)
        like = option.model.name if spare else None
        return replace(advice, like=like, spare_hosts=spare, estimated=estimated, trials=trials)


class _Option:
    """Adding, or taking away, hosts of one shape."""

    def __init__(self, pool: _Pool, model: Host, now: Trial) -> None:
        self.model, self._pool = model, pool
        self.estimate = Estimate(pool.history, pool.hosts, model)
        self.estimate.fit(now)
        self._trials = {0: now}
        self._with_ample: History | None = None

    def trial(self, more: int) -> Trial:
        """Simulated while the budget lasts."""
        if more not in self._trials and self._pool.runs_left >= 1:
            history = self._pool.simulate(self.model, more)
            self._trials[more] = history.trial(more)
            if more == self.estimate.ample:
                self._with_ample = history
            else:
                self.estimate.fit(self._trials[more])
        return self._trials.get(more) or self.estimate.trial(more)

    def could_help(self, target: float) -> bool:
        now, floor = self._trials[0], self.estimate.trial(self.estimate.ample)
        return now.mean_wait > target or floor.unplaceable < now.unplaceable

    def cause(self) -> tuple[Cause, str]:
        if history := self._with_ample:
            return history.cause(history.start, copies(self.model, 1)[0])
        return self.estimate.cause()

    def guess(self, goal: Goal, low: int, high: int) -> int:
        def is_enough(more: int) -> bool:
            return goal.met_by(self.estimate.trial(more))

        return low + 1 + bisect_left(range(low + 1, high), True, key=is_enough)

    def fewest(self, goal: Goal, low: int, high: int) -> int:
        """A count that meets the goal where one fewer does not, given that of `high` and `low`."""
        runs = 0
        while high - low > 1 and self._pool.runs_left >= 1:
            guided = runs < _GUIDED_RUNS
            more = min(self.guess(goal, low, high), high - 1) if guided else (low + high) // 2
            low, high = (low, more) if goal.met_by(self.trial(more)) else (more, high)
            runs += 1
        return self.guess(goal, low, high)

    def is_certain(self, count: int, least: int | None = None) -> bool:
        return count in self._trials and (count == least or count - 1 in self._trials)

    def curve(self, count: int) -> tuple[Trial, ...]:
        """What each host buys, up to `count`. Estimates stand in only if none was simulated."""
        steps = _POINTS_IN_FULL if self._pool.runs_left == math.inf else _POINTS
        points = sorted({math.ceil(count * step / steps) for step in range(steps + 1)})
        for more in points:
            if self._pool.runs_left > _FEWEST_RUNS:
                self.trial(more)
        if len(self._trials) > 1:
            points = sorted({more for more in self._trials if more < count} | {count})
        return tuple(map(self.trial, points))


def _badness(trial: Trial) -> tuple[int, float]:
    return trial.unplaceable, trial.mean_wait
