"""Jobs that wait for other jobs, the urgency that they lend, and changes of priority."""

from random import Random

import pytest

from placement import actions, events
from placement.engine import Engine
from placement.model.lifecycle import JobState
from tests.fixtures.cluster import job


@pytest.fixture
def single(cluster):
    """Room for one job at a time."""
    cluster.add_host("h", 1)
    return cluster


def queue(cluster):
    return [record.job.id for record in cluster.view.queue("default", 100)]


def set_priority(cluster, job_id, priority):
    cluster.send(events.PriorityChanged(job_id, priority))


def test_a_job_starts_once_all_that_it_waits_for_have_succeeded(cluster):
    cluster.add_host("h", 8)
    cluster.add_host("far", 8, pool="other")
    cluster.submit(job("last", after=("a", "b")), job("a"), job("b", pool="other", user="bob"))
    assert not cluster.attempt("a").backfilled
    cluster.finish("a")
    cluster.wait(100)
    assert (set(cluster.live()), cluster.suppressed) == ({"b"}, True)
    cluster.finish("b")
    assert cluster.live() == {"last": "h"}


def test_a_prerequisite_with_retries_left_fails_nobody(single):
    single.submit(job("a", max_attempts=2), job("b", after=("a",)))
    single.fail("a")
    single.wait(1)
    single.finish("a")
    assert set(single.live()) == {"b"}


@pytest.mark.parametrize("fate", ["failed", "was killed"])
def test_a_failure_passes_down_the_chain_with_its_reason(single, fate):
    single.submit(job("a"), job("b", after=("a",)), job("c", after=("b", "other")), job("other"))
    if fate == "failed":
        single.fail("a")
    else:
        single.send(events.KillRequested("a"))
    assert [(single.state(name), single.records[name].reason) for name in "bc"] == [
        ("failed", f"job a, which it waited for, {fate}"),
        ("failed", "job b, which it waited for, failed"),
    ]
    single.settle()
    single.finish("other")
    assert not single.live()


def test_a_chain_longer_than_the_stack_is_lent_to_and_failed(single):
    chain = [job(f"j{n}", after=(f"j{n - 1}",)) for n in range(1, 2000)]
    single.send(events.JobsSubmitted((job("other", priority=60), job("j0"), *chain)))
    set_priority(single, "j1999", 70)
    assert queue(single) == ["j0", "other"]
    single.send(events.KillRequested("j0"))
    assert single.state("j1999") == "failed"


def test_a_job_may_name_jobs_that_have_already_ended(single):
    single.submit(job("good"), job("bad"))
    single.finish("good")
    single.fail("bad")
    single.submit(
        job("x", after=("good",)), job("y", after=("good", "bad")), job("z", after=("y",))
    )
    assert [single.state(name) for name in "xyz"] == ["running", "failed", "failed"]


def test_the_store_answers_for_prerequisites_that_the_engine_has_forgotten(single):
    ended = {"good": JobState.SUCCEEDED, "bad": JobState.KILLED}
    records = single.engine.admit([job("x", after=("good",)), job("y", after=("bad",))], 0, ended)
    single.send(events.JobsStored(records, ended))
    single.settle()
    assert [single.state(name) for name in "xy"] == ["running", "failed"]


def test_a_failed_chain_can_be_retried(single):
    single.submit(job("a"), job("b", after=("a",)))
    single.fail("a")
    single.send(events.JobsStored(tuple(single.records[name].reopened() for name in "ba")))
    single.settle()
    single.finish("a")
    assert set(single.live()) == {"b"}


@pytest.mark.parametrize(
    ("length", "shown"),
    [
        (3, "j0 waits for j1 waits for j2 waits for j0"),
        (50, "j0 waits for j1 waits for j2 waits for j3 waits for j4 waits for ..."),
    ],
)
def test_a_cycle_is_refused_and_shown(cluster, length, shown):
    ring = tuple(job(f"j{n}", after=(f"j{(n + 1) % length}",)) for n in range(length))
    answer = cluster.send(events.JobsSubmitted(ring))
    assert answer == [actions.Refuse("j0", f"after: a cycle: {shown}")]


def test_a_prerequisite_is_as_urgent_as_what_waits_for_it_while_that_waits(cluster):
    cluster.submit(job("other"), job("a"), job("b", after=("a",)))
    cluster.submit(job("urgent", after=("b",), priority=90))
    assert queue(cluster) == ["a", "other"]
    assert cluster.records["a"].job.priority == 50
    cluster.restart()
    assert queue(cluster) == ["a", "other"]
    cluster.send(events.KillRequested("urgent"))
    assert queue(cluster) == ["other", "a"]


def test_another_users_job_lends_no_urgency(cluster):
    cluster.submit(job("other"), job("a"), job("urgent", after=("a",), priority=90, user="bob"))
    assert queue(cluster) == ["other", "a"]


