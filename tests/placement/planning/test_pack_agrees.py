"""`pack`, the engine and `why` give one answer for the same hosts and jobs."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement import pack
from placement.events import JobsSubmitted
from placement.model.constraints import Group, GroupRule
from placement.model.devices import with_devices
from placement.planning.placer import Placer
from tests.fixtures.cluster import Cluster, job

RULES = ["", "", "", "rack=r1", "rack!=r0", "rack in r1,r2", "hostname~h*1", "rack=none"]
GROUPS = [
    Group(f"{rule}-{soft}", rule, attribute, soft=soft)
    for rule, attribute in [
        (GroupRule.UNIQUE, "hostname"),
        (GroupRule.SAME, "rack"),
        (GroupRule.BALANCED, "rack"),
    ]
    for soft in (False, True)
]
GANGS = [{}, {"gang_unique": True}, {"gang_same": "rack"}, {"gang_same": "rack", "gang_soft": True}]


def random_job(rng, number, with_gpus):
    fields = rng.choice([{}, {}, {}, {"group": rng.choice(GROUPS)}, {"prefer": rng.choice(RULES)}])
    fields["exclusive"] = rng.random() < 0.05
    if "group" not in fields and rng.random() < 0.2:
        fields |= {"gang": rng.randint(2, 4)} | rng.choice(GANGS)
    gpus = rng.choice([0, 0.25, 0.6, 1, 2]) if with_gpus else 0
    cpus, mem = rng.randint(1, 6), rng.randint(1, 6)
    return job(f"j{number:02}", cpus, mem, gpus=gpus, where=rng.choice(RULES), **fields)


def add_hosts(rng, cluster, count, with_gpus):
    for number in range(count):
        devices = {f"gpu{n}": 1 for n in range(rng.randint(1, 3) if with_gpus else 0)}
        size = rng.randint(2, 16), rng.randint(2, 16)
        cluster.add_host(f"h{number}", *size, scalars=devices, rack=f"r{rng.randrange(3)}")
    hosts = map(cluster.host, cluster.hosts)
    return [host._replace(resources=with_devices(host.resources)) for host in hosts]


@pytest.fixture(autouse=True)
def nothing_is_scarce(monkeypatch):
    """Only the engine keeps hosts and gpus for the jobs that are yet to come."""
    monkeypatch.setattr(Placer, "_choices", lambda self, need, allowed: iter([allowed]))


def by_constraint(ruled_out, one):
    own = {f"needs {constraint}" for constraint in one.constraints}
    return [reason for reason in ruled_out if reason.reason in own]


# Not `aligned`, whose prices come from the window in one and from every job in the other.
@pytest.mark.parametrize("fitness", ["best-fit", "first-fit", "spread"])
@settings(max_examples=12)
@given(st.sampled_from([1, 3, 12]), st.booleans(), st.integers())
def test_one_greedy_cycle_places_and_explains_as_pack_does(fitness, count, with_gpus, seed):
    rng = random.Random(seed)
    cluster = Cluster(policy="greedy", ranking="fifo", fitness=fitness)
    hosts = add_hosts(rng, cluster, count, with_gpus)
    jobs = [random_job(rng, number, with_gpus) for number in range(30)]
    packing = pack(hosts, jobs, fitness)

    cluster.send(JobsSubmitted(tuple(jobs)))
    while not cluster.live() and cluster.fire():
        pass
    for one in jobs:
        tasks = cluster.records[one.id].attempts
        assert [(task.host, task.devices) for task in tasks] == packing.members(one.id)

    cluster.settle()
    for one in jobs:
        if one.id not in cluster.live():
            ours, theirs = packing.why(one.id), cluster.why(one.id).ruled_out
            # The engine need not blame a host that has room for some of a gang.
            roomy = sum(each.hosts for each in ours if each.reason.endswith("members fit"))
            assert sum(each.hosts for each in ours) == count
            assert count - roomy <= sum(each.hosts for each in theirs) <= count
            assert by_constraint(ours, one) == by_constraint(theirs, one)
