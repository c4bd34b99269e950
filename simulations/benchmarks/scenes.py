"""Large states of the engine, and the time that one event takes in each."""

import gc
import resource
from collections.abc import Iterator
from itertools import cycle, filterfalse, islice
from pathlib import Path
from random import Random
from statistics import median
from typing import NamedTuple

from placement.actions import Kill, Launch, ReportCycle, Timer
from placement.model.constraints import Constraint
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources
from placement.packing.table import load_kernel
from placement.settings import Rebalancer, Settings, Window
from simulations.benchmarks.figures import BenchmarkError
from simulations.benchmarks.rig import Rig
from simulations.benchmarks.workbench import peak_megabytes
from simulations.traces.hosts import read_hosts
from simulations.traces.jobs import read_jobs

USERS = 1000
_WINDOW = Window().max
_CYCLES = 11
"""With the first, they pass in less time than offers are held."""
_PASSES = 5
_TASKS_PER_HOST = 10


class Cycles(NamedTuple):
    seconds: float
    slowest: float
    with_events: float
    """With the submissions, starts, ends and returning offers of a cycle's thousand jobs."""
    first: float
    """The first cycle, which also indexes every offer."""
    megabytes: float


class _Queue:
    """An instance's hosts on offer, and a steady state: a window's jobs come and go each cycle."""

    def __init__(self, instance: Path, waiting: int, parked: int = 0, teams: int = 0) -> None:
        load_kernel()
        self._rig = Rig(read_hosts(instance / "hosts.csv"), _with_teams(teams))
        self._jobs = _endless_jobs(instance, self._rig)
        self._rig.submit(
            job._replace(constraints=(Constraint.parse(f"rack=none-{number % 100}"),))
            for number, job in enumerate(islice(self._jobs, parked))
        )
        for _ in range(waiting // _WINDOW):
            self._rig.submit(islice(self._jobs, _WINDOW))
        [pool] = self._rig.engine.view.pools(self._rig.now)
        if (pool.queued, pool.parked) != (waiting, parked):
            raise BenchmarkError(f"{pool.queued:,} jobs are queued and {pool.parked:,} parked")

    def cycle(self) -> tuple[float, float]:
        rig, before = self._rig, self._rig.seconds
        seconds, actions = rig.fire(Timer.CYCLE, after=1)
        reports = [action for action in actions if isinstance(action, ReportCycle)]
        if [(report.considered, report.placed) for report in reports] != [(_WINDOW, _WINDOW)]:
            raise BenchmarkError(f"a cycle did not place its whole window: {reports}")
        rig.finish(leaving=_WINDOW)
        rig.submit(islice(self._jobs, _WINDOW))
        return seconds, rig.seconds - before


def time_cycles(instance: Path, waiting: int, *parked: int) -> list[Cycles]:
    """One engine for each number of parked jobs."""
    return _in_turn([_Queue(instance, waiting, count) for count in parked])


def time_teams(instance: Path, waiting: int, *teams: int) -> list[Cycles]:
    """One engine for each number of teams."""
    return _in_turn([_Queue(instance, waiting, teams=count) for count in teams])


def _with_teams(count: int) -> Settings:
    """The users in so many teams, each with a weight, and a guarantee that a few jobs fill."""
    teams = {
        f"team-{number}": {
            "members": [f"user-{user}" for user in range(number, USERS, count)],
            "weight": 1 + number % 3,
            "guarantee": {"cpus": 64},
        }
        for number in range(count)
    }
    return Settings.model_validate({"teams": teams})


def _in_turn(queues: list[_Queue]) -> list[Cycles]:
    times: dict[_Queue, list[tuple[float, float]]] = {queue: [] for queue in queues}
    for _ in range(1 + _CYCLES):
        for queue in queues:
            if len(queues) > 1:
                gc.collect()  # They share a heap, so a full collection is the cost of neither.
            times[queue].append(queue.cycle())
    megabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    results = []
    for (first, _), *rest in times.values():
        alone, with_events = zip(*rest, strict=True)
        results.append(Cycles(median(alone), max(alone), median(with_events), first, megabytes))
    return results


def time_gang(instance: Path, members: int, unique: bool) -> tuple[float, float]:
    """The cycle that launches a gang, and one that launches as many like jobs. They take turns."""
    load_kernel()
    rig, need = Rig(read_hosts(instance / "hosts.csv")), Resources.of(2, 4096)
    times: tuple[list[float], list[float]] = [], []
    for turn in range(1 + _PASSES):
        gang = [Job(f"gang-{turn}", need, gang=members, gang_unique=unique)]
        singles = [Job(f"job-{turn}-{n}", need) for n in range(members)]
        for jobs, its_times in zip((gang, singles), times, strict=True):
            rig.submit(jobs)
            gc.collect()
            seconds, actions = rig.fire(Timer.CYCLE, after=1)
            launched = sum(len(action.tasks) for action in actions if isinstance(action, Launch))
            if launched != members:
                raise BenchmarkError(f"a cycle launched {launched:,} tasks of {members:,}")
            its_times.append(seconds)
            rig.finish(leaving=0)
    return median(times[0][1:]), median(times[1][1:])


def time_rebalancer(hosts: int) -> tuple[float, int]:
    """A tenth of the users fill the cluster, and then the others come. Returns time and victims."""
    random, task = Random(1), Resources.of(2, 8192)
    whole = Resources(task.cpus * _TASKS_PER_HOST, task.mem * _TASKS_PER_HOST)
    rig, early = Rig([Host(f"host-{n}", whole) for n in range(hosts)]), USERS // 10
    tasks = hosts * _TASKS_PER_HOST
    owners = random.choices(range(early), [1 / rank for rank in range(1, early + 1)], k=tasks)
    rig.submit(
        Job(f"running-{n}", task._replace(mem=random.randint(task.mem // 2, task.mem)), f"user-{u}")
        for n, u in enumerate(owners)
    )
    for _ in range(-(-tasks // _WINDOW)):
        rig.fire(Timer.CYCLE, after=1)
    if rig.engine.view.waiting():
        raise BenchmarkError("the cluster did not fill up")
    rig.submit(
        Job(f"waiting-{n}", Resources.of(random.randint(1, 8), 8192), f"user-{user}")
        for n, user in enumerate(random.choices(range(early, USERS), k=hosts))
    )
    passes = []
    for _ in range(_PASSES):
        rig.fire(Timer.CYCLE, after=1)
        rig.fire(Timer.REBALANCE, after=Rebalancer().patience)
        seconds, actions = rig.fire(Timer.CYCLE, after=0)
        passes.append((seconds, sum(isinstance(action, Kill) for action in actions)))
    if not all(victims for _, victims in passes):
        raise BenchmarkError("a pass of the rebalancer preempted nothing")
    return sorted(passes)[_PASSES // 2]


def _endless_jobs(instance: Path, rig: Rig) -> Iterator[Job]:
    """The sizes that fit a host, over and over. Each job has objects of its own, as over HTTP."""
    jobs = (entry.job for entry in read_jobs(instance / "jobs.csv", timed=False).jobs)
    for number, job in enumerate(cycle(filterfalse(rig.engine.view.no_host_for, jobs))):
        size = job.resources.amounts()
        need = Resources.of(size["cpus"], size["mem"])
        yield Job(f"job-{number}", need, f"user-{number % USERS}", f"work --part {number}")
