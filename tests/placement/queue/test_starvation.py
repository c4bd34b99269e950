from tests.fixtures.cluster import Cluster, job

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
