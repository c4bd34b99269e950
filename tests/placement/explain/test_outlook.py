from placement import events
from tests.fixtures.cluster import Cluster, job


def test_each_queued_job_is_told_when_those_ahead_will_have_left_it_room():
    cluster = Cluster(ranking="fifo", policy="fcfs")
    for name in "ab":
        cluster.add_host(name, 2)
    limits = {"one": 100, "two": 300, "three": 50, "four": 400}
    cluster.submit(*(job(name, 2, max_runtime=limit) for name, limit in limits.items()))
    cluster.submit(job("gang", 2, gang=2), job("last", 2))
    starts = {key: it.start for key, it in cluster.view.estimates("default", 0, 9).items()}
    assert starts == {"three": 100, "four": 150, "gang": 550, "last": None}
    assert cluster.why("four").estimate.start == 150
    assert "tasks that have no limit" in cluster.why("last").estimate.reason


def test_a_job_says_why_it_has_no_estimate(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("running", max_runtime=9), job("next"), job("later", after=("next",)))
    cluster.send(events.PoolPaused("default"))
    assert cluster.why("running").estimate is None
    assert cluster.why("next").estimate == (None, "its pool is paused")
    assert cluster.why("later").estimate == (None, "it waits for other jobs")


def test_why_names_another_pool_that_could_take_the_job(cluster):
    cluster.add_host("small", 1)
    cluster.add_host("large", 8, pool="big")
    cluster.submit(job("j", 4))
    assert "Pool big could take it." in cluster.why("j").details
