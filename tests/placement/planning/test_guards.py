"""A blocked job keeps the room that it is gathering, and no more."""

import pytest

from placement import events
from tests.fixtures.cluster import Cluster, job, jobs_of


def strict(**settings):
    """With the window at 1, no job may take guarded room for being within it."""
    return Cluster(ranking="fifo", window={"max": 1}, **settings)


def guards(cluster):
    return [(guard.job_id, guard.hosts, guard.start) for guard in cluster.pool().guards]


def learn(cluster, seconds, **fields):
    cluster.submit(job("lesson", **fields))
    cluster.wait(seconds)
    cluster.finish("lesson")


@pytest.mark.parametrize("head", [{"cpus": 4}, {"exclusive": True}])
def test_a_head_guards_one_host_and_the_others_keep_working(head):
    cluster = strict()
    for name in "abc":
        cluster.add_host(name, 4)
        cluster.submit(job(f"long-{name}", where=f"hostname={name}"))
    cluster.wait(1)
    cluster.submit(job("head", **head), *jobs_of("ann", 9))
    assert guards(cluster)[0] == ("head", ("a",), 3600)
    assert sorted(cluster.live().values()) == ["a", *"bbbb", *"cccc"]


def test_the_next_blocked_job_guards_among_the_hosts_that_are_left():
    cluster = strict()
    cluster.add_host("gpu", 1, gpus=1)
    cluster.add_host("cpu", 4)
    cluster.submit(job("training", gpus=1), job("early"))
    cluster.wait(1)
    cluster.submit(*jobs_of("ml", 50, gpus=1), job("big", 4), job("small"))
    assert guards(cluster) == [("ml-0", ("gpu",), 3600), ("big", ("cpu",), 3600)]
    assert set(cluster.live()) == {"training", "early"}
    assert "Job big guards cpu" in " ".join(cluster.why("small").details)


def test_no_number_of_jobs_that_cannot_fit_hides_one_that_can():
    cluster = Cluster(ranking="fifo", window={"max": 4})
    cluster.add_host("gpu", 1, gpus=1)
    cluster.add_host("cpu", 4)
    cluster.submit(*jobs_of("ml", 100, gpus=1), job("small"))
    assert cluster.live() == {"ml-0": "gpu", "small": "cpu"}


@pytest.mark.parametrize(("other_ends", "host"), [(900, "first"), (100, "second")])
def test_a_guard_moves_only_to_a_host_that_is_clearly_better(other_ends, host):
    cluster = strict()
    cluster.add_host("first", 4)
    cluster.submit(job("a", 3, max_runtime=1000))
    cluster.add_host("second", 4)
    cluster.submit(job("b", 2, max_runtime=other_ends), job("c", 2, max_runtime=5000))
    cluster.submit(job("head", 4), job("denied"))
    assert guards(cluster)[0][1] == ("first",)
    cluster.finish("c")
    cluster.wait(30)
    assert guards(cluster)[0][1] == (host,)


@pytest.mark.parametrize(("reclaim", "passes"), [(True, True), (False, False)])
def test_a_job_that_is_expected_to_be_gone_in_time_passes_if_reclaim_could_mend_that(
    reclaim, passes
):
    cluster = strict(backfill={"reclaim": reclaim})
    cluster.add_host("h", 4)
    learn(cluster, 10, user="ann", name="step-1")
    cluster.submit(job("early", 2, max_runtime=100), job("head", 4))
    cluster.submit(job("quick", user="ann", name="step-2"))
    assert ("quick" in cluster.live()) == passes


def test_what_was_learned_survives_a_restart():
    cluster = strict()
    cluster.add_host("h", 4)
    learn(cluster, 70)
    cluster.filters.clear()
    cluster.restart(events.JobsRecalled((cluster.records["lesson"],)))
    cluster.submit(job("early"), job("head", 4))
    assert guards(cluster) == [("head", ("h",), 140)]
    cluster.wait(100)
    assert guards(cluster) == [("head", ("h",), 270)]  # Outlived, so it may run as long again.


def test_a_heads_wait_goes_on_after_a_restart():
    cluster = strict()
    cluster.add_host("h", 4)
    cluster.submit(job("early"), job("head", 4))
    cluster.wait(500)
    cluster.restart()
    cluster.wait(1)
    assert cluster.pool().head_wait == 501


def test_a_job_that_has_room_but_must_wait_its_turn_guards_nothing():
    cluster = strict()
    cluster.add_host("gpu", 1, gpus=1)
    cluster.add_host("cpu", 8)
    cluster.submit(job("run", gpus=1), job("head", gpus=1), job("polite", 8, backfill=False))
    cluster.submit(job("small"))
    assert "small" in cluster.live()


def test_the_window_does_not_slide_as_its_jobs_are_placed():
    cluster = Cluster(ranking="fifo", window={"max": 2})
    cluster.add_host("a", 4)
    cluster.add_host("b", 1)
    cluster.submit(job("early", 2, max_runtime=100))
    cluster.submit(job("head", 4), job("second"), job("third", 2))
    assert set(cluster.live()) == {"early", "second"}


@pytest.mark.parametrize("depth", [1, 4])
def test_no_more_jobs_guard_than_the_depth(depth):
    cluster = Cluster(ranking="fifo", window={"guard_depth": depth})
    for number in range(6):
        cluster.add_host(f"h{number}", 1)
    cluster.submit(*jobs_of("ann", 12))
    assert [guard[0] for guard in guards(cluster)] == [f"ann-{6 + n}" for n in range(depth)]
