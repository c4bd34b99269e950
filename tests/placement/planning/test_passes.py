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
