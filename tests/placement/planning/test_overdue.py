"""A batch that has waited longer than its jobs take is no longer passed by its owner's jobs."""

import pytest

from placement import events
from tests.fixtures.cluster import Cluster, job

HOSTS = "abcdefgh"


def waiting_batch(jobs=4, waited=1001, *, busy_for=1900, **settings):
    """Each host has 2 of 4 cpus taken. Ann's batch needs whole hosts, for 1,000 s."""
    cluster = Cluster(**{"rebalancer": {"enabled": False}, "window": {"max": 100}, **settings})
    for name in HOSTS:
        cluster.add_host(name, 4)
        cluster.submit(
            job(f"on-{name}", 2, user="bob", where=f"hostname={name}", max_runtime=busy_for)
        )
    cluster.submit(*(job(f"big-{n}", 4, user="ann", max_runtime=1000) for n in range(jobs)))
    cluster.wait(waited)
    return cluster


def hosts_taken(cluster, user="ann", seconds=9000, **fields):
    cluster.submit(
        *(job(f"later-{n}", 2, user=user, max_runtime=seconds, **fields) for n in range(8))
    )
    cluster.wait(1)
    return {host for name, host in cluster.live().items() if name.startswith("later")}


@pytest.mark.parametrize("policy", ["window", "lookahead"])
def test_it_keeps_hosts_from_later_jobs_and_says_so(policy):
    cluster = waiting_batch(policy=policy)
    assert not hosts_taken(cluster)
    why = cluster.why("later-7")
    assert why.summary == "There is room, but it is being kept for the jobs ahead."
    assert "guarded for job big-0" in [item.reason for item in why.ruled_out]


def test_it_keeps_two_hosts_for_each_job():
    assert hosts_taken(waiting_batch(jobs=3)) == set("gh")


@pytest.mark.parametrize(
    "batch",
    [
        {"waited": 990},
        {"jobs": 2},
        {"busy_for": None},
        {"busy_for": 2100},
        {"queue": {"starve_after": 2000}},
    ],
)
def test_not_before_it_is_overdue_nor_if_guards_suffice_or_no_start_is_near(batch):
    assert hosts_taken(waiting_batch(**batch)) >= set("cdefgh")


@pytest.mark.parametrize("later", [{"user": "carol"}, {"priority": 90}, {"seconds": 800}])
def test_other_users_urgent_jobs_and_those_that_end_in_time_still_pass(later):
    assert hosts_taken(waiting_batch(), **later) >= set("cdefgh")


def beside_busy_gpus(cpus, **settings):
    """Each host has 7 cpus free. Each job of Ann's overdue batch needs a gpu, and these cpus."""
    cluster = Cluster(rebalancer={"enabled": False}, **settings)
    for name in HOSTS:
        cluster.add_host(name, 8, gpus=1)
    cluster.submit(*(job(f"on-{name}", gpus=1, user="bob", max_runtime=1900) for name in HOSTS))
    cluster.submit(*(job(f"big-{n}", cpus, gpus=1, user="ann", max_runtime=1000) for n in range(8)))
    cluster.wait(1001)
    cluster.submit(*(job(f"later-{n}", user="ann", max_runtime=9000) for n in range(56)))
    cluster.wait(1)
    return sum(name.startswith("later") for name in cluster.live())


@pytest.mark.parametrize(("cpus", "started"), [(1, 48), (4, 24)])
def test_only_the_cpus_that_it_needs_beside_busy_gpus_are_kept(cpus, started):
    assert beside_busy_gpus(cpus) == started


def test_it_keeps_nothing_for_jobs_that_a_quota_holds_back():
    assert beside_busy_gpus(4, quotas={"ann": {"gpus": 1}}) >= 48


def test_time_spent_waiting_for_other_jobs_does_not_count():
    cluster = waiting_batch(jobs=0, waited=0)
    cluster.submit(job("first", user="ann"))
    cluster.submit(
        *(job(f"big-{n}", 4, user="ann", max_runtime=1000, after=("first",)) for n in range(4))
    )
    cluster.wait(1001)
    cluster.finish("first")
    assert hosts_taken(cluster) >= set("cdefgh")


def later_job_kept_off(**settings):
    """It could also use the full host z, which no job of the batch wants. Then Bob's jobs come."""
    cluster = Cluster(**settings)
    for name in "abcdef":
        cluster.add_host(name, 4, rack="x")
        cluster.submit(job(f"on-{name}", 2, user="bob", where=f"hostname={name}", max_runtime=1900))
    cluster.add_host("z", 4, rack="y")
    cluster.submit(job("on-z", 4, user="carol", where="rack=y", max_runtime=1900))
    cluster.submit(
        *(job(f"big-{n}", 4, user="ann", max_runtime=1000, where="rack=x") for n in range(3))
    )
    cluster.wait(1001)
    cluster.submit(job("later", 2, user="ann", max_runtime=9000))
    cluster.wait(5)
    return cluster


def test_a_job_that_had_to_leave_the_room_does_not_guard_it_against_others():
    cluster = later_job_kept_off(policy="lookahead", ranking="fifo")
    cluster.submit(*(job(f"other-{n}", 2, user="bob", max_runtime=800) for n in range(6)))
    cluster.wait(1)
    assert sum(name.startswith("other") for name in cluster.live()) == 6


def test_nor_is_anybody_preempted_there_for_it():
    cluster = later_job_kept_off(shares={"bob": {"cpus": 14}})
    cluster.submit(*(job(f"other-{n}", 2, user="bob", max_runtime=800) for n in range(6)))
    cluster.wait(600)
    assert "later" not in cluster.live() and not cluster.killed()


def test_the_hosts_open_again_once_the_batch_is_small():
    cluster = waiting_batch()
    hosts_taken(cluster)
    for name in ("big-2", "big-3"):
        cluster.send(events.KillRequested(name))
    cluster.wait(20)
    assert sum(name.startswith("later") for name in cluster.live()) >= 6
