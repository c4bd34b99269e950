"""Soft rules decide between hosts, and never keep a job waiting."""

import pytest

from placement.model.lifecycle import TaskState
from tests.fixtures.cluster import Cluster, job


@pytest.fixture
def cluster():
    """Best fit takes the smallest host, so a test can set fitness against the rule."""
    return Cluster(fitness="best-fit")


@pytest.mark.parametrize("fitness", ["best-fit", "first-fit", "spread", "aligned"])
def test_hosts_are_taken_by_how_many_preferences_they_meet(fitness):
    cluster = Cluster(fitness=fitness)
    cluster.add_host("neither", 1)
    cluster.add_host("one", 1.5, rack="r1")
    cluster.add_host("both", 1.75, rack="r1", storage="ssd")
    cluster.submit(*(job(f"j{n}", prefer="rack=r1;storage=ssd") for n in range(3)))
    assert cluster.live() == {"j0": "both", "j1": "one", "j2": "neither"}


def test_a_preference_never_overrides_a_constraint(cluster):
    cluster.add_host("a", 1, rack="r1")
    cluster.add_host("b", 1, rack="r2")
    cluster.submit(job("j", where="rack=r2", prefer="rack=r1"))
    assert cluster.live() == {"j": "b"}


def test_a_preference_holds_across_the_offers_of_several_roles(cluster):
    for name, role in (("a", "batch"), ("b", "research"), ("c", "batch")):
        cluster.withheld.add(name)
        cluster.add_host(name, 4)
        cluster.offer(name, role=role)
    cluster.submit(job("to-b", prefer="hostname=b"), job("to-c", prefer="hostname=c"))
    assert cluster.live() == {"to-b": "b", "to-c": "c"}


@pytest.mark.parametrize("end", [TaskState.FAILED, TaskState.LOST])
def test_a_retry_tries_each_other_host_and_then_returns(cluster, end):
    cluster.add_host("a", 1)
    cluster.add_host("b", 2)
    cluster.add_host("c", 3)
    cluster.submit(job("j", max_attempts=4, prefer="hostname=a"))
    for _ in range(3):
        cluster.fail("j", end)
        cluster.wait(10)
    assert [attempt.host for attempt in cluster.records["j"].attempts] == ["a", "b", "c", "a"]


def test_a_retry_returns_at_once_if_the_other_hosts_are_full(cluster):
    cluster.add_host("a", 1)
    cluster.add_host("b", 2)
    cluster.submit(job("j", max_attempts=2), job("filler", 2))
    cluster.fail("j")
    cluster.wait(1)
    assert cluster.live() == {"j": "a", "filler": "b"}


def test_where_a_job_failed_is_remembered_over_a_restart(cluster):
    cluster.add_host("a", 1)
    cluster.add_host("b", 2)
    cluster.submit(job("j", max_attempts=2))
    cluster.fail("j")
    cluster.restart()
    cluster.wait(1)
    assert cluster.live() == {"j": "b"}


@pytest.mark.parametrize("fields", [{}, {"where": "rack!=r9"}, {"prefer": "rack=r9"}])
def test_jobs_with_no_gpus_take_a_gpu_host_last(cluster, fields):
    cluster.add_host("gpu", 1, gpus=1)
    cluster.add_host("cpu", 2)
    cluster.submit(*(job(f"j{n}", **fields) for n in range(3)))
    assert cluster.live() == {"j0": "cpu", "j1": "cpu", "j2": "gpu"}


def test_a_stated_preference_outweighs_leaving_gpus_free(cluster):
    cluster.add_host("cpu", 1)
    cluster.add_host("gpu", 8, gpus=1)
    cluster.submit(job("j", prefer="hostname=gpu"))
    assert cluster.live() == {"j": "gpu"}
