"""A host that keeps failing rests for a growing time."""

from itertools import count, pairwise

import pytest

from placement.events import LaunchFailed, SettingsChanged
from placement.model.lifecycle import TaskState
from placement.settings import Settings
from tests.fixtures.cluster import Cluster, job

_numbers = count()


@pytest.fixture
def pair():
    """Best fit alone would choose a."""
    cluster = Cluster(fitness="best-fit")
    cluster.add_host("a", 2)
    cluster.add_host("b", 3)
    return cluster


def start(cluster, **fields):
    name = f"j{next(_numbers)}"
    cluster.submit(job(name, free_retries=False, **fields))
    return name


def fail(cluster, jobs, *how, **fields):
    for _ in range(jobs):
        cluster.fail(start(cluster, **fields), *how)


def resting(cluster):
    return [view.host.name for view in cluster.view.hosts(cluster.now) if view.status == "resting"]


def test_a_host_on_which_five_jobs_fail_in_a_row_is_left_alone(pair):
    fail(pair, 4)
    assert not resting(pair)
    fail(pair, 1)
    assert pair.logs("warning") == [
        (None, "a rests for 30 s: 5 different jobs failed there in a row")
    ]
    anywhere, there = start(pair), start(pair, where="hostname=a")
    pair.wait(29)
    assert pair.live() == {anywhere: "b"}
    pair.wait(1)
    assert pair.live()[there] == "a"


def test_the_rest_doubles_up_to_a_limit_and_a_success_starts_it_over(pair):
    for _ in range(7):
        fail(pair, 5)
        pair.wait(900)
    pair.finish(start(pair))
    fail(pair, 5)
    rests = [
        message.split(":")[0].removeprefix("a rests for ") for _, message in pair.logs("warning")
    ]
    assert rests == ["30 s", "60 s", "2 min", "4 min", "8 min", "15 min", "15 min", "30 s"]


def test_a_success_breaks_the_row(pair):
    fail(pair, 4)
    pair.finish(start(pair))
    fail(pair, 4)
    assert not resting(pair)


def test_one_job_that_keeps_failing_is_not_held_against_its_host(pair):
    name = start(pair, where="hostname=a", max_attempts=10)
    for _ in range(10):
        pair.wait(10)
        pair.fail(name)
    assert (pair.state(name), pair.logs("warning")) == ("failed", [])


@pytest.mark.parametrize(
    ("state", "reason", "rests"),
    [
        (TaskState.FAILED, "REASON_CONTAINER_LAUNCH_FAILED", True),
        (TaskState.LOST, "REASON_EXECUTOR_TERMINATED", True),
        (TaskState.DROPPED, "REASON_INVALID_OFFERS", False),
        (TaskState.ERROR, "REASON_TASK_INVALID", False),
        (TaskState.KILLED, "", False),
    ],
)
def test_only_ends_that_the_host_could_have_caused_count(pair, state, reason, rests):
    fail(pair, 5, state, reason)
    assert bool(resting(pair)) == rests


def test_broken_jobs_can_idle_no_more_than_half_of_the_hosts(pair):
    pair.add_host("c", 4)
    pair.add_host("d", 5)
    fail(pair, 30)
    assert resting(pair) == ["a", "b"]


def test_nothing_is_preempted_on_a_resting_host(pair):
    pair.send(SettingsChanged(Settings(cycle={"interval": 0}, rebalancer={"patience": 1})))
    pair.submit(job("a0", user="alice"), job("b0", 3, user="alice", priority=40))
    pair.submit(job("a1", user="alice", priority=0, expected_runtime=9000, name="long"))
    pair.finish("a0")
    fail(pair, 5, user="alice")
    pair.submit(job("claim", 2, user="alice", priority=99, where="hostname=a"))
    pair.wait(29)
    assert pair.outcomes("a1") == [None]
    pair.wait(20)
    assert pair.outcomes("a1")[0] == "preempted"


def test_a_resting_host_that_is_lost_is_forgotten(pair):
    fail(pair, 5)
    pair.lose_host("a")
    pair.add_host("a", 2)
    assert not resting(pair)
    pair.wait(30)
    assert pair.attempt(start(pair)).host == "a"


def test_a_job_leaves_a_host_whose_launches_keep_failing(pair):
    pair.answers_launches = False
    name = start(pair)
    while pair.unanswered[0].agent_id == "a":
        pair.send(LaunchFailed(pair.unanswered.pop().id, "refused"))
        pair.settle()
    assert (pair.live(), resting(pair)) == ({name: "b"}, ["a"])
    assert pair.records[name].launches == 3


def test_when_no_launch_works_anywhere_the_pauses_stay_short(cluster):
    cluster.add_host("a", 2)
    cluster.answers_launches = False
    start(cluster)
    tried_at = []
    while len(tried_at) < 8:
        if cluster.unanswered:
            tried_at.append(cluster.now)
            cluster.send(LaunchFailed(cluster.unanswered.pop().id, "refused"))
            cluster.settle()
        else:
            cluster.wait(0.5)
    gaps = [later - earlier for earlier, later in pairwise(tried_at)]
    assert gaps == pytest.approx([0, 1, 2, 4, 8, 10, 10], abs=1)
