"""The packer on its own: hosts and jobs in, assignments and reasons out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.phrases import RuledOut
from placement.model.resources import Resources, total
from placement.packing.passes import Pass, PoolProblem
from placement.settings import FitnessName


class Packing:
    """Where each job went."""

    def __init__(self, passes: Sequence[Pass]) -> None:
        self._passes = passes
        self.assignments: dict[str, str] = {}
        """The host's name, by the id of each placed job."""
        for one in passes:
            self.assignments.update(one.assignments())
        self.hosts_used = sum(one.hosts_used() for one in passes)
        self.utilization = _fractions(
            total(one.placed() for one in passes), total(one.problem.offered for one in passes)
        )
        """By resource: what the placed jobs take of what was free. Always has cpus, mem, gpus."""

    def why(self, job_id: str) -> list[RuledOut]:
        """What ruled out the hosts of an unplaced job's pool. Empty for a placed job."""
        for one in self._passes:
            if job_id in one.problem.positions:
                return one.why(one.problem.positions[job_id])
        raise InputError(f"job {job_id}: it was not among the jobs packed")


class Problem:
    """Hosts and jobs as arrays. It can be packed again and again, each time from the start."""

    def __init__(
        self, hosts: Sequence[Host], jobs: Sequence[Job], pool_attribute: str = "pool"
    ) -> None:
        _refuse_repeats("host", [host.name for host in hosts])
        _refuse_repeats("job", [job.id for job in jobs])
        pools: Mapping[str, tuple[list[Host], list[Job]]] = defaultdict(lambda: ([], []))
        for host in hosts:
            named = host.values(pool_attribute) if host.attributes else ()
            pools[named[0] if named else DEFAULT_POOL][0].append(host)
        for job in jobs:
            pools[job.pool][1].append(job)
        self._pools = {name: PoolProblem(*members) for name, members in pools.items()}

    def pack(
        self, fitness: FitnessName, by_pool: Mapping[str, FitnessName] | None = None
    ) -> Packing:
        own = by_pool or {}
        return Packing([Pass(pool, own.get(name, fitness)) for name, pool in self._pools.items()])


def pack(hosts: Sequence[Host], jobs: Sequence[Job], fitness: FitnessName = "best-fit") -> Packing:
    """Give each job, in order, the fittest host of its pool that has room and meets its rules."""
    return Problem(hosts, jobs).pack(fitness)


def _fractions(part: Resources, whole: Resources) -> dict[str, float]:
    taken = part.amounts()
    return {
        name: taken.get(name, 0) / amount if amount else 0.0
        for name, amount in whole.amounts().items()
        if amount or name in ("cpus", "mem", "gpus")
    }


def _refuse_repeats(kind: str, names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"{kind} {Counter(names).most_common(1)[0][0]}: it is listed twice")
