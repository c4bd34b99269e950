"""Ordinary jobs leave what is scarce for last."""

import pytest

from tests.fixtures.cluster import Cluster, job, jobs_of


@pytest.mark.parametrize("confined", [{"where": "model=new"}, {"mem": 50_000}])
@pytest.mark.parametrize("fitness", ["best-fit", "aligned"])
def test_hosts_that_some_jobs_are_confined_to_are_used_last(confined, fitness):
    cluster = Cluster(fitness=fitness)
    cluster.add_host("scarce", 4, 100_000, model="new")
    cluster.add_host("common", 8, model="old")
    cluster.submit(job("choosy", **confined))
    cluster.submit(*jobs_of("ann", 9))
    assert [cluster.live()[f"ann-{n}"] for n in range(9)] == ["common"] * 8 + ["scarce"]


def test_a_jobs_own_wish_counts_for_more():
    cluster = Cluster()
    cluster.add_host("scarce", 4, model="new")
    cluster.add_host("common", 8, model="old")
    cluster.submit(job("choosy", where="model=new"))
    cluster.submit(job("wishful", prefer="model=new"), job("other", prefer="model=none"))
    assert cluster.live() == {"choosy": "scarce", "wishful": "scarce", "other": "common"}


@pytest.mark.parametrize("size", [{"cpus": 2}, {"mem": 2500}])
@pytest.mark.parametrize("wish", [{}, {"prefer": "rack=none"}])
@pytest.mark.parametrize("fitness", ["auto", "best-fit"])
def test_cpu_jobs_strand_no_idle_gpu_while_other_hosts_have_room(size, wish, fitness):
    cluster = Cluster(fitness=fitness)
    for name in "abc":
        cluster.add_host(name, 8, gpus=2)
    for number in range(4):
        cluster.submit(job(f"cpu-{number}", **size, **wish))
    cluster.submit(*jobs_of("ml", 6, 1, mem=1000, gpus=1))
    assert len(cluster.live()) == 10


def test_nor_does_a_gang_that_must_be_in_one_rack(cluster):
    for number in range(2):
        cluster.add_host(f"gpu-{number}", 4, gpus=4, rack="small")
        cluster.add_host(f"cpu-{number}", 16, rack="large")
    cluster.submit(job("gang", 4, gang=2, gang_same="rack"))
    cluster.submit(*jobs_of("ml", 8, gpus=1))
    assert len(cluster.live()) == 9


def test_they_do_take_the_last_cpus_if_there_are_no_others(cluster):
    cluster.add_host("a", 4, gpus=2)
    cluster.submit(*jobs_of("ann", 4))
    assert len(cluster.live()) == 4
