import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.constraints import Constraint, Group, GroupRule
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources
from placement.planning.pack import pack, pack_pools
from tests.fixtures.packing import FITNESSES, assert_fittest, draw, draw_gpus, fitness_of
from tests.fixtures.traces import host

RULES = ["rack=r1", "rack!=r0", "rack in r1,r2", "hostname~h*7", "age>=2", "rack=none"]
GROUPS = [Group("apart", GroupRule.UNIQUE, "rack"), Group("together", GroupRule.SAME, "rack")]


def job(job_id, cpus=1, mem=128, gpus=0, needs=(), prefers=(), **fields):
    soft = (Constraint.parse(text, soft=True) for text in prefers)
    constraints = (*map(Constraint.parse, needs), *soft)
    return Job(job_id, Resources.of(cpus, mem, gpus=gpus), constraints=constraints, **fields)


def random_host(rng, number):
    attributes = ("rack", f"r{rng.randrange(4)}"), ("age", str(rng.randrange(4)))
    size = draw(rng, 20)
    used = size.least(draw(rng, 5)) if rng.random() < 0.2 else NOTHING
    return Host(f"h{number}", size, attributes, used)


def random_job(rng, number, plain, unusual):
    """Runs of usual jobs are placed in one compiled call, and the others one by one."""
    rules = [Constraint.parse(text) for text in rng.sample(RULES, rng.choice([0, 0, 1, 2]))]
    fields = {}
    if rng.random() < unusual:
        fields = rng.choice([{"exclusive": True}, {"group": rng.choice(GROUPS)}, {}])
        rules += [Constraint.parse(rng.choice(RULES), soft=True)] * rng.randrange(2)
    return Job(f"j{number}", draw(rng, 4, plain), constraints=tuple(rules), **fields)


def may_run(job, host, placed):
    """`placed` has the job and the host of each earlier placement."""
    neighbours = [other for other, where in placed if where is host]
    if any(other.exclusive for other in neighbours):
        return False
    if job.exclusive and (neighbours or host.used != NOTHING):
        return False
    if job.group:
        racks = {where.values("rack") for other, where in placed if other.group == job.group}
        if racks and (host.values("rack") in racks) != (job.group.rule is GroupRule.SAME):
            return False
    return all(rule.soft or rule.allows(host) for rule in job.constraints)


@pytest.mark.parametrize("name", FITNESSES)
@settings(max_examples=15)
@given(
    st.sampled_from([1, 2, 12, 70]), st.booleans(), st.sampled_from([0, 0.02, 0.5]), st.integers()
)
def test_each_job_in_turn_gets_the_fittest_host_that_it_may_use(name, size, plain, unusual, seed):
    rng = random.Random(seed)
    hosts = [random_host(rng, number) for number in range(size)]
    jobs = [random_job(rng, number, plain, unusual) for number in range(80)]
    packing = pack(hosts, jobs, name)
    fitness = fitness_of(name, [j.resources for j in jobs], [h.resources for h in hosts])
    free, placed = {each: each.resources.minus(each.used) for each in hosts}, []
    named = {each.name: each for each in hosts}
    for one in jobs:
        scores = {
            each: fitness(room, each.resources, one.resources)
            + 4 * sum(rule.soft and rule.allows(each) for rule in one.constraints)
            for each, room in free.items()
            if room.covers(one.resources) and may_run(one, each, placed)
        }
        chosen = named.get(packing.assignments.get(one.id))
        assert_fittest(chosen, scores, nothing=None)
        assert sum(reason.hosts for reason in packing.why(one.id)) == (0 if chosen else size)
        if chosen:
            free[chosen] = free[chosen].minus(one.resources)
            placed.append((one, chosen))
    assert packing.hosts_used == len({where for _, where in placed})


@pytest.mark.parametrize("name", FITNESSES)
def test_many_jobs_in_one_call_are_placed_as_they_would_be_one_by_one(name):
    """With enough hosts that the index is searched under a mask, and sometimes given up on."""
    rng = random.Random(1)
    hosts = [random_host(rng, number) for number in range(600)]
    jobs = [random_job(rng, number, plain=False, unusual=0) for number in range(2000)]
    singly = [each._replace(group=Group("no rule")) for each in jobs]
    assignments = pack(hosts, jobs, name).assignments
    assert assignments == pack(hosts, singly, name).assignments
    assert 1000 < len(assignments) < 2000


