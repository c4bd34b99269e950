"""Gangs: all members start, fail and make way together."""

import pytest

from placement import Part, Resources, TaskState, actions, events
from tests.fixtures.cluster import Cluster, job, jobs_of


def on_hosts(*cpus, **settings):
    cluster = Cluster(**settings)
    for number, size in enumerate(cpus):
        cluster.add_host(f"h{number}", size, rack=f"r{number // 2}")
    return cluster


def hosts_of(cluster, job_id):
    return sorted(attempt.host for attempt in cluster.records[job_id].latest if attempt.live)


def test_two_gangs_that_do_not_both_fit_take_turns():
    cluster = on_hosts(2, 2, 2)
    cluster.submit(job("a", gang=4), job("b", gang=4))
    assert (len(hosts_of(cluster, "a")), cluster.outcomes("b")) == (4, [])
    assert cluster.why("b").summary.startswith("Only 2 of its 4 members would fit now")
    cluster.finish("a")
    assert (cluster.state("a"), len(hosts_of(cluster, "b"))) == ("succeeded", 4)


def test_members_learn_their_rank_and_meet_on_a_port_that_was_offered(cluster):
    cluster.submit(job("g", gang=2))
    cluster.offer("plain", Part(Resources.of(1, 10)))
    cluster.offer("ported", Part(Resources.of(1, 10, ports=2), ((31000, 31001),)))
    cluster.settle()
    first, second = sorted(
        (task for launch in cluster.sent(actions.Launch) for task in launch.tasks),
        key=lambda task: task.member,
    )
    assert first.parts[0].port_ranges == ((31000, 31000),) and first.ports == ()
    wanted = {"OFFERPACK_RANK": "1", "OFFERPACK_WORLD_SIZE": "2", "PET_NODE_RANK": "1"}
    wanted |= {"OFFERPACK_HOSTS": "ported,plain", "MASTER_ADDR": "ported", "MASTER_PORT": "31000"}
    assert wanted.items() <= dict(second.env).items()


@pytest.mark.parametrize(
    ("wishes", "hosts"),
    [
        ({}, ["h0", "h1", "h2"]),
        ({"gang_same": "rack"}, ["h2", "h2", "h3"]),
        ({"gang_same": "rack", "gang_unique": True, "gang_soft": True}, ["h2", "h2", "h3"]),
        ({"exclusive": True, "where": "hostname!=h0"}, ["h1", "h2", "h3"]),
    ],
)
def test_it_picks_hosts_where_all_members_fit_as_they_ask(wishes, hosts):
    cluster = on_hosts(1, 1, 2, 2)
    cluster.submit(job("g", gang=3, **wishes))
    assert hosts_of(cluster, "g") == hosts


def test_one_that_no_rack_could_hold_is_parked_until_one_can():
    cluster = on_hosts(1, 1, 2, 2)
    cluster.submit(job("g", gang=3, gang_same="rack", gang_unique=True), job("behind"))
    assert "only 2 of its 3 members on different hosts in one rack" in cluster.why("g").summary
    assert not cluster.attempt("behind").backfilled
    cluster.add_host("h4", 1, rack="r1")
    cluster.wait(2)
    assert hosts_of(cluster, "g") == ["h2", "h3", "h4"]


def test_it_guards_hosts_and_short_jobs_go_around_it():
    cluster = on_hosts(1, 1, 1, ranking="fifo", window={"max": 1})
    cluster.submit(job("early", max_runtime=100), job("g", gang=3))
    cluster.submit(job("long"), job("short", max_runtime=50))
    assert set(cluster.live()) == {"early", "short"}
    [guard] = cluster.pool().guards
    assert (guard.job_id, len(guard.hosts), guard.start) == ("g", 3, 100)


def test_a_members_failure_stops_the_rest_and_costs_one_retry():
    cluster = on_hosts(1, 1, 1)
    cluster.submit(job("g", gang=3, max_attempts=2))
    for _ in range(2):
        cluster.update("g", TaskState.FAILED, member=1, message="exit 1")
        cluster.wait(2)
    record = cluster.records["g"]
    assert cluster.outcomes("g") == ["killed", "failed", "killed"] * 2
    assert record.state == "failed" and record.reason.startswith("member 1 failed on h")


