"""Ordinary jobs leave what is scarce for last, and none is left out that has room."""

import random

import pytest

from placement.model.devices import fit
from placement.model.resources import total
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


def test_a_part_of_a_gpu_that_finds_no_room_keeps_no_whole_one_from_a_plain_gpu(cluster):
    cluster.add_host("shared", 8, gpus=1, scalars={"gpu0": 1})
    cluster.add_host("plain", 8, gpus=1)
    cluster.submit(job("first", gpus=0.6), job("second", gpus=0.6), job("whole", gpus=1))
    assert cluster.live() == {"first": "shared", "whole": "plain"}


@pytest.mark.parametrize("seed", range(30))
def test_no_job_is_left_waiting_that_some_host_has_room_for(seed):
    draw, cluster = random.Random(seed), Cluster(policy="greedy")
    for name in "abcdef":
        shared, plain = draw.choice([0, 1, 2]), draw.choice([0, 1, 2])
        devices = {f"gpu{number}": 1 for number in range(shared)}
        cluster.add_host(name, draw.choice([4, 16]), 8, gpus=shared + plain, scalars=devices)
    sizes = [1, 2, 3], [1, 2, 4], [0, 0.3, 0.6, 0.6, 1, 2]
    needs = ([*map(draw.choice, sizes)] for _ in range(30))
    jobs = [job(f"j{n}", cpus, mem, gpus=gpus) for n, (cpus, mem, gpus) in enumerate(needs)]
    cluster.submit(*jobs)
    waiting = [each.resources for each in jobs if each.id not in cluster.live()]
    assert waiting
    for name, (size, _) in cluster.hosts.items():
        free = size.minus(total(held for host, held in cluster.tasks.values() if host == name))
        assert not [need for need in waiting if fit(free, need)]
