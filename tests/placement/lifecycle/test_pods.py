"""The life of a job that stands for someone else's pods."""

import pytest

from placement.events import JobsRecalled, KillRequested, PriorityChanged, QuotaSet
from placement.model.lifecycle import Fault, JobState, TaskState
from placement.settings import Quota
from tests.fixtures.cluster import job
from tests.fixtures.pods import PodCluster, pod

REPLACED = {"owner": "ReplicaSet/web"}


@pytest.fixture
def cluster():
    cluster = PodCluster()
    cluster.add_node("a")
    return cluster


@pytest.mark.parametrize("fault", [Fault.EVICTED, Fault.CLUSTER, Fault.JOB])
def test_a_pod_that_was_bound_has_had_its_one_attempt(cluster, fault):
    cluster.queue(pod("p"))
    cluster.update("p", TaskState.FAILED, fault=fault)
    cluster.wait(60)
    assert (cluster.state("p"), len(cluster.outcomes("p"))) == (JobState.FAILED, 1)


def test_one_that_was_never_bound_waits_again_however_often(cluster):
    cluster.answers_launches = False
    cluster.queue(pod("p"))
    for _ in range(20):
        cluster.accept(cluster.unanswered.pop())
        cluster.update("p", TaskState.DROPPED, fault=Fault.CLUSTER)
        while not cluster.unanswered:
            cluster.wait(1)
    assert cluster.records["p"].live_attempt


@pytest.mark.parametrize(("fault", "stopped"), [(Fault.JOB, []), (Fault.CLUSTER, ["gang"])])
def test_only_a_member_that_is_turned_away_stops_its_gang(cluster, fault, stopped):
    cluster.queue_gang("gang", pod("a"), pod("b"))
    cluster.update("gang", TaskState.FAILED, fault=fault)
    assert cluster.killed() == stopped


def test_a_deleted_pod_is_a_killed_job(cluster):
    cluster.queue(pod("p"))
    cluster.send(KillRequested("p", "its pod was deleted", "p.1"))
    cluster.settle()
    assert cluster.state("p") is JobState.KILLED


def test_run_times_are_learned_by_controller_and_size(cluster):
    cluster.queue(pod("one-abc", 4, **REPLACED))
    cluster.wait(100)
    cluster.finish("one-abc")
    cluster.queue(pod("other", 4, owner="Job/other"))
    cluster.wait(900)
    cluster.finish("other")
    cluster.queue(pod("two-xyz", 4, **REPLACED), pod("next", 4))
    assert cluster.why("next").estimate.start == cluster.now + 100


@pytest.mark.parametrize("restart", [False, True])
def test_a_pod_that_replaces_a_victim_has_its_place_and_the_next_has_not(cluster, restart):
    cluster.queue(pod("victim", 4, **REPLACED))
    cluster.wait(10)
    cluster.queue(pod("between", 4), pod("urgent", 4, priority=9))
    cluster.wait(120)
    assert cluster.killed() == ["victim"]
    if restart:
        cluster.restart(JobsRecalled((), victims=(cluster.records["victim"],)))
        cluster.tell_all()
    cluster.queue(pod("successor", 4, **REPLACED), pod("more", 4, **REPLACED))
    order = [(each.job.id, each.submitted_at) for each in cluster.view.queue("default", 9)]
    assert order == [("successor", 0), ("between", 10), ("more", 130)]


@pytest.mark.parametrize(("spec", "victims"), [(REPLACED, 2), ({}, 0)])
def test_fair_share_spares_pods_that_nothing_would_replace(cluster, spec, victims):
    cluster.queue(*(pod(f"p{number}", **spec) for number in range(4)))
    cluster.submit(job("newcomer", 2, user="ann"))
    cluster.wait(600)
    assert len(cluster.killed()) == victims


def test_a_budget_shields_a_running_pod_for_as_long_as_it_says(cluster):
    cluster.queue(item := pod("db", 4, **REPLACED))
    cluster.queue_jobs(cluster.job_of("db", item, shielded=["ns-db"]))
    cluster.queue(pod("urgent", 4, priority=9))
    cluster.wait(600)
    assert not cluster.killed()
    cluster.queue(item)
    cluster.wait(120)
    assert cluster.killed() == ["db"]


def test_a_running_pod_whose_deadline_is_taken_away_runs_on(cluster):
    cluster.queue(pod("p", activeDeadlineSeconds=100))
    cluster.queue(pod("p"))
    cluster.wait(600)
    assert not cluster.killed()


def test_a_deadline_that_is_put_off_while_the_pod_is_being_bound_holds(cluster):
    cluster.answers_launches = False
    cluster.queue(pod("p", activeDeadlineSeconds=100))
    cluster.queue(pod("p", activeDeadlineSeconds=600))
    cluster.answers_launches = True
    cluster.wait(590)
    assert not cluster.killed()
    cluster.wait(20)
    assert cluster.attempt("p").stop.reason == "it ran past its limit of 10 min"


def test_a_waiting_pod_that_changes_keeps_its_place_and_the_priority_given_here():
    cluster = PodCluster()
    cluster.add_node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    cluster.queue(pod("p"))
    cluster.send(PriorityChanged("p", 7))
    cluster.wait(30)
    cluster.queue(pod("p", tolerations=[{"operator": "Exists"}]))
    record = cluster.records["p"]
    assert (record.state, record.submitted_at, record.job.priority) == (JobState.RUNNING, 0, 7)


def test_a_pod_beyond_its_quota_waits_for_the_quota_to_change(cluster):
    cluster.send(QuotaSet("ns", Quota(cpus=1)))
    cluster.queue(pod("p", 2))
    assert "quota" in cluster.why("p").summary
    cluster.send(QuotaSet("ns", None))
    cluster.settle()
    assert cluster.live() == {"p": "a"}


def test_a_pod_goes_to_the_pool_that_has_nodes_for_it(cluster):
    cluster.add_node("g", pool="gpu", model="x")
    selectors = {"any": {}, "named": {"pool": "gpu"}, "implied": {"model": "x"}}
    cluster.queue(*(pod(name, nodeSelector=labels) for name, labels in selectors.items()))
    assert cluster.live() == {"any": "a", "named": "g", "implied": "g"}
