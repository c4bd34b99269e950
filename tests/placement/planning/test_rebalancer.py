import pytest

from placement.actions import Kill
from placement.events import KillRequested
from placement.model.lifecycle import TaskState
from tests.fixtures.cluster import Cluster, job, jobs_of


def filled_by_alice(cpus=8, **settings):
    cluster = Cluster(**settings)
    cluster.add_host("a", cpus)
    cluster.submit(*jobs_of("alice", cpus))
    return cluster


def test_a_newcomer_gets_their_share_in_one_pass_with_no_set_up():
    cluster = filled_by_alice()
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(15)
    assert cluster.tasks_by_user() == {"alice": 4, "bob": 4}
    assert cluster.killed() == ["alice-4", "alice-5", "alice-6", "alice-7"]
    cluster.wait(3600)
    assert len(cluster.killed()) == 4


def test_a_victim_gets_its_grace_learns_for_whom_and_runs_again_at_no_cost():
    cluster = filled_by_alice(preemption={"grace": 25})
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(15)
    assert cluster.sent(Kill) == [Kill("alice-7.1", "a", 25)]
    stop = cluster.attempt("alice-7").stop
    assert (stop.cause, stop.for_job, stop.for_user) == ("rebalance", "claimant", "bob")
    cluster.finish("claimant")
    cluster.finish("alice-7")
    assert cluster.outcomes("alice-7") == ["preempted", "finished"]


@pytest.mark.parametrize("off", [{"rebalancer": {"enabled": False}}, {"ranking": "fifo"}])
def test_it_can_be_turned_off(off):
    cluster = filled_by_alice(**off)
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(3600)
    assert not cluster.killed()


def test_tasks_up_to_the_safe_threshold_stay():
    cluster = filled_by_alice(rebalancer={"safe_dru_threshold": 1.5})
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(300)
    assert cluster.tasks_by_user() == {"alice": 6, "bob": 2}


@pytest.mark.parametrize(("difference", "bobs"), [(0, 4), (2, 3), (100, 1)])
def test_beyond_its_share_a_claimant_needs_the_minimum_difference(difference, bobs):
    shares = {"default": {"cpus": 1}}
    cluster = filled_by_alice(shares=shares, rebalancer={"min_dru_diff": difference})
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(300)
    assert cluster.tasks_by_user()["bob"] == bobs


def test_one_pass_takes_no_more_than_the_cap():
    cluster = filled_by_alice(rebalancer={"max_victims": 3})
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(15)
    assert len(cluster.killed()) == 3
    cluster.wait(15)
    assert len(cluster.killed()) == 4


def test_work_already_being_killed_counts_as_freed():
    cluster = filled_by_alice()
    cluster.answers_kills = False
    cluster.submit(*jobs_of("bob", 2))
    cluster.wait(50)
    assert cluster.killed() == ["alice-6", "alice-7"]


def test_no_victim_is_needless():
    cluster = Cluster(shares={"alice": {"cpus": 1}, "bob": {"cpus": 8}})
    cluster.add_host("a", 8)
    cluster.submit(job("safe", 2, user="alice"), job("wide", 4, user="alice"), *jobs_of("alice", 2))
    cluster.submit(job("claimant", 4, user="bob"))
    cluster.wait(15)
    assert cluster.killed() == ["wide"]


def test_a_victim_is_spared_if_a_later_one_frees_enough_for_both_claimants():
    cluster = Cluster(shares={"alice": {"cpus": 1}, "bob": {"cpus": 8}})
    cluster.add_host("a", 6)
    cluster.submit(
        *(job(name, cpus, user="alice") for name, cpus in [("a", 1), ("b", 4), ("c", 1)])
    )
    cluster.submit(*jobs_of("bob", 2))
    cluster.wait(15)
    assert cluster.killed() == ["b"]
    assert cluster.tasks_by_user() == {"alice": 2, "bob": 2}


