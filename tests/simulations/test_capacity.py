from placement.model.constraints import Constraint
from placement.model.resources import Resources
from simulations.capacity import advise
from tests.fixtures.traces import entry, host


def full(name, **size):
    made = host(name, **size)
    return made._replace(used=made.resources)


def jobs(count, prefix="j", **fields):
    return [entry(f"{prefix}{number}", **fields).job for number in range(count)]


def purchases(advice):
    return [(one.like, one.hosts, one.places) for one in advice.purchases]


def test_each_shape_is_counted_by_packing_and_not_by_division():
    advice = advise([full("small"), full("twin"), full("large", cpus=9)], jobs(12, cpus=3))
    assert purchases(advice) == [("large", 4, 12), ("small", 12, 12)]
    assert "Add 4 hosts like large (9 cpus, 4 GB) to place all of them." in advice.sentences()


def test_free_room_is_used_first_and_only_unwanted_hosts_are_idle():
    half = host("half")._replace(used=Resources.of(cpus=2))
    advice = advise([half, host("empty"), host("tiny", cpus=1)], jobs(5, cpus=2))
    assert (advice.without_room, advice.idle) == (2, ("tiny",))
    assert purchases(advice) == [("half", 1, 2)]


def test_a_shape_counts_only_for_the_jobs_that_may_use_it():
    picky = jobs(2, "picky", cpus=4, constraints=(Constraint.parse("disk=ssd"),), pool="batch")
    hosts = [full("slow", disk="hdd", pool="batch"), full("fast", disk="ssd", pool="batch")]
    advice = advise(hosts, picky + jobs(1, cpus=4, pool="batch") + jobs(1, "gpu", gpus=1))
    assert purchases(advice) == [("fast", 3, 3), ("slow", 1, 1)]


def test_jobs_that_no_shape_takes_are_said_to_be_so():
    assert "No host of a known shape" in advise([host()], jobs(1, cpus=5)).sentences()[1]
    assert advise([host()], []).sentences() == ["No job is waiting.", "Idle: h."]


def test_a_huge_queue_is_sampled_and_scaled():
    advice = advise([full("a", cpus=10)], jobs(30_000))
    assert (advice.sampled, purchases(advice)) == (True, [("a", 3000, 30_000)])
