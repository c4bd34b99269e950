"""The kinds of host that a cluster has, and the same cluster with more or fewer of one kind."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from placement.errors import InputError
from placement.model.constraints import Constraint, GroupRule, Operator
from placement.model.devices import number_of
from placement.model.hosts import HOSTNAME, Host
from placement.model.jobs import DEFAULT_POOL, Job
from placement.model.units import format_amount
from simulations.traces.trace import PARTITION


def pool_of(host: Host, pool_attribute: str) -> str:
    return next(iter(host.values(pool_attribute)), DEFAULT_POOL)


def shapes(hosts: Sequence[Host], jobs: Iterable[Job]) -> list[Host]:
    """One host of each kind."""
    return [kind[0] for kind in kinds(hosts, jobs)]


def kinds(hosts: Sequence[Host], jobs: Iterable[Job]) -> list[list[Host]]:
    """The hosts by size, and by all else that the jobs tell apart. Commonest first."""
    tests: set[Constraint] = set()
    attributes = set()
    for job in jobs:
        tests.update(job.constraints)
        attributes.add(job.gang_same)
        if job.group and job.group.rule is GroupRule.SAME:
            attributes.add(job.group.attribute)
    hard = [test for test in tests if not test.soft]
    # A copy's name may match a pattern, but it never equals a known name.
    patterns = [test for test in hard if test.operator is Operator.MATCHES]
    attributes.update(test.attribute for test in hard)
    asked = [name for name in attributes if name.lower() != HOSTNAME]
    alike: dict[object, list[Host]] = {}
    for host in hosts:
        kind = host.resources, *map(host.values, asked), *(test.allows(host) for test in patterns)
        alike.setdefault(kind, []).append(host)
    return sorted(alike.values(), key=len, reverse=True)


def copies(model: Host, count: int, beside: Iterable[Host] = ()) -> list[Host]:
    taken = {host.name for host in beside}
    names = (f"{model.name}+{n + 1}" for n in range(count + len(taken)))
    free = islice((name for name in names if name not in taken), count)
    return [Host(name, model.resources, model.attributes) for name in free]


def could_run(job: Job, host: Host) -> bool:
    """Whether one task of the job could, if the host were empty."""
    return host.resources.covers(job.resources) and all(
        test.soft or test.allows(host) for test in job.constraints
    )


def size_of(host: Host) -> dict[str, float]:
    """Without the single devices, which its gpus include."""
    amounts = host.resources.amounts()
    return {name: amount for name, amount in amounts.items() if amount and number_of(name) is None}


def described(like: str, size: dict[str, float]) -> str:
    """`like node-1 (8 cpus, 32 GB)`."""
    shown = (format_amount(name, amount) for name, amount in size.items() if name != "ports")
    return f"like {like} ({', '.join(shown)})"


def model_host(hosts: Sequence[Host], like: str | None) -> Host:
    """The named host, or else one of the commonest kind."""
    if like is None:
        [(kind, _)] = Counter(map(_kind, hosts)).most_common(1)
        return next(host for host in hosts if _kind(host) == kind)
    if named := [host for host in hosts if host.name == like]:
        return named[0]
    raise InputError(f"--like: there is no host named {like}")


def hosts_like(model: Host, hosts: Iterable[Host], pool_attribute: str) -> list[Host]:
    """Those of its size, partitions and pool, which can stand in for each other."""
    kind = _kind(model), pool_of(model, pool_attribute)
    return [host for host in hosts if (_kind(host), pool_of(host, pool_attribute)) == kind]


def _kind(host: Host) -> object:
    return host.resources, host.values(PARTITION)


def resized(hosts: Sequence[Host], more: int, model: Host, pool_attribute: str) -> list[Host]:
    """With copies of the model, or without the last hosts like it."""
    if more >= 0:
        return [*hosts, *copies(model, more, hosts)]
    alike = [host.name for host in hosts_like(model, hosts, pool_attribute)]
    if -more > len(alike) or -more == len(hosts):
        raise InputError(
            f"--add-hosts: cannot take away {-more}: {len(alike)} of {len(hosts)} hosts are like "
            f"{model.name}, and one host must remain"
        )
    gone = set(alike[more:])
    return [host for host in hosts if host.name not in gone]