def test_a_job_whose_room_was_counted_in_choosing_a_victim_starts_too():
    cluster = Cluster(shares={"alice": {"cpus": 1}, "bob": {"cpus": 8}, "carol": {"cpus": 100}})
    cluster.add_host("a", 8)
    cluster.submit(*jobs_of("alice", 7))
    cluster.submit(job("head", 8, user="carol"), *jobs_of("bob", 2, backfill=False))
    cluster.wait(15)
    assert cluster.killed() == ["alice-6"]
    assert cluster.tasks_by_user() == {"alice": 6, "bob": 2, "carol": 0}


def test_a_users_less_urgent_task_goes_first_however_old():
    cluster = Cluster()
    cluster.add_host("a", 4)
    cluster.submit(job("chore", user="alice", priority=10))
    cluster.submit(*jobs_of("alice", 3, priority=90))
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(15)
    assert cluster.killed() == ["chore"]


def test_the_youngest_task_goes_first_after_a_restart_too():
    cluster = Cluster()
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 4, max_attempts=2))
    cluster.fail("alice-0")
    cluster.wait(5)
    cluster.restart()
    cluster.submit(job("claimant", user="bob"))
    cluster.offer("a")
    cluster.wait(15)
    assert cluster.killed() == ["alice-0"]


def test_backfilled_tasks_go_first_whatever_their_owners_share():
    shares = {"default": {"cpus": 4}, "carol": {"cpus": 100}}
    cluster = Cluster(shares=shares, backfill={"reclaim": False}, rebalancer={"max_victims": 1})
    cluster.add_host("a", 8)
    cluster.submit(*jobs_of("alice", 7))
    cluster.submit(job("wide", 8, user="carol"), job("passer", user="carol"))
    assert cluster.attempt("passer").flagged
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(15)
    assert cluster.killed() == ["passer"]


def test_the_cleared_host_is_held_and_its_job_starts_unflagged_whatever_the_window():
    cluster = Cluster(shares={"default": {"cpus": 4}, "carol": {"cpus": 100}}, window={"max": 1})
    cluster.add_host("a", 8)
    cluster.submit(*jobs_of("alice", 8))
    cluster.answers_kills = False
    cluster.submit(job("hopeless", 8, user="carol"), job("claimant", 2, user="bob"))
    cluster.wait(15)
    cluster.fail("alice-7", TaskState.KILLED)
    cluster.wait(5)
    assert len(cluster.live()) == 7
    cluster.fail("alice-6", TaskState.KILLED)
    assert cluster.state("claimant") == "running" and not cluster.attempt("claimant").backfilled


def test_nobody_is_preempted_for_a_job_over_quota():
    cluster = filled_by_alice(quotas={"bob": {"count": 1}})
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(300)
    assert cluster.killed() == ["alice-7"]


def test_a_victim_does_not_strike_back_until_it_has_starved():
    cluster = Cluster(shares={"alice": {"cpus": 1, "mem": 99}, "bob": {"cpus": 3, "mem": 99}})
    cluster.add_host("a", 4)
    cluster.submit(job("wide", 3, user="alice"), job("small", user="alice"))
    cluster.submit(job("claimant", 4, user="bob"))
    cluster.wait(15)
    cluster.send(KillRequested("wide"))
    cluster.wait(595)
    assert set(cluster.live()) == {"claimant"}
    cluster.wait(30)
    assert set(cluster.live()) == {"small"}


def test_a_job_that_has_not_started_puts_none_of_its_owners_tasks_beyond_their_share():
    shares = {"alice": 1, "bob": 2, "carol": 1}
    cluster = Cluster(shares={user: {"cpus": cpus, "mem": 99} for user, cpus in shares.items()})
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 2), *jobs_of("bob", 2))
    cluster.answers_kills = False
    cluster.submit(job("urgent", user="bob", priority=90), job("claimant", user="carol"))
    cluster.wait(35)
    assert cluster.killed() == ["alice-1"]


