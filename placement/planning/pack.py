"""The packer on its own: hosts and jobs in, assignments and reasons out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from placement.errors import InputError
from placement.model.devices import number_of
from placement.model.hosts import Host
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.phrases import RuledOut
from placement.model.resources import Resources, total
from placement.packing.columns import all_have, column_of
from placement.planning.pack_inputs import ListedHosts, ListedJobs
from placement.planning.pack_pool import Member, PackedPool
from placement.settings import FitnessName, choose_fitness


class Packing:
    """Where each job went."""

    def __init__(self, pools: Sequence[PackedPool]) -> None:
        self._pools = pools
        self.assignments: dict[str, str] = {}
        """The host's name, by the id of each placed job. For a gang it is that of rank 0."""
        for pool in pools:
            self.assignments.update(pool.assignments())
        self.hosts_used = sum(pool.hosts_used() for pool in pools)
        self.utilization = _fractions(
            total(pool.placed() for pool in pools), total(pool.offered for pool in pools)
        )
        """By resource: what the placed jobs take of what was free. Always has cpus, mem, gpus."""

    def members(self, job_id: str) -> list[Member]:
        """The `host` and `devices` of each of a job's tasks, by rank. Empty for an unplaced job."""
        pool, position = self._find(job_id)
        return pool.members(position)

    def why(self, job_id: str) -> list[RuledOut]:
        """What ruled out the hosts of an unplaced job's pool. Empty for a placed job."""
        pool, position = self._find(job_id)
        return pool.why(position)

    def _find(self, job_id: str) -> tuple[PackedPool, int]:
        for pool in self._pools:
            if job_id in pool.jobs.positions:
                return pool, pool.jobs.positions[job_id]
        raise InputError(f"job {job_id}: it was not among the jobs packed")


def pack(
    hosts: Sequence[Host], jobs: Sequence[Job], fitness: FitnessName | Literal["auto"] = "auto"
) -> Packing:
    """Give each job, in order, the fittest host of its pool that has room and meets its rules."""
    return pack_pools(hosts, jobs, lambda pool, gpus: choose_fitness(fitness, gpus=gpus), "pool")


def pack_pools(
    hosts: Sequence[Host],
    jobs: Sequence[Job],
    fitness_for: Callable[[str, bool], FitnessName],
    pool_attribute: str,
) -> Packing:
    """`fitness_for` is given each pool's name, and whether it has gpus."""
    pools = {
        name: (ListedHosts(its_hosts), ListedJobs(its_jobs))
        for name, (its_hosts, its_jobs) in _by_pool((*hosts,), (*jobs,), pool_attribute).items()
    }
    _refuse_repeats("host", [listed.names for listed, _ in pools.values()])
    packing = Packing(
        [
            PackedPool(its_hosts, its_jobs, fitness_for(name, its_hosts.have_gpus()))
            for name, (its_hosts, its_jobs) in pools.items()
        ]
    )
    if len(packing.assignments) < len(jobs):  # Otherwise its keys have shown that all differ.
        _refuse_repeats("job", [listed.ids for _, listed in pools.values()])
    return packing


def _by_pool(
    hosts: Sequence[Host], jobs: Sequence[Job], attribute: str
) -> Mapping[str, tuple[Sequence[Host], Sequence[Job]]]:
    if not _any_has(hosts, attribute) and all_have(jobs, "pool", DEFAULT_POOL):
        return {DEFAULT_POOL: (hosts, jobs)}
    pools: Mapping[str, tuple[list[Host], list[Job]]] = defaultdict(lambda: ([], []))
    for host in hosts:
        pools[next(iter(host.values(attribute)), DEFAULT_POOL)][0].append(host)
    for job in jobs:
        pools[job.pool][1].append(job)
    return pools


def _any_has(hosts: Sequence[Host], attribute: str) -> bool:
    if all_have(hosts, "attributes", ()):
        return any(host.values(attribute) for host in hosts[:1])
    unlike = dict(zip(column_of(hosts, "attributes"), hosts, strict=True))
    return any(host.values(attribute) for host in unlike.values())


def _fractions(part: Resources, whole: Resources) -> dict[str, float]:
    taken = part.amounts()
    return {
        name: taken.get(name, 0) / amount if amount else 0.0
        for name, amount in whole.amounts().items()
        if name in ("cpus", "mem", "gpus") or (amount and number_of(name) is None)
    }


def _refuse_repeats(kind: str, by_pool: Sequence[list[str]]) -> None:
    if len(set[str]().union(*by_pool)) < sum(map(len, by_pool)):
        [(name, _)] = Counter(name for names in by_pool for name in names).most_common(1)
        raise InputError(f"{kind} {name}: it is listed twice")
