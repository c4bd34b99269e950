"""A batch that has waited longer than its jobs take is no longer passed by its owner's jobs."""

import pytest

from placement import events
from tests.fixtures.cluster import Cluster, job

HOSTS = "abcdefgh"


def waiting_batch(jobs=4, waited=1001, *, ends_known=True, **settings):
    """Each host has 2 of 4 cpus taken for 5,000 s. Ann's batch needs whole hosts, for 1,000 s."""
    cluster = Cluster(rebalancer={"enabled": False}, window={"max": 100}, **settings)
    for name in HOSTS:
        cluster.add_host(name, 4)
        limit = 5000 if ends_known else None
        cluster.submit(
            job(f"on-{name}", 2, user="bob", where=f"hostname={name}", max_runtime=limit)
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
    assert hosts_taken(cluster) <= set("ab")  # The window may have those of the two guards.
    why = cluster.why("later-7")
    assert why.summary == "There is room, but it is being kept for the jobs ahead."
    assert "guarded for job big-0" in [item.reason for item in why.ruled_out]


def test_it_keeps_two_hosts_for_each_job():
    assert hosts_taken(waiting_batch(jobs=3)) == set("gh")


@pytest.mark.parametrize(
    "batch",
    [{"waited": 990}, {"jobs": 2}, {"ends_known": False}, {"queue": {"starve_after": 2000}}],
)
def test_not_before_it_is_overdue_nor_if_guards_suffice_or_no_start_is_known(batch):
    assert hosts_taken(waiting_batch(**batch)) >= set("cdefgh")


@pytest.mark.parametrize("later", [{"user": "carol"}, {"priority": 90}, {"seconds": 3000}])
def test_other_users_urgent_jobs_and_those_that_end_in_time_still_pass(later):
    assert hosts_taken(waiting_batch(), **later) >= set("cdefgh")


def test_cpus_beside_busy_gpus_are_not_kept():
    cluster = Cluster(rebalancer={"enabled": False})
    for name in HOSTS:
        cluster.add_host(name, 4, gpus=1)
    cluster.submit(*(job(f"on-{name}", gpus=1, user="bob", max_runtime=5000) for name in HOSTS))
    cluster.submit(*(job(f"big-{n}", gpus=1, user="ann", max_runtime=1000) for n in range(4)))
    cluster.wait(1001)
    assert hosts_taken(cluster) == set(HOSTS)


def test_the_hosts_open_again_once_the_batch_is_small():
    cluster = waiting_batch()
    hosts_taken(cluster)
    for name in ("big-2", "big-3"):
        cluster.send(events.KillRequested(name))
    cluster.wait(20)
    assert sum(name.startswith("later") for name in cluster.live()) >= 6