def test_someone_who_holds_every_gpu_is_beyond_their_share():
    cluster = Cluster()
    cluster.add_host("a", 64, gpus=4)
    cluster.submit(*jobs_of("alice", 4, gpus=1))
    cluster.submit(job("claimant", user="bob", gpus=1))
    cluster.wait(15)
    assert cluster.killed() == ["alice-3"] and "claimant" in cluster.live()


def test_gpus_are_not_idled_for_a_job_that_needs_none():
    cluster = Cluster()
    cluster.add_host("a", 4, gpus=1)
    cluster.submit(job("training", user="alice", gpus=1), *jobs_of("carol", 1, 3))
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(15)
    assert cluster.killed() == ["carol-0"]


@pytest.mark.parametrize("quotas", [{}, {"alice": {"count": 2}}])
def test_an_urgent_job_displaces_its_owners_batch_also_within_a_quota(quotas):
    cluster = Cluster(quotas=quotas)
    cluster.add_host("a", 8 if quotas else 2)
    cluster.submit(*jobs_of("alice", 2, priority=1))
    cluster.submit(job("urgent", user="alice", priority=99))
    cluster.wait(600)
    assert cluster.killed() == ["alice-1"] and set(cluster.live()) == {"alice-0", "urgent"}


@pytest.mark.parametrize(
    ("ends_in", "waste", "killed"), [(25, 0.02, 0), (900, 0.02, 1), (900, 0, 0), (90_000, 0, 1)]
)
def test_a_newcomer_waits_if_room_is_near_or_the_pool_can_afford_no_loss(ends_in, waste, killed):
    cluster = Cluster(rebalancer={"waste": waste}, shares={"default": {"cpus": 1, "mem": 99}})
    cluster.add_host("a", 2)
    cluster.submit(*jobs_of("alice", 2, max_runtime=1000 + ends_in))
    cluster.wait(1000)
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(20)
    assert len(cluster.killed()) == killed


def test_of_users_beyond_their_share_the_task_that_loses_least_goes():
    cluster = Cluster(shares={"default": {"cpus": 1, "mem": 99}})
    cluster.add_host("a", 5)
    cluster.submit(*jobs_of("alice", 3))
    cluster.wait(500)
    cluster.submit(*jobs_of("carol", 2))
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(15)
    assert cluster.killed() == ["carol-1"]


def test_a_job_that_was_preempted_three_times_is_spared():
    shares = {"default": {"cpus": 2, "mem": 99}}
    cluster = filled_by_alice(3, shares=shares, queue={"starve_after": "inf"})
    for number in range(4):
        cluster.submit(job(f"visit-{number}", user=f"visitor-{number}"))
        cluster.wait(100)
        cluster.send(KillRequested(f"visit-{number}"))
        cluster.wait(1)
    assert cluster.outcomes("alice-2") == ["preempted"] * 3 + [None]


def test_only_the_job_that_fills_the_quota_makes_way_for_an_urgent_one():
    cluster = Cluster(quotas={"alice": {"gpus": 1}})
    cluster.add_host("a", 32, scalars={"gpu0": 1, "gpu1": 1})
    cluster.submit(job("gpu-low", gpus=1, user="alice"), *jobs_of("alice", 5))
    cluster.submit(job("gpu-high", gpus=1, user="alice", priority=90))
    cluster.wait(100)
    assert cluster.killed() == ["gpu-low"]


def test_a_second_newcomer_does_not_pay_for_the_first():
    cluster = Cluster(offers={"hold": 3000})
    cluster.add_host("a", 12)
    cluster.submit(*jobs_of("alice", 12, max_runtime=86400))
    cluster.wait(36_000)
    for user in ("bob", "carol"):
        cluster.submit(*jobs_of(user, 6, max_runtime=86400))
        cluster.wait(120)
    assert cluster.tasks_by_user() == {"alice": 4, "bob": 4, "carol": 4}
