from placement.actions import Timer
from placement.events import ShareSet, TimerFired
from placement.settings import Share
from tests.fixtures.cluster import Cluster, job, jobs_of


def settled():
    """Alice and Bob each have their half, and more jobs waiting. Passes find nothing."""
    cluster = Cluster()
    cluster.add_host("a", 8)
    cluster.submit(*jobs_of("alice", 6), *jobs_of("bob", 6))
    cluster.wait(7200)
    assert not cluster.killed()
    return cluster


def test_while_nothing_changes_no_pass_is_run(monkeypatch):
    cluster, fired = settled(), []
    send = cluster.send
    monkeypatch.setattr(cluster, "send", lambda event: fired.append(event) or send(event))
    cluster.wait(86400)
    assert fired and TimerFired(Timer.REBALANCE) not in fired


def test_a_new_job_gets_a_pass_within_the_interval_however_rare_they_have_become():
    cluster = settled()
    cluster.submit(job("new", user="carol"))
    cluster.wait(15)
    assert "new" in cluster.live()


def test_new_shares_give_the_jobs_that_waited_a_pass_within_the_interval():
    cluster = settled()
    cluster.send(ShareSet("alice", Share(cpus=1)))
    cluster.send(ShareSet("bob", Share(cpus=7)))
    cluster.wait(15)
    assert cluster.tasks_by_user()["bob"] > 4


def test_a_new_job_does_not_preempt_ahead_of_an_older_one_like_it():
    cluster = Cluster(shares={"default": {"cpus": 4}}, queue={"starve_after": "inf"})
    cluster.add_host("a", 8)
    cluster.submit(job("run", 2, user="bob"), *jobs_of("alice", 3, 2))
    cluster.submit(job("old", 4, user="bob"))
    for change in range(8):  # Each brings a pass that finds nothing.
        cluster.wait(1000)
        cluster.send(ShareSet("absent", Share(cpus=1 + change)))
    cluster.wait(20)
    cluster.submit(job("fill", 2, user="alice", priority=90))
    cluster.finish("run")
    cluster.submit(job("young", 4, user="bob"))
    cluster.wait(15)
    assert "old" in cluster.live() and "young" not in cluster.live()
