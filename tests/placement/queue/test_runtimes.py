from placement.events import KillRequested
from placement.queue import runtimes
from tests.fixtures.cluster import Cluster, job


def run(cluster, seconds, ends=Cluster.finish, **fields):
    name = f"j{len(cluster.records)}"
    cluster.submit(job(name, **fields))
    cluster.wait(seconds)
    ends(cluster, name)


def expected(cluster, cpus=1, **fields):
    """As the start of a job behind it shows."""
    name = f"j{len(cluster.records)}"
    cluster.submit(job(name, cpus, **fields), job(f"{name}-next", 2, user="next", max_runtime=1e6))
    start = cluster.why(f"{name}-next").estimate.start
    for each in (f"{name}-next", name):
        cluster.send(KillRequested(each))
    cluster.settle()
    return start - cluster.now


def test_it_goes_by_like_jobs_then_the_jobs_word_then_its_owner_then_its_limit(cluster):
    cluster.add_host("h", 2)
    for seconds in (999, 10, 30):
        run(cluster, seconds, user="ann", name="train-1")
    run(cluster, 70, user="ann", name="other")
    assert expected(cluster, user="ann", name="train-22", expected_runtime=5) == 20
    assert expected(cluster, 2, user="ann", expected_runtime=5) == 5
    assert expected(cluster, 2, user="ann") == 50
    assert expected(cluster, 2, user="ann", max_runtime=40) == 40
    assert expected(cluster, user="bob", max_runtime=9000) == 9000
    assert expected(cluster, user="bob") == 3600


def test_a_job_that_failed_teaches_too(cluster):
    cluster.add_host("h", 2)
    run(cluster, 10, Cluster.fail)
    assert expected(cluster) == 10


def test_it_forgets_the_oldest_kinds(cluster, monkeypatch):
    monkeypatch.setattr(runtimes, "_MOST_IDLE", 6)
    cluster.add_host("h", 2)
    for number in range(12):
        run(cluster, 5, user=f"u{number}")
    assert [expected(cluster, user=user) for user in ("u11", "u0")] == [5, 3600]
