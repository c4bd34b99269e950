import pytest

from tests.fixtures.cluster import Cluster, job


def waiting_until_100(policy="lookahead", head_cpus=8, **settings):
    cluster = Cluster(policy=policy, ranking="fifo", **settings)
    cluster.add_host("a", 8)
    cluster.submit(job("early", 4, max_runtime=100), job("head", head_cpus))
    return cluster


@pytest.mark.parametrize("policy", ["lookahead", "easy"])
@pytest.mark.parametrize(
    ("limit", "passes"), [(99, True), (100, True), (101, False), (None, False)]
)
def test_a_job_may_pass_only_if_it_ends_before_the_head_can_start(policy, limit, passes):
    cluster = waiting_until_100(policy)
    cluster.submit(job("small", 2, max_runtime=limit))
    assert ("small" in cluster.live()) == passes


def test_what_the_head_will_not_need_is_given_away_only_once():
    cluster = waiting_until_100(head_cpus=6)
    cluster.submit(job("first", 2), job("second", 2))
    assert set(cluster.live()) == {"early", "first"}


def test_a_harmless_job_passes_whatever_the_window():
    cluster = waiting_until_100(window={"max": 2})
    cluster.submit(job("wide", 5))
    assert cluster.pool().window == 1
    cluster.submit(job("short", 2, max_runtime=10))
    assert cluster.attempt("short").backfilled


def test_only_the_host_where_the_head_starts_soonest_is_guarded():
    cluster = Cluster(policy="lookahead", ranking="fifo")
    cluster.add_host("late", 8)
    cluster.submit(job("slow", 5, max_runtime=500))
    cluster.add_host("soon", 8)
    cluster.submit(job("quick", 5, max_runtime=100), job("head", 8))
    cluster.submit(job("long-1", 3), job("long-2", 3))
    assert cluster.live() == {"slow": "late", "quick": "soon", "long-1": "late"}


def test_with_no_known_start_only_jobs_within_the_window_may_use_the_nearest_host():
    cluster = Cluster(
        policy="lookahead", ranking="fifo", window={"max": 2}, backfill={"reclaim": False}
    )
    cluster.add_host("far", 8)
    cluster.submit(job("wide", 7))
    cluster.add_host("near", 8)
    cluster.submit(job("narrow", 2), job("head", 8))
    cluster.submit(job("small-1", max_runtime=1))
    cluster.submit(job("small-2", max_runtime=1))
    assert cluster.live() == {"wide": "far", "narrow": "near", "small-1": "far"}


@pytest.mark.parametrize("policy", ["easy", "greedy"])
def test_no_baseline_reclaims(policy):
    cluster = waiting_until_100(policy)
    cluster.submit(job("small", 4, max_runtime=100))
    cluster.finish("early")
    cluster.wait(99)
    assert cluster.outcomes("small") == [None]


def test_easy_keeps_the_queues_order():
    cluster = waiting_until_100("easy")
    cluster.submit(job("short", 4, max_runtime=50), job("shorter", 4, max_runtime=10))
    assert set(cluster.live()) == {"early", "short"}
