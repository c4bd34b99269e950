import pytest

from placement.actions import Kill
from placement.events import MovedToFront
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
    cluster.wait(60)
    assert cluster.tasks_by_user() == {"alice": 4, "bob": 4}
    assert cluster.killed() == ["alice-4", "alice-5", "alice-6", "alice-7"]
    cluster.wait(3600)
    assert len(cluster.killed()) == 4


def test_a_victim_gets_its_grace_learns_for_whom_and_runs_again_at_no_cost():
    cluster = filled_by_alice(preemption={"grace": 25})
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(60)
    assert cluster.sent(Kill) == [Kill("alice-7.1", "a", 25)]
    stop = cluster.attempt("alice-7").stop
    assert (stop.cause, stop.for_job, stop.for_user) == ("rebalance", "claimant", "bob")
    cluster.finish("claimant")
    cluster.finish("alice-7")
    assert cluster.outcomes("alice-7") == ["preempted", "finished"]


@pytest.mark.parametrize(
    "off", [{"rebalancer": {"enabled": False}}, {"ranking": "fifo"}, {"policy": "easy"}]
)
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


def test_one_pass_takes_no_more_than_the_cap():
    cluster = filled_by_alice(rebalancer={"max_victims": 3})
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(60)
    assert len(cluster.killed()) == 3
    cluster.wait(15)
    assert len(cluster.killed()) == 4


def test_work_already_being_killed_counts_as_freed():
    cluster = filled_by_alice()
    cluster.answers_kills = False
    cluster.submit(*jobs_of("bob", 2))
    cluster.wait(95)
    assert cluster.killed() == ["alice-6", "alice-7"]


def test_no_victim_is_needless():
    cluster = Cluster(shares={"alice": {"cpus": 1}, "bob": {"cpus": 8}})
    cluster.add_host("a", 8)
    cluster.submit(job("safe", 2, user="alice"), job("wide", 4, user="alice"), *jobs_of("alice", 2))
    cluster.submit(job("claimant", 4, user="bob"))
    cluster.wait(60)
    assert cluster.killed() == ["wide"]


def test_a_victim_is_spared_if_a_later_one_frees_enough_for_both_claimants():
    cluster = Cluster(shares={"alice": {"cpus": 1}, "bob": {"cpus": 8}})
    cluster.add_host("a", 6)
    cluster.submit(
        *(job(name, cpus, user="alice") for name, cpus in [("a", 1), ("b", 4), ("c", 1)])
    )
    cluster.submit(*jobs_of("bob", 2))
    cluster.wait(60)
    assert cluster.killed() == ["b"]
    assert cluster.tasks_by_user() == {"alice": 2, "bob": 2}


def test_a_users_less_urgent_task_goes_first_however_old():
    cluster = Cluster()
    cluster.add_host("a", 4)
    cluster.submit(job("chore", user="alice", priority=10))
    cluster.submit(*jobs_of("alice", 3, priority=90))
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(60)
    assert cluster.killed() == ["chore"]


def test_the_youngest_task_goes_first_after_a_restart_too():
    cluster = Cluster()
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 4, max_attempts=2))
    cluster.fail("alice-0")
    cluster.wait(5)
    cluster.restart()
    cluster.offer("a")
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(60)
    assert cluster.killed() == ["alice-0"]


def test_the_cleared_host_is_held_and_its_job_starts_unflagged_whatever_the_window():
    cluster = Cluster(shares={"default": {"cpus": 4}, "carol": {"cpus": 100}}, window={"max": 1})
    cluster.add_host("a", 8)
    cluster.submit(*jobs_of("alice", 8))
    cluster.answers_kills = False
    cluster.submit(job("hopeless", 8, user="alice"), job("claimant", 2, user="bob"))
    cluster.send(MovedToFront("hopeless"))
    cluster.wait(60)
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


def test_a_job_that_has_not_started_puts_none_of_its_owners_tasks_beyond_their_share():
    shares = {"alice": 1, "bob": 2, "carol": 1}
    cluster = Cluster(shares={user: {"cpus": cpus, "mem": 99} for user, cpus in shares.items()})
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 2), *jobs_of("bob", 2))
    cluster.answers_kills = False
    cluster.submit(job("urgent", user="bob", priority=90), job("claimant", user="carol"))
    cluster.wait(80)
    made_way = {name: cluster.attempt(name).stop.for_job for name in cluster.killed()}
    assert made_way == {"alice-1": "claimant", "bob-1": "urgent"}


def test_someone_who_holds_every_gpu_is_beyond_their_share():
    cluster = Cluster()
    cluster.add_host("a", 64, gpus=4)
    cluster.submit(*jobs_of("alice", 4, gpus=1))
    cluster.submit(job("claimant", user="bob", gpus=1))
    cluster.wait(60)
    assert cluster.killed() == ["alice-3"] and "claimant" in cluster.live()


