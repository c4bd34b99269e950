"""Seeded synthetic clusters and workloads, with the traits that make real ones hard to schedule.

A few users submit most jobs, in bursts. Run times have a long tail, limits overestimate them, and
now and then a job needs most of a host.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from random import Random
from typing import NamedTuple

from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources, total
from simulations.traces.trace import TraceJob

_GB = 1024
_SHAPES = {
    "general": Resources.of(cpus=32, mem=128 * _GB),
    "compute": Resources.of(cpus=64, mem=128 * _GB),
    "memory": Resources.of(cpus=32, mem=256 * _GB),
    "gpu": Resources.of(cpus=32, mem=256 * _GB, gpus=4),
}
_SHAPE_WEIGHTS = {"general": 3, "compute": 1, "memory": 1}
_HOSTS_PER_RACK = 16

_CPU_WEIGHTS = {0.5: 10, 1: 35, 2: 25, 4: 17, 8: 10, 16: 3}
_BIG_CPUS = (24, 32)
_BIG_SHARE = 0.1
"""Of submissions. A big job comes alone, while small ones come in bursts."""
_GB_PER_CPU = (1, 2, 2, 4, 4, 8)
_LONGEST_RUN = 86400
_LIMITS = (300, 900, 1800, 3600, 2 * 3600, 4 * 3600, 12 * 3600, 86400, 4 * 86400)


class _Habit(NamedTuple):
    user: str
    typical_runtime: float
    typical_burst: float


def generate_hosts(count: int, seed: int, gpu_share: float = 0) -> list[Host]:
    random = Random(f"hosts {seed}")
    with_gpus = math.ceil(count * gpu_share)
    kinds = random.choices([*_SHAPE_WEIGHTS], [*_SHAPE_WEIGHTS.values()], k=count - with_gpus)
    return [
        Host(
            f"host-{index + 1:0{len(str(count))}}",
            _SHAPES[kind],
            (("kind", kind), ("rack", f"r{index // _HOSTS_PER_RACK + 1}")),
        )
        for index, kind in enumerate(kinds + ["gpu"] * with_gpus)
    ]


def generate_jobs(
    count: int, hosts: Sequence[Host], users: int, load: float, seed: int
) -> Iterator[TraceJob]:
    """Jobs that each fit a host, paced to ask for `load` of the resource most in demand."""

    def drawn() -> Iterator[TraceJob]:
        return islice(_endless_jobs(hosts, users, Random(f"jobs {seed}")), count)

    # Drawing twice from one seed gives the pace without holding every job.
    size = total(host.resources for host in hosts)
    cpus = mem = gpus = last = 0.0
    for job, submit, runtime, _ in drawn():
        cpus += runtime * job.resources.cpus / size.cpus
        mem += runtime * job.resources.mem / size.mem
        gpus += runtime * job.resources.gpus / (size.gpus or 1)
        last = submit
    stretch = max(cpus, mem, gpus) / load / (last or 1)
    for number, row in enumerate(drawn(), 1):
        job = row.job._replace(id=f"job-{number:0{len(str(count))}}")
        yield TraceJob(job, round(row.submit * stretch, 1), row.runtime)


def _endless_jobs(hosts: Sequence[Host], users: int, random: Random) -> Iterator[TraceJob]:
    """Submissions come one unit of time apart on average, and jobs have no id yet."""
    habits = [
        _Habit(f"user-{rank}", random.lognormvariate(math.log(400), 0.6), random.uniform(1, 8))
        for rank in range(1, users + 1)
    ]
    activity = list(accumulate(1 / rank for rank in range(1, users + 1)))
    time = 0.0
    while True:
        (habit,) = random.choices(habits, cum_weights=activity)
        need, alone = _draw_need(random.choice(hosts).resources, random)
        typical = habit.typical_runtime * random.lognormvariate(0, 0.8)
        for _ in range(1 if alone else 1 + int(random.expovariate(1 / habit.typical_burst))):
            runtime = min(math.ceil(typical * random.lognormvariate(0, 0.4)), _LONGEST_RUN)
            estimate = runtime * random.uniform(1.1, 3)
            limit = next(limit for limit in _LIMITS if limit >= estimate)
            yield TraceJob(Job("", need, habit.user, max_runtime=limit), time, runtime)
        time += random.expovariate(1)


def _draw_need(host: Resources, random: Random) -> tuple[Resources, bool]:
    """What a job asks for, cut to fit this host, and whether it is a big one."""
    big = random.random() < _BIG_SHARE
    (small,) = random.choices([*_CPU_WEIGHTS], [*_CPU_WEIGHTS.values()])
    cpus = random.choice(_BIG_CPUS) if big else small
    gpus = 4 if big else random.choice((0, 1, 1))
    return Resources.of(cpus, cpus * random.choice(_GB_PER_CPU) * _GB, gpus=gpus).least(host), big
