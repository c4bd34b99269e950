import pytest

from placement.actions import Acknowledge, Kill, Launch, Reconcile, Save
from placement.events import AgentLost, KillRequested, TaskUpdated
from placement.model.lifecycle import TaskState
from tests.fixtures.cluster import Cluster, job


def running(settings=None, **fields):
    cluster = Cluster(**settings or {})
    cluster.add_host("a", 4)
    cluster.submit(job("j", **fields))
    return cluster


def test_an_update_is_stored_before_it_is_acknowledged():
    answer = running().update("j", TaskState.FINISHED, uuid="u")
    kinds = [type(action) for action in answer if isinstance(action, Save | Acknowledge)]
    assert kinds == [Save, Acknowledge]


@pytest.mark.parametrize("task", ["j.1", "stranger.1", "no-dot", ""])
def test_a_repeated_or_unknown_final_update_is_only_acknowledged(task):
    cluster = running()
    cluster.finish("j")
    answer = cluster.send(TaskUpdated(task, TaskState.FINISHED, "a", uuid="u"))
    assert answer == [Acknowledge(task, "a", "u")]


def test_a_job_fails_when_its_attempts_are_spent():
    cluster = running(max_attempts=3)
    for _ in range(3):
        cluster.fail("j")
        cluster.wait(10)
    assert cluster.outcomes("j") == ["failed"] * 3 and cluster.state("j") == "failed"


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        (TaskState.DROPPED, "REASON_INVALID_OFFERS"),
        (TaskState.LOST, "REASON_INVALID_OFFERS"),
        (TaskState.GONE, "REASON_SLAVE_REMOVED"),
        (TaskState.FAILED, "REASON_CONTAINER_LAUNCH_FAILED"),
        (TaskState.KILLED, "REASON_SLAVE_DRAINING"),
    ],
)
def test_a_failure_that_is_not_the_jobs_fault_costs_no_retry(state, reason):
    cluster = running()
    cluster.fail("j", state, reason)
    cluster.wait(2)
    assert cluster.outcomes("j") == ["lost", None] and cluster.records["j"].failures == 0


def test_a_launch_on_expired_offers_goes_straight_back_to_the_queue(cluster):
    cluster.answers_launches = False
    cluster.add_host("a", 4)
    cluster.submit(job("j"))
    cluster.offers.clear()
    cluster.fail("j", TaskState.DROPPED, "REASON_INVALID_OFFERS")
    assert cluster.outcomes("j") == ["lost", None] and cluster.now == 0


def test_free_retries_have_a_cap():
    cluster = running({"tasks": {"max_free_retries": 2}})
    for _ in range(3):
        cluster.fail("j", TaskState.GONE)
        cluster.wait(10)
    assert cluster.outcomes("j") == ["lost"] * 3 and cluster.state("j") == "failed"


def test_a_task_that_mesos_finds_invalid_is_not_retried():
    cluster = running(max_attempts=5)
    cluster.fail("j", TaskState.ERROR, "REASON_TASK_INVALID")
    assert cluster.state("j") == "failed" and "REASON_TASK_INVALID" in cluster.records["j"].reason


def test_a_task_is_stopped_at_its_limit():
    cluster = running(max_runtime=90)
    cluster.wait(89)
    assert not cluster.sent(Kill)
    cluster.wait(1)
    assert cluster.state("j") == "failed" and "limit" in cluster.records["j"].reason


def test_a_restart_does_not_extend_the_limit():
    cluster = running(max_runtime=90)
    cluster.wait(60)
    cluster.restart()
    cluster.wait(30)
    assert cluster.state("j") == "failed"


def test_a_kill_is_repeated_until_the_task_ends():
    cluster = running()
    cluster.answers_kills = False
    cluster.send(KillRequested("j"))
    cluster.wait(85)
    assert cluster.sent(Kill) == [Kill("j.1", "a", 10)] * 3
    cluster.fail("j", TaskState.KILLED)
    cluster.wait(85)
    assert len(cluster.sent(Kill)) == 3 and cluster.records["j"].settled


def test_a_waiting_job_is_killed_at_once(cluster):
    cluster.submit(job("j"))
    cluster.send(KillRequested("j"))
    cluster.add_host("a", 4)
    assert cluster.state("j") == "killed" and not cluster.sent(Launch | Kill)


def test_an_unreachable_task_that_returns_in_time_goes_on():
    cluster = running()
    cluster.update("j", TaskState.UNREACHABLE)
    cluster.wait(299)
    cluster.update("j", TaskState.RUNNING)
    cluster.wait(299)
    assert cluster.outcomes("j") == [None]


def test_a_task_given_up_for_lost_is_killed_if_it_returns():
    cluster = running()
    cluster.update("j", TaskState.UNREACHABLE)
    cluster.wait(302)
    assert cluster.outcomes("j") == ["lost", None]
    cluster.send(TaskUpdated("j.1", TaskState.RUNNING, "a"))
    cluster.settle()
    assert [kill.task_id for kill in cluster.sent(Kill)] == ["j.1"]
    assert cluster.outcomes("j") == ["lost", None]


def test_a_lost_agent_prompts_a_question_and_not_a_relaunch():
    cluster = running()
    cluster.send(AgentLost("a"))
    del cluster.hosts["a"]
    cluster.add_host("b", 4)
    cluster.wait(100)
    assert Reconcile((("j.1", "a"),)) in cluster.actions
    assert cluster.outcomes("j") == [None]


def test_a_task_that_never_reported_is_reconciled_by_id_until_answered_and_then_retried(cluster):
    cluster.answers_launches = False
    cluster.add_host("a", 4)
    cluster.submit(job("j"))
    cluster.restart()
    cluster.wait(7)
    assert cluster.actions.count(Reconcile((("j.1", "a"),))) == 3
    cluster.fail("j", TaskState.UNKNOWN, "REASON_RECONCILIATION")
    cluster.wait(30)
    assert cluster.actions.count(Reconcile((("j.1", "a"),))) == 3
    assert cluster.outcomes("j") == ["lost", None]


def test_the_master_is_asked_about_all_tasks_now_and_then(cluster):
    cluster.wait(1800)
    assert cluster.sent(Reconcile) == [Reconcile(())] * 3
