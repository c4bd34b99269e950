"""The planner skips jobs by many shortcuts, and `why` by none. So each checks the other."""

from random import Random

import pytest

from placement.model.constraints import Group, GroupRule
from tests.fixtures.cluster import Cluster, job

GROUPS = [
    Group("apart", GroupRule.UNIQUE),
    Group("even", GroupRule.BALANCED, "rack"),
    Group("near", GroupRule.SAME, "rack"),
    Group("few", max_running=2),
]
WISHES = [
    *({"gpus": gpus} for gpus in (0.3, 0.6, 1, 2)),
    *({"group": group} for group in GROUPS),
    *({"max_runtime": seconds} for seconds in (100, 5000)),
    {"disk": 3},
    {"scalars": {"licence": 1}},
    {"where": "rack=r0"},
    {"prefer": "rack=r1"},
    {"exclusive": True},
    {"backfill": False},
    {"priority": 70},
    {"expected_runtime": 30},
]
ABOUT_TO_START = "There is room, and it is tried", "It is next"
GANGS = [{"gang": 2}, {"gang": 3, "gang_unique": True}, {"gang": 2, "gang_same": "rack"}]


def random_cluster(random):
    cluster = Cluster(
        policy="greedy",
        window={"max": random.choice([4, 1000])},
        quotas=random.choice([{}, {"ann": {"cpus": 6}}]),
        teams=random.choice([{}, {"lab": {"members": ["ann", "bob"], "guarantee": {"cpus": 8}}}]),
    )
    for number in range(random.randint(2, 7)):
        shared, plain = random.choice([(0, 0), (0, 0), (2, 0), (0, 2), (1, 1)])
        cluster.add_host(
            f"h{number}",
            random.choice([4, 8]),
            random.choice([8, 16]),
            gpus=shared + plain,
            disk=random.choice([0, 8]),
            scalars={f"gpu{n}": 1 for n in range(shared)} | {"licence": random.choice([0, 1])},
            rack=f"r{number % 2}",
        )
    return cluster


def random_job(random, job_id):
    fields = {"user": random.choice(["ann", "bob", "cat"]), "max_attempts": 2}
    for wish in random.sample(WISHES, random.choice([0, 1, 1, 2])):
        fields |= wish
    if "group" not in fields and random.random() < 0.15:
        fields |= random.choice(GANGS)
    return job(job_id, random.choice([1, 1, 2, 4]), random.choice([1, 2, 8]), **fields)


@pytest.mark.parametrize("seed", range(8))
def test_under_greedy_no_job_waits_that_why_says_has_room(seed):
    random = Random(seed)
    cluster = random_cluster(random)
    for step in range(4):
        count = random.choice([1, 3, 5, 5, 8, 8, 8, 40])
        cluster.submit(*(random_job(random, f"j{step}-{n}") for n in range(count)))
        for job_id in [*cluster.live()]:
            if job_id in cluster.live() and random.random() < 0.3:
                random.choice([cluster.finish, cluster.finish, cluster.fail])(job_id)
        cluster.wait(random.choice([0, 20, 70]))
        whys = filter(None, map(cluster.why, cluster.records))
        assert not [why for why in whys if why.summary.startswith(ABOUT_TO_START)]
