from placement.actions import Log
from placement.model.resources import Resources
from tests.fixtures.cluster import Cluster, job


def crowded_out():
    """Another framework holds 6 of the 8 cpus, and the head needs all 8."""
    cluster = Cluster(ranking="fifo", window={"max": 2})
    cluster.add_host("a", 8)
    cluster.wait(2)
    cluster.tasks["foreign"] = ("a", Resources.of(6))
    cluster.submit(job("head", 8))
    cluster.submit(job("small"))
    return cluster


def test_a_head_that_others_keep_out_is_set_aside_with_a_warning():
    cluster = crowded_out()
    cluster.wait(3590)
    assert not cluster.live()
    cluster.wait(20)
    assert set(cluster.live()) == {"small"}
    assert [(log.level, log.job_id) for log in cluster.sent(Log)] == [("warning", "head")]
    assert "others have held" in cluster.view.why("head", cluster.now).summary


def test_it_returns_when_an_offer_fits_it():
    cluster = crowded_out()
    cluster.wait(3610)
    del cluster.tasks["foreign"]
    cluster.finish("small")
    cluster.wait(20)
    assert set(cluster.live()) == {"head"}


def test_it_returns_when_the_same_time_has_passed_again():
    cluster = crowded_out()
    cluster.wait(7190)
    assert cluster.pool().head is None
    cluster.wait(20)
    assert cluster.pool().head == "head"


def test_a_head_that_waits_for_our_own_tasks_is_no_stall():
    cluster = Cluster(window={"max": 2})
    cluster.add_host("a", 8)
    cluster.submit(job("early", 6), job("head", 8))
    cluster.wait(4000)
    assert cluster.pool().head == "head" and not cluster.sent(Log)
