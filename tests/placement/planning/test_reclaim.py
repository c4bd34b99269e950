from hypothesis import given, settings
from hypothesis import strategies as st

from placement.events import KillRequested
from placement.model.lifecycle import TaskState
from tests.fixtures.cluster import Cluster, job


def only_backfill_in_the_way(*small, head_cpus=8, **settings):
    cluster = Cluster(ranking="fifo", **settings)
    cluster.add_host("a", 8)
    cluster.submit(job("early", 4), job("head", head_cpus), *small)
    cluster.finish("early")
    return cluster


def test_a_head_takes_its_host_back_after_a_minute_and_the_victim_is_told_why():
    cluster = only_backfill_in_the_way(job("small", 2))
    cluster.wait(59)
    assert not cluster.killed()
    cluster.wait(1)
    assert set(cluster.live()) == {"head"} and not cluster.attempt("head").backfilled
    stop = cluster.attempt("small").stop
    assert (stop.cause, stop.for_job) == ("reclaim", "head")
    assert cluster.outcomes("small") == ["preempted"] and cluster.records["small"].failures == 0


def test_no_job_starts_on_a_host_only_to_be_reclaimed_in_the_same_cycle():
    cluster = Cluster(ranking="fifo")
    cluster.add_host("a", 8)
    cluster.submit(job("early", 4), job("head", 8), job("small", 2), job("next", 4))
    cluster.wait(100)
    cluster.finish("early")
    assert cluster.killed() == ["small"]
    assert set(cluster.live()) == {"head"} and cluster.outcomes("next") == []


def test_a_task_that_is_due_for_its_upgrade_is_not_reclaimed():
    cluster = Cluster(ranking="fifo", backfill={"reclaim_after": 0})
    cluster.add_host("a", 8)
    cluster.submit(job("early", 4), job("head", 8), job("small", 2), job("next", 4))
    cluster.send(KillRequested("head"))
    cluster.wait(1)
    assert not cluster.killed() and cluster.records["small"].state == "running"


def test_it_can_be_turned_off():
    cluster = only_backfill_in_the_way(job("small", 2), backfill={"reclaim": False})
    cluster.wait(600)
    assert not cluster.killed()


def test_nothing_is_killed_unless_that_makes_the_head_fit():
    cluster = Cluster(ranking="fifo")
    cluster.add_host("a", 8)
    cluster.submit(job("early", 4), job("head", 8), job("small", 2))
    cluster.wait(600)
    assert not cluster.killed()


def test_it_needs_no_offer_in_hand():
    cluster = Cluster(ranking="fifo", window={"scaleback": 1})
    cluster.add_host("a", 8)
    cluster.submit(job("early", 4), job("head", 8), job("one", 4), job("two", 4))
    cluster.finish("early")
    assert not cluster.offers
    cluster.wait(60)
    assert cluster.killed() == ["one", "two"]


def test_work_already_being_killed_is_not_paid_for_twice():
    cluster = only_backfill_in_the_way(job("one", 2), job("two", 2), head_cpus=6)
    cluster.answers_kills = False
    cluster.wait(61)
    cluster.submit(job("nudge"))
    cluster.wait(30)
    assert len(cluster.killed()) == 1


def test_no_small_job_takes_the_space_in_between():
    cluster = only_backfill_in_the_way(job("one", 2), job("two", 2), window={"scaleback": 1})
    cluster.answers_kills = False
    cluster.wait(60)
    cluster.fail("one", TaskState.KILLED)
    cluster.submit(job("eager"))
    cluster.wait(5)
    assert set(cluster.live()) == {"two"}
    assert cluster.pool().queued == 3
    cluster.fail("two", TaskState.KILLED)
    assert set(cluster.live()) == {"head"}


def test_the_host_is_released_when_its_job_goes_away():
    cluster = only_backfill_in_the_way(job("small", 2))
    cluster.answers_kills = False
    cluster.wait(60)
    cluster.submit(job("eager"))
    assert "eager" not in cluster.live()
    cluster.send(KillRequested("head"))
    cluster.settle()
    assert "eager" in cluster.live()


def test_the_host_is_released_when_what_was_freed_never_comes_back():
    cluster = only_backfill_in_the_way(job("small", 2), window={"scaleback": 1})
    cluster.wait(59)
    cluster.withheld.add("a")
    cluster.wait(70)
    assert [host.status for host in cluster.view.hosts(cluster.now)] == ["held"]
    cluster.wait(2)
    assert cluster.outcomes("small") == ["preempted", None]


@settings(max_examples=40)
@given(
    small=st.lists(st.tuples(st.integers(1, 4), st.integers(1, 5)), min_size=2, max_size=6),
    short_by=st.integers(1, 24),
)
def test_no_victim_is_needless_and_no_single_task_would_have_been_cheaper(small, short_by):
    cpus = {f"s{n}": size for n, (size, _) in enumerate(small)}
    short_by = min(short_by, sum(cpus.values()))
    cluster = Cluster(ranking="fifo", window={"scaleback": 1})
    cluster.add_host("a", 100)
    cluster.submit(job("early", 60), job("head", 100 - sum(cpus.values()) + short_by))
    work = {}
    for name, (size, pause) in zip(cpus, small, strict=True):
        cluster.submit(job(name, size))
        work[name] = size * (120 - cluster.now)
        cluster.wait(pause)
    cluster.finish("early")
    cluster.wait(60 - cluster.now)

    freed, lost = (sum(map(each.get, cluster.killed())) for each in (cpus, work))
    assert all(freed - cpus[victim] < short_by for victim in cluster.killed())
    assert all(lost <= work[name] for name in cpus if cpus[name] >= short_by)
    assert "head" in cluster.live()


def test_the_quota_that_a_head_needs_is_kept_for_it_once_it_has_killed():
    cluster = Cluster(ranking="fifo", quotas={"ann": {"cpus": 4}})
    cluster.add_host("a", 4)
    cluster.add_host("b", 1)
    cluster.submit(job("x", 2), job("y", where="hostname=b"))
    cluster.submit(job("head", 4, user="ann"), job("passer", 2), job("small", user="ann"))
    cluster.wait(100)
    cluster.finish("x", "y")
    assert set(cluster.live()) == {"head"}
