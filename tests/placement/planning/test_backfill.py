import pytest

from placement.events import HostCordoned, KillRequested, MovedToFront, PriorityChanged
from tests.fixtures.cluster import Cluster, job, jobs_of


@pytest.fixture(params=["dru", "fifo"])
def passed(request):
    """`small` has passed `head`, which waits for `early`."""
    cluster = Cluster(ranking=request.param)
    cluster.add_host("a", 4)
    cluster.submit(job("early", 2), job("head", 3), job("small", 1, max_attempts=2))
    return cluster


def test_a_job_that_passes_an_unplaced_one_is_flagged_and_stays_waiting(passed):
    assert passed.live() == {"early": "a", "small": "a"}
    assert passed.attempt("small").flagged and passed.state("small") == "waiting"
    assert not passed.attempt("early").backfilled and passed.state("early") == "running"


def test_it_keeps_its_rank_and_is_never_launched_twice(passed):
    passed.add_host("b", 2)
    passed.wait(30)
    assert [record.job.id for record in passed.view.queue("default", 9)] == ["head", "small"]
    assert passed.outcomes("small") == [None] and passed.attempt("small").flagged


def test_if_it_finishes_the_job_is_done(passed):
    passed.finish("small")
    assert passed.state("small") == "succeeded"
    assert passed.attempt("small").backfilled and passed.attempt("small").upgraded_at is None


def test_it_is_upgraded_once_the_job_ahead_is_placed(passed):
    passed.wait(5)
    passed.finish("early")
    assert passed.state("head") == passed.state("small") == "running"
    assert passed.attempt("small").upgraded_at == 5 and passed.attempt("small").backfilled


def test_it_is_upgraded_with_no_offer_in_hand():
    cluster = Cluster()
    cluster.add_host("a", 3)
    cluster.submit(job("early", 2), job("head", 3), job("small", 1))
    assert not cluster.offers
    cluster.send(KillRequested("head"))
    cluster.settle()
    assert cluster.state("small") == "running"


def test_it_is_upgraded_when_its_owner_puts_it_first():
    cluster = Cluster()
    cluster.add_host("a", 3)
    cluster.submit(job("early", 2), job("head", 3), job("small", 1))
    cluster.send(PriorityChanged("small", 90))
    cluster.settle()
    assert cluster.state("small") == "running"


def test_the_flag_survives_a_restart(passed):
    passed.restart()
    passed.settle()
    assert passed.pool().backfilled == 1
    passed.finish("early")
    assert passed.state("small") == "running" and passed.outcomes("small") == [None]


def test_a_job_may_opt_out(passed):
    passed.submit(job("patient", 1, backfill=False))
    assert "patient" not in passed.live()


def test_a_failed_attempt_returns_through_backoff(passed):
    passed.fail("small")
    assert "small" not in passed.live() and passed.pool().backing_off == 1
    passed.wait(1)
    assert passed.outcomes("small") == ["failed", None]


def test_a_job_preempted_twice_takes_no_more_guarded_room():
    cluster = Cluster(ranking="fifo", window={"scaleback": 1})
    cluster.add_host("a", 4)
    heads = [job(f"head-{n}", 4) for n in range(3)]
    plugs = [job(f"plug-{n}", 3, max_runtime=999) for n in range(3)]
    cluster.submit(
        *(each for pair in zip(plugs, heads, strict=True) for each in pair),
        job("small", user="ann", max_runtime=9000),
    )
    for number in range(2):
        assert cluster.attempt("small").flagged and "small" in cluster.live()
        cluster.finish(f"plug-{number}")
        cluster.wait(61)
        cluster.finish(f"head-{number}")
    cluster.wait(61)
    assert set(cluster.live()) == {"plug-2"}
    assert cluster.outcomes("small") == ["preempted", "preempted"]
    assert cluster.records["small"].failures == 0


def test_being_drained_is_not_held_against_it():
    cluster = Cluster(ranking="fifo", backfill={"max_preemptions": 1})
    cluster.add_host("big", 4)
    cluster.submit(job("early", 4), job("head", 4), job("small"))
    cluster.add_host("a", 1)
    cluster.send(HostCordoned("a", drain=True))
    cluster.add_host("b", 1)
    assert cluster.outcomes("small") == ["preempted", None]


def test_each_job_that_passes_counts_against_its_owner_at_once():
    cluster = Cluster(rebalancer={"enabled": False})
    cluster.add_host("a", 5)
    cluster.submit(job("first", user="carol"), job("head", 5, user="dave"))
    cluster.send(MovedToFront("head"))
    jobs = [job(f"{user}-{n}", user=user, max_runtime=n + 1) for user in "xy" for n in range(4)]
    cluster.submit(*jobs)
    cluster.wait(0.5)
    assert set(cluster.live()) == {"first", "x-0", "x-1", "y-0", "y-1"}


def refusing_long_jobs():
    """Until `early` ends, only 100 MB of the host is not guarded."""
    cluster = Cluster(policy="lookahead")
    cluster.add_host("a", 16, mem=1000)
    cluster.submit(job("early", mem=500, max_runtime=100), job("head", mem=900))
    return cluster


def test_a_refusal_does_not_keep_out_a_job_that_needs_less_of_something():
    cluster = refusing_long_jobs()
    cluster.submit(job("fat", 1, 200, max_runtime=999), job("lean", 2, 100, max_runtime=999))
    assert set(cluster.live()) == {"early", "lean"}


def test_nor_a_larger_one_that_ends_sooner():
    cluster = refusing_long_jobs()
    cluster.submit(job("long", 1, 200, max_runtime=101), job("short", 2, 300, max_runtime=99))
    assert set(cluster.live()) == {"early", "short"}


def test_nor_one_that_may_use_other_hosts():
    cluster = refusing_long_jobs()
    cluster.add_host("b", 16, mem=300, rack="far")
    here = job("here", 1, 200, max_runtime=999, where="rack!=far")
    cluster.submit(here, job("anywhere", 2, 300, max_runtime=999))
    assert cluster.live() == {"early": "a", "anywhere": "b"}


def test_of_the_jobs_far_back_that_fit_the_short_one_goes_first():
    cluster = Cluster(window={"max": 4})
    cluster.add_host("gpu", 1, gpus=1)
    cluster.submit(*jobs_of("ml", 100, gpus=1, max_runtime=10))
    cluster.submit(
        job("long", user="ml", max_runtime=9000), job("short", user="ml", max_runtime=99)
    )
    cluster.add_host("cpu", 1)
    assert cluster.live() == {"ml-0": "gpu", "short": "cpu"}
