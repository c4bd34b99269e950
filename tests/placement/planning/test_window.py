import pytest

from placement.actions import ReportCycle
from placement.events import JobsSubmitted, KillRequested
from tests.fixtures.cluster import Cluster, job


def blocked(**settings):
    """A host of 8 cpus with 4 taken, and a head that needs all 8."""
    cluster = Cluster(**{"ranking": "fifo", "backfill": {"reclaim": False}, **settings})
    cluster.add_host("a", 8)
    cluster.submit(job("early", 4))
    cluster.submit(job("head", 8))
    return cluster


def windows(cluster):
    return [cycle.window for cycle in cluster.sent(ReportCycle) if cycle.head == "head"]


def nudge(cluster, times):
    for _ in range(times):
        cluster.submit(job(f"wide-{len(cluster.records)}", 7))


def test_it_halves_down_to_one_while_the_head_is_unplaced():
    cluster = blocked()
    nudge(cluster, 10)
    assert windows(cluster) == [1000, 500, 250, 125, 62, 31, 15, 7, 3, 1, 1]


def test_scaleback_sets_how_fast_it_shrinks():
    cluster = blocked(window={"max": 20, "scaleback": 0.9})
    nudge(cluster, 3)
    assert windows(cluster) == [20, 18, 16, 14]


def test_it_resets_when_the_head_is_placed():
    cluster = blocked(window={"max": 4})
    nudge(cluster, 3)
    cluster.finish("early")
    placing = next(c for c in cluster.sent(ReportCycle) if c.head == "head" and c.head_placed)
    assert (placing.window, placing.next_window) == (1, 4)


def test_it_resets_when_the_queue_empties():
    cluster = blocked(window={"max": 4})
    assert cluster.pool().window == 2
    cluster.send(KillRequested("head"))
    cluster.settle()
    assert cluster.pool().window == 4


def test_only_the_first_w_jobs_may_take_guarded_room():
    cluster = blocked(window={"max": 6})
    cluster.submit(*(job(f"small-{n}", 1) for n in range(4)))
    first = cluster.sent(ReportCycle)[2]
    assert (first.window, first.placed) == (3, 2)
    assert set(cluster.live()) == {"early", "small-0", "small-1"}


def test_at_one_what_is_freed_gathers_for_the_head():
    cluster = blocked(window={"max": 2})
    cluster.submit(job("small", 1))
    cluster.wait(100)
    assert set(cluster.live()) == {"early"}
    cluster.finish("early")
    cluster.wait(1)
    assert set(cluster.live()) == {"head"}


def test_resources_offered_again_unchanged_do_not_shrink_it():
    cluster = blocked(offers={"hold": 1, "hold_for_head": 2})
    cluster.wait(60)
    assert cluster.view.counters().offers["declined"] > 10
    assert windows(cluster) == [1000]


def test_with_no_offer_in_hand_it_stays_as_it_is():
    cluster = Cluster()
    cluster.add_host("a", 4)
    cluster.submit(job("early", 4))
    for number in range(5):
        cluster.submit(job(f"waiting-{number}", 1))
    assert cluster.pool().window == 1000
    assert len(cluster.sent(ReportCycle)) == 1


def test_a_cycle_that_placed_its_head_is_followed_by_another():
    cluster = Cluster(window={"max": 2})
    cluster.add_host("a", 8)
    cluster.submit(*(job(f"j{n}", 1) for n in range(7)))
    assert len(cluster.live()) == 7
    assert [cycle.placed for cycle in cluster.sent(ReportCycle)] == [2, 2, 2, 1]


def test_cycles_keep_their_interval():
    cluster = Cluster(cycle={"interval": 2})
    cluster.add_host("a", 100)
    for number in range(20):
        cluster.send(JobsSubmitted((job(f"j{number}"),)))
        cluster.wait(0.5)
    cluster.wait(2)
    assert [cycle.time for cycle in cluster.sent(ReportCycle)] == [2, 4, 6, 8, 10]
    assert len(cluster.live()) == 20


def test_to_the_letter_it_guards_every_host_that_the_head_could_use():
    cluster = Cluster(ranking="fifo", window={"max": 8, "guard": "all"})
    cluster.add_host("gpu", 8, gpus=1)
    cluster.add_host("cpu", 2)
    cluster.submit(job("early", gpus=1), job("head", gpus=1))
    for number in range(3):
        cluster.submit(job(f"other-gpu-{number}", gpus=1))
    assert cluster.pool().window == 1
    cluster.submit(*(job(f"small-{n}") for n in range(3)))
    assert cluster.live() == {"early": "gpu", "small-0": "cpu", "small-1": "cpu"}


def test_a_job_too_big_for_every_host_never_becomes_the_head():
    cluster = Cluster(ranking="fifo")
    cluster.add_host("a", 8)
    cluster.submit(job("huge", 64), job("small"))
    assert cluster.pool().window == 1000
    assert not cluster.attempt("small").backfilled


@pytest.mark.parametrize(
    ("policy", "passes", "window"), [("fcfs", 0, 4), ("greedy", 4, 4), ("window", 1, 1)]
)
def test_the_baselines_differ_in_who_may_pass_the_head(policy, passes, window):
    cluster = blocked(policy=policy, window={"max": 4})
    for number in range(4):
        cluster.submit(job(f"small-{number}", 1))
    assert len(cluster.live()) - 1 == passes
    assert cluster.pool().window == window
