"""Cordon, drain and pause."""

import pytest

from placement import Settings, actions, events
from placement.events import HostCordoned, LaunchFailed, PoolPaused
from tests.fixtures.cluster import Cluster, job

DRAIN = HostCordoned("a", drain=True)


@pytest.fixture
def pair():
    """Best fit alone would choose a."""
    cluster = Cluster(fitness="best-fit")
    cluster.add_host("a", 2)
    cluster.add_host("b", 3)
    return cluster


def order(cluster, event):
    cluster.send(event)
    cluster.settle()


def status(cluster):
    return {view.host.name: view.status for view in cluster.view.hosts(cluster.now)}


def test_a_cordoned_host_keeps_its_tasks_and_takes_no_more_until_it_is_opened(pair):
    pair.submit(job("old"))
    order(pair, HostCordoned("a"))
    assert all(offer.agent_id != "a" for offer in pair.offers.values())
    pair.submit(job("big", 3), job("new"))
    pair.wait(100)
    assert (pair.live(), status(pair)["a"]) == ({"old": "a", "big": "b"}, "cordoned")
    order(pair, HostCordoned("a", cordoned=False))
    assert (pair.live()["new"], status(pair)["a"]) == ("a", "ready")


def test_a_job_whose_only_host_is_cordoned_is_parked_until_it_is_opened(pair):
    order(pair, HostCordoned("a"))
    pair.submit(job("j", where="hostname=a"))
    pair.wait(10)
    assert pair.pool().parked == 1
    order(pair, HostCordoned("a", cordoned=False))
    assert pair.live() == {"j": "a"}


def test_a_cordon_holds_for_a_host_that_comes_later_or_comes_back(cluster):
    order(cluster, HostCordoned("a"))
    cluster.submit(job("j"))
    for _ in range(2):
        cluster.add_host("a", 2)
        cluster.wait(10)
        assert (cluster.live(), status(cluster)) == ({}, {"a": "cordoned"})
        cluster.lose_host("a")


def test_a_drain_moves_tasks_at_no_cost_in_retries(pair):
    pair.submit(job("j", free_retries=False))
    pair.send(DRAIN)
    assert status(pair)["a"] == "draining"
    order(pair, DRAIN)
    assert (pair.live(), status(pair)["a"]) == ({"j": "b"}, "cordoned")
    assert (pair.outcomes("j"), pair.records["j"].failures) == (["preempted", None], 0)
    assert pair.records["j"].attempts[0].reason == "an operator drained a"
    assert pair.view.counters().preemptions == {"drain": 1}


@pytest.mark.parametrize("accepted", [True, False])
def test_a_task_launched_just_before_a_drain_moves_too(pair, accepted):
    pair.answers_launches = False
    pair.submit(job("j"))
    order(pair, DRAIN)
    assert not pair.sent(actions.Kill)
    if not accepted:
        pair.send(LaunchFailed(pair.unanswered.pop().id, "refused"))
    pair.answers_launches = True
    pair.wait(1)
    assert pair.live() == {"j": "b"}


def test_a_drain_that_was_stored_just_before_a_crash_is_carried_out(pair):
    pair.submit(job("j"))
    pair.restart(DRAIN)
    pair.fire()
    pair.update("j", "TASK_RUNNING")
    pair.settle()
    assert (pair.live(), pair.outcomes("j")) == ({"j": "b"}, ["preempted", None])


def test_a_cordon_ends_the_hold_on_a_host_and_its_job_goes_elsewhere():
    cluster = Cluster(ranking="fifo")
    cluster.add_host("a", 2)
    cluster.submit(job("first"), job("head", 2), job("small"))
    cluster.answers_kills = False
    cluster.finish("first")
    cluster.wait(60)
    assert status(cluster) == {"a": "held"}
    order(cluster, HostCordoned("a"))
    cluster.add_host("b", 2)
    cluster.wait(1)
    assert cluster.live()["head"] == "b"


def test_a_paused_pool_takes_jobs_but_starts_and_preempts_none(pair):
    pair.add_host("elsewhere", 1, pool="other")
    pair.submit(*(job(f"a{n}", user="alice") for n in range(4)))
    order(pair, PoolPaused("default"))
    pair.submit(job("b0", user="bob"), job("b1", user="bob"), job("o", pool="other"))
    pair.wait(200)
    assert set(pair.live()) == {"a0", "a1", "a2", "a3", "o"}
    assert (pair.pool().queued, pair.pool().window) == (2, 1000)
    order(pair, PoolPaused("default", paused=False))
    pair.wait(15)
    assert {"b0", "b1"} <= set(pair.live())


def test_new_settings_take_effect_but_for_the_fixed_ones():
    cluster = Cluster(quotas={"ann": {"count": 1}})
    cluster.add_host("h", 3)
    cluster.submit(job("a", user="ann"), job("b", user="ann"))
    cluster.send(
        events.SettingsChanged(Settings(policy="easy", ranking="fifo", cycle={"interval": 0}))
    )
    cluster.settle()
    cluster.submit(job("low", priority=1), job("high", priority=99))
    assert {"a", "b"} < set(cluster.live()) and cluster.pool().policy == "easy"
    assert "high" in cluster.live()


def test_a_host_shows_its_maintenance_and_the_reason_for_its_cordon(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("j", 2))
    cluster.plan_maintenance("h", 0, 100)
    assert cluster.view.hosts(cluster.now)[0].status == "maintenance"
    cluster.send(events.HostCordoned("h", reason="bad disk"))
    assert cluster.view.hosts(cluster.now)[0].cordon_reason == "bad disk"


def test_lifting_a_cordon_ends_a_rest():
    cluster = Cluster(bad_hosts={"failures": 1})
    cluster.add_host("a", 1)
    cluster.add_host("b", 1)
    cluster.submit(job("j", where="hostname=a"))
    cluster.fail("j")
    assert cluster.view.hosts(cluster.now)[0].status == "resting"
    cluster.send(events.HostCordoned("a", cordoned=False))
    assert cluster.view.hosts(cluster.now)[0].status == "ready"