def test_every_job_may_have_a_constraint_of_its_own():
    hosts = [host(f"h{n}") for n in range(300)]
    jobs = [job(f"j{n}", needs=[f"hostname=h{299 - n}"]) for n in range(300)]
    assert pack(hosts, jobs).assignments == {f"j{n}": f"h{299 - n}" for n in range(300)}


def test_the_reasons_count_each_host_under_the_first_thing_that_rules_it_out():
    hosts = [host("a", zone="x"), host("b", 1, zone="y"), host("c", 8, 1024, zone="y")]
    packing = pack(hosts, [job("big", 2, 2048, needs=["zone=y"]), job("small", needs=["zone=x"])])
    assert [(reason.hosts, reason.reason) for reason in packing.why("big")] == [
        (1, "needs zone=y"),
        (1, "needs 2 cpus, most free is 1 cpu"),
        (1, "needs 2 GB, most free is 1 GB"),
    ]
    assert packing.why("small") == []
    with pytest.raises(InputError, match="job other: it was not among"):
        packing.why("other")


def test_utilization_is_of_what_was_free():
    half_used = Host("h", Resources.of(8, 1000, disk=10), used=Resources.of(4, 500))
    packing = pack([half_used], [job("a", 3, 100), job("too big", 2, 100)])
    assert packing.utilization == {"cpus": 0.75, "mem": 0.2, "disk": 0, "gpus": 0}


def test_a_job_stays_in_its_pool_and_each_pool_may_have_its_own_fitness():
    hosts = [host(f"{pool}{n}", pool=pool) for pool in "ab" for n in (1, 2)]
    jobs = [job(f"{pool}-{n}", pool=pool) for pool in "abc" for n in (1, 2)]
    packing = pack_pools(
        hosts, jobs, lambda pool, _: "spread" if pool == "b" else "best-fit", "pool"
    )
    assert packing.assignments == {"a-1": "a1", "a-2": "a1", "b-1": "b1", "b-2": "b2"}
    assert [reason.reason for reason in packing.why("c-1")] == ["no host is in pool c"]


@pytest.mark.parametrize("soft", [False, True])
def test_a_balanced_group_spreads_evenly(soft):
    hosts = [host(zone, 100, 10**5, zone=zone) for zone in "xyz"]
    group = Group("g", GroupRule.BALANCED, "zone", soft=soft)
    packing = pack(hosts, [job(f"j{n}", group=group) for n in range(6)])
    assert sorted(packing.assignments.values()) == [*"xxyyzz"]


def test_groups_of_different_users_are_different_groups():
    group = Group("g", GroupRule.UNIQUE)
    jobs = [job("a1", user="a", group=group), job("b1", user="b", group=group)]
    packing = pack([host()], [*jobs, job("a2", user="a", group=group)])
    assert list(packing.assignments) == ["a1", "b1"]
    assert "no other member" in packing.why("a2")[0].reason


@pytest.mark.parametrize("name", FITNESSES)
def test_a_gang_is_placed_whole_or_leaves_its_room_to_the_next_job(name):
    hosts = [Host(label, Resources.of(8, 1024, gpus=3)) for label in "ab"]
    jobs = [job("first", gpus=1, gang=4), job("second", gpus=1, gang=4), job("last", gpus=0.5)]
    packing = pack(hosts, jobs, name)
    assert list(packing.assignments) == ["first", "last"]
    assert len({*packing.members("first"), *packing.members("last")}) == 5
    assert packing.assignments["first"] == packing.members("first")[0].host
    assert (packing.hosts_used, packing.utilization["gpus"]) == (2, 0.75)
    assert packing.members("second") == []
    assert sum(reason.hosts for reason in packing.why("second")) == 2
    assert packing.why("second")[-1].reason == "only 1 of its 4 members fit"


def test_a_group_that_must_stay_together_begins_where_all_of_it_fits():
    together = Group("g", GroupRule.SAME)
    jobs = [job(f"j{n}", group=together) for n in range(4)]
    assert [*pack([host("two", 2), host("four", 4)], jobs).assignments.values()] == ["four"] * 4


