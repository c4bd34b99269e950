from placement.model.constraints import Constraint
from placement.model.resources import Resources
from simulations.capacity.shortfall import Waiting, shortfall
from tests.fixtures.traces import entry, host


def full(name, **size):
    made = host(name, **size)
    return made._replace(used=made.resources)


def jobs(count, why="", shut_out=False, **fields):
    return Waiting(entry("j", **fields).job, count, why, shut_out)


def purchases(answer):
    return [(one.like, one.hosts, one.places) for one in answer.purchases]


def test_each_shape_is_counted_by_packing_and_not_by_division():
    answer = shortfall([full("small"), full("twin"), full("large", cpus=9)], [], [jobs(12, cpus=3)])
    assert purchases(answer) == [("large", 4, 12), ("small", 12, 12)]
    assert "Add 4 hosts like large (9 cpus, 4 GB) to place all of them." in answer.sentences()


def test_free_room_is_used_first_and_only_unwanted_hosts_are_idle():
    half = host("half")._replace(used=Resources.of(cpus=2))
    answer = shortfall([half, host("empty"), host("tiny", cpus=1)], [], [jobs(5, cpus=2)])
    assert (answer.without_room, answer.idle) == (2, ("tiny",))
    assert purchases(answer) == [("half", 1, 2)]


def test_a_shape_counts_only_for_the_jobs_that_may_use_it():
    picky = jobs(2, cpus=4, constraints=(Constraint.parse("disk=ssd"),), pool="batch")
    hosts = [full("slow", disk="hdd", pool="batch"), full("fast", disk="ssd", pool="batch")]
    answer = shortfall(hosts, [], [picky, jobs(1, cpus=4, pool="batch"), jobs(1, gpus=1)])
    assert purchases(answer) == [("fast", 3, 3), ("slow", 1, 1)]


def test_a_gang_counts_every_member():
    answer = shortfall([host("a"), host("b")], [], [jobs(3, gang=2, gang_unique=True, cpus=3)])
    assert (purchases(answer), answer.idle) == ([("a", 4, 2)], ())


def test_a_gang_needs_hosts_only_for_the_members_that_lack_room():
    answer = shortfall([host("a"), host("b"), full("c")], [], [jobs(1, gang=3, cpus=4)])
    assert purchases(answer) == [("a", 1, 1)]


def test_the_engine_has_the_last_word_on_room():
    refused = shortfall([host()], [], [jobs(1, "A plugin refuses it.", shut_out=True)])
    assert refused.sentences()[0] == "There is no room for the 1 waiting job."
    paused = shortfall([host()], [], [jobs(1, "Its pool is paused.")])
    assert paused.sentences()[0] == "1 waiting job would fit in what is free. Its pool is paused."


def test_a_closed_host_has_no_room_but_is_a_shape():
    answer = shortfall([], [host()], [jobs(5, cpus=2)])
    assert (purchases(answer), answer.idle) == ([("h", 3, 5)], ())


def test_jobs_that_hosts_would_not_help_are_said_to_be_so():
    assert "No host of a known shape" in shortfall([host()], [], [jobs(1, cpus=5)]).sentences()[1]
    assert "would not help 2 jobs" in shortfall([host()], [], [], held_back=2).sentences()[0]
    assert shortfall([host()], [], []).sentences() == ["No job is waiting.", "Idle: h."]


def test_a_huge_queue_is_sampled_and_scaled():
    answer = shortfall([full("a", cpus=10)], [], [jobs(30_000)])
    assert (answer.sampled, purchases(answer)) == (True, [("a", 3000, 30_000)])