def test_it_succeeds_only_once_every_member_has_also_after_a_restart():
    cluster = on_hosts(2)
    cluster.submit(job("g", gang=2))
    cluster.update("g", TaskState.FINISHED, member=1)
    cluster.restart()
    assert cluster.state("g") == "running"
    cluster.update("g", TaskState.FINISHED, member=0)
    assert cluster.state("g") == "succeeded"


@pytest.mark.parametrize("fault", ["refused", "silent"])
def test_half_a_gang_is_stopped_and_tried_again_at_no_cost(fault):
    cluster = on_hosts(1, 1, tasks={"max_free_retries": 0, "launch_timeout": 900})
    cluster.answers_launches = False
    cluster.submit(job("g", gang=2, free_retries=False))
    second = cluster.unanswered.pop()
    cluster.answers_launches = True
    if fault == "refused":
        cluster.send(events.LaunchFailed(second.id, "no"))
    else:
        cluster.accept(second)
        cluster.update("g", TaskState.STAGING, member=1)
        cluster.wait(299)
        assert not cluster.killed()
    cluster.wait(5)
    assert cluster.outcomes("g")[2:] == [None, None] and cluster.records["g"].failures == 0


def test_several_hosts_are_cleared_for_it_or_none():
    cluster = on_hosts(2, 2, 2, shares={"alice": {"cpus": 2}, "default": {"cpus": 9, "mem": 99}})
    cluster.submit(*jobs_of("alice", 6))
    cluster.submit(job("too-many", user="bob", gang=5))
    cluster.wait(100)
    assert not cluster.killed()
    cluster.submit(job("g", user="bob", gang=4, priority=90))
    cluster.wait(75)
    assert (len(cluster.killed()), len(hosts_of(cluster, "g"))) == (4, 4)


def test_it_reclaims_several_hosts():
    cluster = on_hosts(1, 1, 1, ranking="fifo")
    cluster.submit(job("early"), job("g", gang=3), job("one"), job("two"))
    cluster.update("early", TaskState.FAILED)
    cluster.wait(60)
    assert cluster.killed() == ["one", "two"] and len(hosts_of(cluster, "g")) == 3


def test_it_is_preempted_whole_and_counts_whole_against_a_quota():
    cluster = on_hosts(2, 2, 2, quotas={"alice": {"count": 5}}, shares={"default": {"cpus": 2}})
    cluster.submit(job("first", 2, user="alice"))
    cluster.submit(job("g", user="alice", gang=4), job("more", user="alice"))
    assert cluster.pool().over_quota == 1
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(75)
    assert cluster.outcomes("g") == ["preempted"] * 4


def test_parts_of_gpus_are_booked_by_device_and_the_task_is_told_which(cluster):
    cluster.add_host("h", 8, scalars={"gpu0": 1, "gpu1": 1})
    cluster.submit(*jobs_of("ann", 3, gpus=0.6), job("small", gpus=0.4))
    assert set(cluster.live()) == {"ann-0", "ann-1", "small"}
    [launch] = cluster.sent(actions.Launch)
    [task] = [task for task in launch.tasks if task.job.id == "ann-1"]
    assert task.parts == (Part(Resources.of(1, 1, scalars={"gpu1": 0.6})),)
    assert task.env == (("CUDA_VISIBLE_DEVICES", "1"),)
    cluster.restart()
    cluster.finish("ann-1")
    assert cluster.attempt("ann-2").devices == (1,)


def test_it_avoids_a_host_on_which_a_member_never_started():
    cluster = on_hosts(1, 1, 1)
    cluster.answers_launches = False
    cluster.submit(job("g", gang=2))
    for member, state in enumerate((TaskState.STAGING, TaskState.RUNNING)):
        cluster.accept(cluster.unanswered.pop(0))
        cluster.update("g", state, member)
    cluster.wait(305)
    assert hosts_of(cluster, "g") == ["h1", "h2"]


def test_its_estimate_waits_for_one_rack():
    cluster = on_hosts(1, 1, 1, 1)
    cluster.submit(*(job(f"on-{n}", where=f"hostname=h{n}", max_runtime=900) for n in (0, 2)))
    cluster.submit(job("g", gang=2, gang_same="rack"))
    assert cluster.why("g").estimate.start == 900


def test_its_members_may_use_different_roles_of_one_host(cluster):
    for role in "ab":
        cluster.offer("h", Part(Resources.of(4, 100), (), role), role=role)
    cluster.submit(job("g", 4, gang=2))
    assert hosts_of(cluster, "g") == ["h", "h"]