@pytest.mark.parametrize("name", FITNESSES)
def test_two_gpus_hold_two_jobs_of_0_6_and_not_three(name):
    packing = pack(
        [Host("h", Resources.of(8, 1024, gpus=2))], [job(n, gpus=0.6) for n in "abc"], name
    )
    assert [packing.members(n) for n in "abc"] == [[("h", (0,))], [("h", (1,))], []]
    assert packing.utilization == {"cpus": 0.25, "mem": 0.25, "gpus": 0.6}
    assert [reason.hosts for reason in packing.why("c")] == [1]


@pytest.mark.parametrize("name", FITNESSES)
def test_no_device_is_overbooked_and_a_batch_takes_the_devices_that_single_jobs_would(name):
    rng = random.Random(1)
    hosts = [Host(f"h{n}", Resources.of(30, 9999, gpus=rng.choice([0, 1, 4]))) for n in range(150)]
    jobs = [job(f"j{n}", rng.randint(1, 6), gpus=draw_gpus(rng) / 1000) for n in range(600)]
    packing = pack(hosts, jobs, name)
    singly = pack(hosts, [each._replace(group=Group("no rule")) for each in jobs], name)
    booked = Counter()
    for each in jobs:
        assert packing.members(each.id) == singly.members(each.id)
        for where, devices in packing.members(each.id):
            assert len(devices) == math.ceil(each.resources.gpus / 1000)
            booked.update({(where, device): min(each.resources.gpus, 1000) for device in devices})
    assert max(booked.values()) == 1000
    assert all(device * 1000 < hosts[int(where[1:])].resources.gpus for where, device in booked)


@pytest.mark.parametrize(
    ("size", "used", "devices"),
    [
        (Resources.of(gpus=3), Resources.of(gpus=1.5), [1, 0, 0]),
        (Resources.of(gpus=2), Resources.of(scalars={"gpu0": 0.75}), [1, 1]),
        (Resources.of(scalars={"gpu4": 1}), NOTHING, [4, 4]),
        (Resources.of(gpus=1, scalars={"gpu4": 1}), NOTHING, [4, 4]),
        (Resources.of(gpus=1), Resources.of(gpus=2), []),
    ],
)
def test_a_host_may_name_its_devices_and_have_some_in_use(size, used, devices):
    halves = [Job(f"j{n}", Resources.of(gpus=0.5)) for n in range(8)]
    packing = pack([Host("h", size, used=used)], halves)
    assert [packing.members(name)[0].devices[0] for name in packing.assignments] == devices


@pytest.mark.parametrize("name", FITNESSES)
@pytest.mark.parametrize(("hosts", "jobs"), [([], []), ([host()], []), ([], [job("j")])])
def test_nothing_to_pack_is_no_error(name, hosts, jobs):
    packing = pack(hosts, jobs, name)
    assert (packing.assignments, packing.hosts_used) == ({}, 0)
    assert packing.utilization == {"cpus": 0, "mem": 0, "gpus": 0}


@pytest.mark.parametrize(
    ("hosts", "jobs", "message"),
    [
        ([host(), host()], [], "host h: it is listed twice"),
        ([], [job("j"), job("j")], "job j: it is listed twice"),
        ([host()], [Job("j", Resources(cpus=-1))], "job j: an amount is negative"),
        ([host()], [Job("j", Resources(scalars=(("x", -1),)))], "job j: an amount is negative"),
        ([Host("h", Resources(mem=-1))], [job("j")], "host h: an amount is negative"),
        ([Host("h", Resources.of(1e16))], [job("j")], r"host h: an amount is .* above 1e\+12"),
        ([host()], [job("j", mem=1e30)], r"job j: an amount is .* above 1e\+12"),
        ([host()], [job("j", gpus=1.5)], "job j: ask for whole gpus or for a part of one"),
        ([host()], [job("j", gang=0)], "job j: a gang has at least one member"),
        ([Host("h", Resources.of(gpus=999))], [job("j", gpus=0.5)], "host h: at most 256 gpus"),
        ([host()], [job("j", mem=1e13)], r"job j: an amount is .* above 1e\+12"),
    ],
)
def test_bad_input_is_refused(hosts, jobs, message):
    with pytest.raises(InputError, match=message):
        pack(hosts, jobs)
