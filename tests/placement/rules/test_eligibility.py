"""No policy, and no way of making room, breaks a hard rule or strands a job."""

from collections import Counter
from random import Random

import pytest

from placement import actions, events
from placement.model.constraints import Group, GroupRule
from placement.plugins import ConstraintPlugin
from tests.fixtures.cluster import Cluster, job

# Each constraint beside its meaning, so that the engine is not its own judge.
CONSTRAINTS = {
    "": lambda name, host: True,
    "rack=a": lambda name, host: host.get("rack") == "a",
    "rack!=a": lambda name, host: host.get("rack") != "a",
    "rack in b,c": lambda name, host: host.get("rack") in ("b", "c"),
    "hostname~h[012]": lambda name, host: name in ("h0", "h1", "h2"),
    "generation>=2": lambda name, host: int(host["generation"]) >= 2,
}
GROUPS = [
    Group("apart", GroupRule.UNIQUE),
    Group("racks", GroupRule.UNIQUE, "rack"),
    Group("even", GroupRule.BALANCED, "rack"),
    Group("together", GroupRule.SAME, "rack"),
    Group("wish", GroupRule.BALANCED, "rack", soft=True),
]
POLICIES = ["window", "lookahead", "fcfs", "greedy", "easy"]
CLOSES_AT, REOPENS_AT = 600, 900


class BobOffH1(ConstraintPlugin):
    def applies_to(self, job):
        return job.user == "bob"

    def refuse(self, job, host):
        return "not for bob" if host.name == "h1" else None


class Audited(Cluster):
    """Checks each task against the rules, as it is launched and as room is made for it."""

    def __init__(self, **settings):
        self.placed, self.cordoned, self.stopped = {}, set(), set()
        super().__init__([BobOffH1()], **settings)

    def send(self, event):
        answer = super().send(event)
        for record in (action.record for action in answer if isinstance(action, actions.Save)):
            attempt = record.live_attempt
            if attempt is None:
                self.placed.pop(record.job.id, None)
            elif record.job.id not in self.placed:
                self.check(record.job, attempt.host)
                self.placed[record.job.id] = attempt.host
            elif attempt.stop and attempt.stop.for_job and attempt.task_id not in self.stopped:
                self.stopped.add(attempt.task_id)
                assert self.could_use(self.records[attempt.stop.for_job].job, attempt.host)
        return answer

    def could_use(self, one, name):
        size, attributes = self.hosts[name]
        closing = name in self.maintenance and self.now < REOPENS_AT
        return (
            size.covers(one.resources)
            and CONSTRAINTS[one.name](name, attributes)
            and name not in self.cordoned
            and (one.user, name) != ("bob", "h1")
            and not (closing and self.now + (one.max_runtime or 1e-6) > CLOSES_AT)
            and (not one.group or one.group.soft or self.value(one.group, name) is not None)
        )

    def value(self, group, name):
        return {"hostname": name, **self.hosts[name][1]}.get(group.attribute)

    def check(self, one, host):
        assert self.could_use(one, host)
        others = [(self.records[job_id].job, name) for job_id, name in self.placed.items()]
        assert not any(name == host and (one.exclusive or o.exclusive) for o, name in others)
        group = one.group
        if group and not group.soft:
            peers = (name for o, name in others if (o.user, o.group) == (one.user, group))
            crowds, here = Counter(self.value(group, n) for n in peers), self.value(group, host)
            if group.rule is GroupRule.UNIQUE:
                assert not crowds[here]
            elif group.rule is GroupRule.SAME:
                assert set(crowds) <= {here}


def random_job(random, number):
    where = random.choice(["", "", *CONSTRAINTS])
    return job(
        f"j{number}",
        random.choice([1, 1, 1, 2, 4]),
        name=where,
        where=where,
        prefer=random.choice(["", *CONSTRAINTS]),
        user=random.choice(["alice", "bob", "carol"] if number > 15 else ["alice"]),
        group=random.choice([None] * 5 + GROUPS),
        exclusive=random.random() < 0.08,
        max_runtime=random.choice([None, 200, 700]),
        max_attempts=100,
    )


def random_cluster(random, policy):
    cluster = Audited(
        policy=policy,
        fitness=random.choice(["aligned", "best-fit", "spread"]),
        ranking=random.choice(["dru", "dru", "fifo"]),
        window={"max": random.choice([4, 1000])},
        backfill={"reclaim_after": 20},
        rebalancer={"patience": 5, "waste": 1},
        offers={"hold": 1000},
    )
    for number in range(random.randint(2, 5)):
        rack = {"rack": random.choice("abc")} if random.random() < 0.9 else {}
        size, generation = random.choice([2, 4, 4, 8]), random.choice("123")
        cluster.add_host(f"h{number}", size, generation=generation, **rack)
    if random.random() < 0.4:
        cluster.plan_maintenance("h0", CLOSES_AT, REOPENS_AT)
    return cluster


def disturb(random, cluster):
    cluster.answers_kills = random.random() < 0.7
    live, roll = sorted(cluster.live()), random.random()
    if live and roll < 0.5:
        cluster.finish(random.choice(live))
    elif live and roll < 0.6:
        cluster.fail(random.choice(live))
    elif roll > 0.9:
        name = random.choice(sorted(cluster.hosts))
        cluster.cordoned ^= {name}
        cluster.send(events.HostCordoned(name, name in cluster.cordoned, random.random() < 0.5))
    cluster.wait(random.choice([0, 3, 20, 45]))


def run(policy, seed):
    random = Random(seed)
    cluster = random_cluster(random, policy)
    for first in range(0, 40, 4):
        cluster.submit(*(random_job(random, first + n) for n in range(4)))
        for _ in range(2):
            disturb(random, cluster)
    cluster.answers_kills = True
    cluster.wait(max(0, REOPENS_AT - cluster.now) + 40)
    while live := cluster.live():
        cluster.finish(*live)
        cluster.wait(40)

    for waiting in cluster.view.waiting():
        assert not any(cluster.could_use(waiting, name) for name in cluster.hosts), waiting
        assert "no host can take it" in cluster.why(waiting.id).summary
    assert cluster.view.counters().flush_rescues == 0
    return Counter(cluster.view.counters().preemptions)


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 18), marks=pytest.mark.slow)])
@pytest.mark.parametrize("policy", POLICIES)
def test_every_rule_holds_and_every_placeable_job_runs_without_the_flush(policy, seeds):
    preemptions = sum((run(policy, seed) for seed in seeds), Counter())
    claims = {"reclaim", "rebalance"} if policy in ("window", "lookahead") else set()
    assert preemptions.keys() == {"drain", *claims}