def test_a_change_of_priority_moves_a_job_in_place_and_is_stored(single):
    single.submit(job("running"), job("a"), job("b"), job("c"))
    set_priority(single, "c", 51)
    set_priority(single, "a", 49)
    set_priority(single, "stranger", 99)
    assert queue(single) == ["c", "b", "a"]
    set_priority(single, "c", 50)
    set_priority(single, "a", 50)
    assert queue(single) == ["a", "b", "c"]
    set_priority(single, "b", 60)
    single.restart()
    single.finish("running")
    assert set(single.live()) == {"b"}


@pytest.mark.parametrize("seed", range(20))
def test_the_queue_follows_urgency_through_any_changes(cluster, seed):
    random, names = Random(seed), [f"j{n}" for n in range(20)]
    jobs = [
        job(name, priority=random.randrange(5), after=tuple(random.sample(names[:n], n // 7)))
        for n, name in enumerate(names)
    ]
    random.shuffle(jobs)
    cluster.submit(*jobs)

    def urgency(one):
        lent = (urgency(other) for other in waiting if one.id in other.after)
        return max((one.priority, *lent))

    for _ in range(15):
        waiting = cluster.view.waiting()
        ready = sorted((one for one in waiting if not one.after), key=lambda one: -urgency(one))
        assert queue(cluster) == [one.id for one in ready]
        if random.random() < 0.3:
            cluster.send(events.KillRequested(random.choice(names[7:])))
        else:
            set_priority(cluster, random.choice(names), random.randrange(5))


def test_a_job_may_wait_for_any_outcome(cluster):
    cluster.add_host("h", 4)
    cluster.submit(job("a"), job("reduce", after=("a",)), job("tidy", after_any=("reduce",)))
    assert cluster.why("tidy").summary == "It waits for job reduce to end."
    cluster.fail("a")
    assert (cluster.state("reduce"), cluster.records["reduce"].failed_by) == ("failed", "a")
    assert cluster.live() == {"tidy": "h"}


def test_a_long_chain_of_rising_priorities_lends_the_last_to_the_first(cluster):
    chain = [job(f"j{n}", priority=n, after=(f"j{n - 1}",) if n else ()) for n in range(3000)]
    cluster.submit(*chain)
    assert "It has priority 2999, from a job that waits for it." in cluster.why("j0").details


@pytest.mark.parametrize("submitted", ["before", "after"])
def test_a_killed_job_is_waited_for_until_its_task_has_gone(cluster, submitted):
    cluster.add_host("h", 4)
    cluster.answers_kills = False
    tidy = job("tidy", after_any=("a",))
    cluster.submit(job("a"), *[tidy] * (submitted == "before"))
    cluster.send(events.KillRequested("a"))
    cluster.submit(job("other"), *[tidy] * (submitted == "after"))
    assert set(cluster.live()) == {"a", "other"}
    cluster.answers_kills = True
    cluster.settle()
    assert set(cluster.live()) == {"tidy", "other"}


@pytest.mark.parametrize("restart", [False, True])
def test_a_chain_keeps_its_order_when_jobs_in_its_middle_end(cluster, restart):
    cluster.add_host("h", 4)
    cluster.submit(job("a"), job("b", after_any=("a",)), job("c", after=("b",)))
    cluster.submit(job("early", after_any=("c",)))
    cluster.send(events.KillRequested("b"))
    if restart:
        cluster.restart()
    cluster.submit(job("late", after_any=("c",)))
    assert (set(cluster.live()), cluster.state("c")) == ({"a"}, "failed")
    cluster.finish("a")
    assert set(cluster.live()) == {"early", "late"}


@pytest.mark.parametrize("seed", range(10))
def test_no_job_runs_beside_one_that_it_follows_however_indirectly(cluster, seed):
    random, follows = Random(seed), {}
    cluster.add_host("h", 100)
    for n in range(40):
        named = tuple(random.sample(list(follows)[-5:], min(n, 2)))
        follows[f"j{n}"] = set(named).union(*(follows[name] for name in named))
        new = job(f"j{n}", **{random.choice(["after", *["after_any"] * 3]): named})
        ended = {name: each.state for name, each in cluster.records.items() if each.settled}
        [cluster.records[new.id]] = records = cluster.engine.admit([new], 0, ended)
        cluster.send(events.JobsStored(records, ended))
        if random.random() < 0.4:
            cluster.send(events.KillRequested(random.choice(list(follows))))
        elif random.random() < 0.2:
            cluster.restart()
        cluster.settle()
        assert all(follows[name].isdisjoint(cluster.live()) for name in cluster.live())
    while live := cluster.live():
        assert all(follows[name].isdisjoint(live) for name in live)
        cluster.finish(random.choice(list(live)))
    assert all(record.settled for record in cluster.records.values())


def test_what_is_stored_of_a_long_wait_grows_in_step_with_the_sweep():
    def stored(size):
        engine, sweep = Engine(), [job(f"s{n}") for n in range(size)]
        last = job("last", after_any=tuple(each.id for each in sweep))
        answer = engine.handle(events.JobsSubmitted((*sweep, last)), 0)
        for each in sweep:
            answer += engine.handle(events.KillRequested(each.id), 0)
        assert engine.view.record("last").awaiting == ()
        return sum(len(each.record.awaiting) for each in answer if isinstance(each, actions.Save))

    assert stored(5000) < 10 * stored(500)