@pytest.mark.parametrize("quotas", [{}, {"alice": {"count": 2}}])
def test_an_urgent_job_displaces_its_owners_batch_also_within_a_quota(quotas):
    cluster = Cluster(quotas=quotas)
    cluster.add_host("a", 8 if quotas else 2)
    cluster.submit(*jobs_of("alice", 2, priority=1))
    cluster.submit(job("urgent", user="alice", priority=99))
    cluster.wait(600)
    assert cluster.killed() == ["alice-1"] and set(cluster.live()) == {"alice-0", "urgent"}


def test_of_users_beyond_their_share_the_task_that_loses_least_goes():
    cluster = Cluster(shares={"default": {"cpus": 1, "mem": 99}})
    cluster.add_host("a", 5)
    cluster.submit(*jobs_of("alice", 3))
    cluster.wait(500)
    cluster.submit(*jobs_of("carol", 2))
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(60)
    assert cluster.killed() == ["carol-1"]


def test_only_the_job_that_fills_the_quota_makes_way_for_an_urgent_one():
    cluster = Cluster(quotas={"alice": {"gpus": 1}})
    cluster.add_host("a", 32, scalars={"gpu0": 1, "gpu1": 1})
    cluster.submit(job("gpu-low", gpus=1, user="alice"), *jobs_of("alice", 5))
    cluster.submit(job("gpu-high", gpus=1, user="alice", priority=90))
    cluster.wait(100)
    assert cluster.killed() == ["gpu-low"]


def test_a_second_newcomer_gets_their_share_too():
    cluster = Cluster(offers={"hold": 3000})
    cluster.add_host("a", 12)
    cluster.submit(*jobs_of("alice", 12, max_runtime=86400))
    cluster.wait(300)
    for user in ("bob", "carol"):
        cluster.submit(*jobs_of(user, 6, max_runtime=86400))
        cluster.wait(120)
    assert cluster.tasks_by_user() == {"alice": 4, "bob": 4, "carol": 4}


def test_no_job_claims_beyond_its_owners_share():
    cluster = filled_by_alice(shares={"default": {"cpus": 1}})
    cluster.submit(*jobs_of("bob", 8))
    cluster.wait(300)
    assert cluster.tasks_by_user()["bob"] == 1


def test_a_task_without_which_its_owner_would_lack_their_share_is_safe():
    cluster = Cluster()
    cluster.add_host("a", 8)
    cluster.submit(job("training", 2, gang=4, user="alice"))
    cluster.submit(job("visit", user="bob"))
    cluster.wait(7200)
    assert not cluster.killed()


def test_its_owners_backfilled_task_goes_before_a_younger_one():
    cluster = Cluster(backfill={"reclaim": False}, shares={"default": {"cpus": 2, "gpus": 9}})
    cluster.add_host("a", 4)
    cluster.add_host("b", 1, gpus=1)
    cluster.submit(job("on-b", gpus=1, user="carol"), *jobs_of("alice", 3))
    cluster.submit(job("head", gpus=1, user="carol"), job("passer", user="alice"))
    cluster.wait(100)
    cluster.finish("alice-0")
    cluster.submit(job("young", user="alice"))
    cluster.send(MovedToFront("young"))
    cluster.wait(1)
    assert cluster.attempt("passer").flagged and cluster.state("young") == "running"
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(60)
    assert cluster.killed() == ["passer"]


def test_shares_are_measured_on_the_hosts_that_the_claimant_can_use():
    cluster = Cluster()
    cluster.add_host("fast", 2, model="new")
    cluster.add_host("slow", 20, model="old")
    cluster.submit(*jobs_of("alice", 2, where="model=new"))
    cluster.submit(*jobs_of("bob", 2, where="model=new"))
    cluster.wait(300)
    assert cluster.tasks_by_user() == {"alice": 1, "bob": 1}


def test_an_owner_far_back_in_the_queue_has_their_claim_weighed():
    cluster = Cluster()
    cluster.add_host("gpu", 1, gpus=1)
    cluster.add_host("cpu", 1, rack="r1")
    cluster.submit(*jobs_of("ml", 300, gpus=1), job("chore", user="bob", priority=1))
    cluster.wait(7200)
    cluster.submit(job("urgent", user="bob", priority=99, where="rack=r1"))
    cluster.wait(80)
    assert cluster.killed() == ["chore"]


def test_a_claim_respects_the_guard_of_an_owner_within_their_share():
    cluster = Cluster(shares={"default": {"cpus": 4}, "alice": {"cpus": 2}})
    cluster.add_host("a", 4)
    cluster.submit(*jobs_of("alice", 4))
    cluster.submit(job("head", 4, user="carol"), job("claimant", user="bob"))
    cluster.wait(600)
    assert not cluster.killed()


def test_nothing_is_killed_for_room_that_has_just_come_free_and_is_not_yet_offered():
    cluster = Cluster(shares={"default": {"cpus": 1}}, rebalancer={"waste": 1})
    cluster.add_host("a", 4)
    cluster.submit(job("ends", user="bob"), *jobs_of("alice", 3, max_runtime=9000))
    cluster.submit(job("next", user="bob"))
    cluster.wait(100)
    cluster.offer("a")  # Only memory, which is soon declined.
    cluster.wait(600)
    cluster.withheld.add("a")
    cluster.finish("ends")
    cluster.wait(20)
    assert not cluster.killed()
