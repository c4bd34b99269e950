"""What is shown to an autoscaler."""

import pytest

from placement.events import PoolPaused
from tests.fixtures.cluster import Cluster, job, jobs_of


def shown(cluster, host_takes=120):
    return [each.id for each in cluster.view.lacking_hosts(cluster.now, host_takes)]


@pytest.fixture
def full():
    """For another ten minutes."""
    cluster = Cluster(quotas={"bob": {"cpus": 3}})
    cluster.add_host("a", 4)
    cluster.submit(job("running", 4, max_runtime=600))
    return cluster


def test_work_that_starts_before_a_host_could_come_is_left_out(full):
    full.submit(job("next", 4, max_runtime=600), job("later", 4, max_runtime=600))
    assert shown(full) == ["next", "later"]
    full.wait(500)
    assert shown(full) == ["later"]


def test_only_what_a_quota_would_let_start_is_shown(full):
    full.submit(*jobs_of("bob", 5), job("huge", 3, user="bob", where="rack=none"))
    assert shown(full) == ["bob-0", "bob-1", "bob-2"]


def test_a_prerequisite_or_a_pause_buys_nothing(full):
    full.submit(job("dependant", after=("running",)))
    assert shown(full) == []
    full.submit(job("queued"))
    full.send(PoolPaused("default"))
    assert shown(full) == []


def test_a_job_that_no_host_could_hold_stays_shown_while_hosts_come(full):
    full.submit(job("gang", 4, gang=3))
    assert shown(full) == ["gang"]
    full.add_host("b", 4)
    assert shown(full) == ["gang"]


def test_a_pool_without_hosts_shows_all_that_waits(cluster):
    cluster.submit(job("a"), job("b", gang=2))
    assert shown(cluster) == ["a", "b"]


def test_new_work_goes_to_the_fuller_host_so_that_the_other_empties(cluster):
    for name in "ab":
        cluster.add_host(name, 4)
    cluster.submit(*jobs_of("u", 8))
    on = {host: [k for k, v in cluster.live().items() if v == host] for host in "ab"}
    cluster.finish(*on["a"][:3], *on["b"][:2])
    cluster.submit(job("x"), job("y"))
    assert (cluster.live()["x"], cluster.live()["y"]) == ("b", "b")
