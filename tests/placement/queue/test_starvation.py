import pytest

from placement.events import MovedToFront
from tests.fixtures.cluster import Cluster, job, jobs_of

SHARES = {"default": {"cpus": 4, "mem": 99}}


def big_behind_small(*running):
    cluster = Cluster(shares=SHARES, window={"scaleback": 1})
    cluster.add_host("a", 8)
    cluster.submit(*running)
    cluster.submit(job("big", 8, user="alice"))
    cluster.wait(100)
    cluster.submit(job("small", 2, user="carol"))
    return cluster


def test_a_users_first_job_goes_to_the_front_after_ten_minutes():
    cluster = big_behind_small(job("b", 4, user="bob"), job("d", 4, user="dave"))
    cluster.wait(499)
    assert cluster.pool().head == "small"
    cluster.wait(1)
    assert cluster.pool().head == "big"


def test_not_while_its_owner_uses_their_whole_share():
    cluster = big_behind_small(job("b", 4, user="bob"), job("a", 4, user="alice"))
    cluster.wait(550)
    assert cluster.pool().head == "small"


def test_the_rebalancer_then_leaves_it_alone():
    cluster = big_behind_small(job("b", 4, user="bob"), job("d", 4, user="dave"))
    cluster.wait(500)
    cluster.finish("b", "d")
    cluster.wait(3600)
    cluster.restart()
    cluster.wait(3600)
    assert cluster.outcomes("big") == [None]


def test_a_job_that_keeps_being_preempted_starves_too_and_then_finishes(cluster):
    cluster.add_host("a", 8)
    cluster.submit(job("big", 8, user="alice"))
    for minute in range(30):
        cluster.submit(job(f"small-{minute}", user=f"user-{minute}"))
        cluster.wait(20)
        if f"small-{minute}" in cluster.live():
            cluster.finish(f"small-{minute}")
        cluster.wait(40)
    assert set(cluster.live()) == {"big"} and cluster.attempt("big").launched_at <= 660


def two_batches_behind_a_full_host(second_cpus=4, **settings):
    """One of Alice's first batch has run for an hour. Her second batch has yet to show itself."""
    cluster = Cluster(rebalancer={"enabled": False}, **settings)
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 3, 4, name="long"))
    cluster.wait(3590)
    cluster.submit(job("other", 4, user="bob"))
    cluster.send(MovedToFront("other"))
    cluster.submit(job("new", second_cpus, user="alice"))
    cluster.wait(10)
    cluster.finish("alice-0")
    cluster.wait(600)
    assert set(cluster.live()) == {"other"}
    return cluster


def test_a_job_goes_before_its_owners_starved_first_if_that_is_known_to_be_long():
    cluster = two_batches_behind_a_full_host()
    assert cluster.pool().head == "new"
    assert "before job alice-1" in cluster.why("new").story[-1][1]
    cluster.wait(3600)
    cluster.finish("other")
    assert set(cluster.live()) == {"new"} and not cluster.attempt("new").backfilled


def test_a_much_smaller_job_does_not_take_the_turn_of_its_owners_first():
    assert two_batches_behind_a_full_host(second_cpus=1).pool().head == "alice-1"


@pytest.mark.parametrize("policy", ["fcfs", "easy", "greedy"])
def test_the_baselines_keep_a_users_jobs_in_order(policy):
    assert two_batches_behind_a_full_host(policy=policy).pool().head == "alice-1"


@pytest.mark.parametrize(("later", "head"), [(49, "carol"), (51, "alice-1")])
def test_a_starved_job_gives_way_for_fifty_times_its_batchs_run_time(later, head):
    cluster = Cluster(rebalancer={"enabled": False})
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 2, 4))
    cluster.submit(job("other", 4, user="bob"))
    cluster.send(MovedToFront("other"))
    cluster.wait(100)
    cluster.finish("alice-0")
    cluster.wait(later * 100 - 100)
    cluster.submit(job("carol", 4, user="carol"))
    cluster.wait(601)
    assert cluster.pool().head == head


def test_a_job_that_gives_way_at_the_front_does_not_hold_up_its_owners_later_ones():
    cluster = Cluster(rebalancer={"enabled": False})
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 2, 4, name="long"), job("other", 4, user="bob", priority=1))
    cluster.send(MovedToFront("other"))
    cluster.wait(3600)
    cluster.finish("alice-0")
    cluster.wait(3600)
    assert cluster.pool().head == "alice-1"
    cluster.submit(job("new", 4, user="alice"))
    cluster.wait(600)
    assert cluster.pool().head == "new"


def short_jobs_behind_a_long_one(count, long_run, **settings):
    cluster = Cluster(rebalancer={"enabled": False}, **settings)
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 2, 4, name="long"), job("other", 4, user="bob"))
    cluster.send(MovedToFront("other"))
    cluster.submit(*(job(f"short-{n}", 4, user="alice") for n in range(count)))
    cluster.wait(long_run)
    cluster.finish("alice-0")
    return cluster


def test_however_many_shorter_jobs_its_owner_has_it_gives_way_no_longer():
    cluster = short_jobs_behind_a_long_one(30, 60)
    cluster.wait(550)
    assert cluster.pool().head == "short-0"
    cluster.wait(50 * 60)
    cluster.finish("other")
    for _ in range(2):
        cluster.wait(10)
        cluster.finish(*(name for name in cluster.live() if name.startswith("short")))
    assert set(cluster.live()) == {"alice-1"}


def test_shorter_jobs_follow_each_other_to_the_front_without_starving_anew():
    cluster = short_jobs_behind_a_long_one(3, 3600, shares={"alice": {"cpus": 16, "mem": 99}})
    cluster.wait(600)
    cluster.finish("other")
    cluster.wait(10)
    assert set(cluster.live()) == {"short-0"} and cluster.pool().head == "short-1"


def test_an_urgent_job_starves_whatever_its_owner_has_at_the_front():
    cluster = two_batches_behind_a_full_host()
    cluster.submit(job("urgent", 4, user="alice", priority=90))
    cluster.wait(600)
    assert "went to the front" in cluster.why("urgent").story[-1][1]
