import pytest

from placement.actions import Decline, Fence, Kill, Launch, Reconcile, Save
from placement.events import (
    Disconnected,
    FenceConfirmed,
    KillRequested,
    LaunchFailed,
    OfferRescinded,
    Subscribed,
)
from placement.model.lifecycle import TaskState
from tests.fixtures.cluster import Cluster, job


@pytest.fixture
def launching():
    """One job is on its way to a host, and the master has not answered."""
    cluster = Cluster()
    cluster.answers_launches = False
    cluster.add_host("a", 2)
    cluster.submit(job("j", 2))
    return cluster


def refuse(cluster, **fields):
    launch = cluster.unanswered.pop()
    cluster.send(LaunchFailed(launch.id, "the master said no", **fields))
    return launch


def asked_about(cluster):
    return [task for call in cluster.sent(Reconcile) for task, _ in call.tasks]


def test_the_attempt_is_stored_before_its_launch(launching):
    *_, save, launch = launching.sent(Save | Launch)
    assert save.record.live_attempt.task_id == launch.tasks[0].id


def test_a_refused_launch_is_made_again_on_the_same_offers_at_no_cost(launching):
    first = refuse(launching)
    assert launching.pool().offers_stashed == 1
    launching.answers_launches = True
    launching.wait(2)
    second = launching.sent(Launch)[-1]
    assert second.offer_ids == first.offer_ids and second.tasks[0].id != first.tasks[0].id
    assert launching.outcomes("j") == [None] and launching.records["j"].failures == 0


def test_the_job_keeps_its_place(launching):
    launching.submit(job("later", 2))
    refuse(launching)
    launching.answers_launches = True
    launching.wait(2)
    assert set(launching.live()) == {"j"}


def test_stashed_offers_keep_their_first_expiry():
    cluster = Cluster(offers={"linger": 100})
    cluster.answers_launches = False
    cluster.add_host("a", 2)
    cluster.wait(10)
    cluster.submit(job("j", 2))
    cluster.send(KillRequested("j"))
    launch = refuse(cluster)
    cluster.wait(4.9)
    assert not cluster.sent(Decline)
    cluster.wait(0.1)
    assert cluster.sent(Decline)[0].offer_ids == launch.offer_ids


def test_an_offer_rescinded_meanwhile_does_not_go_to_the_stash(launching):
    launching.send(OfferRescinded(launching.unanswered[0].offer_ids[0]))
    refuse(launching)
    launching.wait(5)
    assert len(launching.sent(Launch)) == 1 and not launching.pool().offers_held


def test_offers_already_accepted_in_the_same_cycle_are_spent():
    cluster = Cluster()
    cluster.answers_launches = False
    cluster.add_host("a", 2)
    cluster.add_host("b", 2)
    cluster.submit(job("first", 2), job("second", 2))
    refused = refuse(cluster)
    cluster.answers_launches = True
    cluster.wait(2)
    assert [launch.offer_ids for launch in cluster.sent(Launch)[2:]] == [refused.offer_ids]
    assert cluster.live() == {"first": "a", "second": "b"}


def test_repeated_failures_back_off(launching):
    tries = []
    while launching.now < 120:
        if launching.unanswered:
            tries.append(launching.now)
            refuse(launching)
        launching.wait(0.25)
    assert 3 < len(tries) < 20
    assert tries[-1] - tries[-2] > 8 * (tries[1] - tries[0])
    assert launching.state("j") != "failed"


def test_an_unknown_outcome_is_fenced_then_reconciled_and_only_then_relaunched(launching):
    launch = refuse(launching, outcome_unknown=True)
    launching.wait(30)
    assert launching.sent(Fence) == [Fence(launch.id, launch.offer_ids)]
    assert not asked_about(launching)

    del launching.offers[launch.offer_ids[0]]
    launching.send(FenceConfirmed(launch.id))
    launching.wait(10)
    assert set(asked_about(launching)) == {"j.1"} and len(launching.sent(Launch)) == 1

    launching.fail("j", TaskState.UNKNOWN, "REASON_RECONCILIATION")
    launching.wait(2)
    assert launching.outcomes("j") == ["lost", None] and launching.records["j"].failures == 0


def test_an_accept_that_did_arrive_is_not_launched_again(launching):
    launch = refuse(launching, outcome_unknown=True)
    launching.accept(launch)
    launching.send(FenceConfirmed(launch.id))
    launching.update("j", TaskState.RUNNING)
    launching.wait(200)
    assert len(launching.sent(Launch)) == 1 and launching.state("j") == "running"


def test_a_new_session_is_a_fence_too(launching):
    launching.send(Disconnected())
    launching.send(Subscribed())
    launching.settle()
    assert asked_about(launching) == ["j.1"] and not launching.sent(Fence)


def test_a_launch_that_is_never_answered_is_fenced(launching):
    launching.wait(60)
    assert len(launching.sent(Fence)) == 1


def test_a_kill_never_overtakes_its_launch(launching):
    launching.send(KillRequested("j"))
    assert not launching.sent(Kill)
    launching.answers_launches = True
    launching.settle()
    assert launching.outcomes("j") == ["killed"]


@pytest.mark.parametrize("reported", ["a", "ab"])
def test_each_task_of_a_launch_that_goes_unreported_is_asked_about_in_time(cluster, reported):
    cluster.answers_launches = False
    cluster.add_host("h", 2)
    cluster.submit(job("a"), job("b"))
    cluster.accept(cluster.unanswered.pop())
    for name in reported:
        cluster.update(name, TaskState.RUNNING)
    cluster.wait(cluster.settings.tasks.launch_timeout)
    assert asked_about(cluster) == ["b.1"] * ("b" not in reported)
