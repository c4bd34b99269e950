import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.broker.queue import Policy, Priority, StaleTokenError, WorkQueue

USER, CLUSTER, TIMER = Priority


def queue_of(*requests, delivery_limit=3):
    queue = WorkQueue(Policy(workers=1, deadline=10, delivery_limit=delivery_limit, retry_delay=1))
    for key, priority in requests:
        queue.put(key, priority)
    return queue


def drain(queue, now=0):
    queue.admit_retries(now)
    return [(each.key, each.priority) for each in iter(lambda: queue.lease(now), None)]


def test_work_comes_by_priority_and_then_by_age():
    queue = queue_of(("a", TIMER), ("b", USER), ("c", CLUSTER), ("d", USER))
    assert [key for key, _ in drain(queue)] == ["b", "d", "c", "a"]


def test_requests_for_one_key_collapse_and_keep_the_earliest_place():
    queue = queue_of(("a", TIMER), ("b", TIMER), ("a", TIMER))
    assert drain(queue) == [("a", TIMER), ("b", TIMER)]


def test_asking_again_keeps_the_more_urgent_level():
    queue = queue_of(("a", TIMER), ("b", USER), ("a", USER), ("b", TIMER))
    assert drain(queue) == [("a", USER), ("b", USER)]


def test_requests_for_a_key_in_progress_leave_one_follow_up_at_their_own_level():
    queue = queue_of(("a", TIMER))
    delivery = queue.lease(0)
    queue.put("a", USER)
    queue.put("a", TIMER)
    assert queue.lease(0) is None
    queue.put("b", CLUSTER)
    queue.ack("a", delivery.token)
    assert drain(queue) == [("a", USER), ("b", CLUSTER)]


def test_a_retry_waits_longer_each_time_and_then_keeps_its_level_and_place():
    queue = queue_of(("a", CLUSTER))
    assert queue.nack("a", queue.lease(0).token, now=0)
    assert (drain(queue, 0.9), queue.next_change()) == ([], 1)
    queue.admit_retries(1)
    assert queue.nack("a", queue.lease(1).token, now=1)
    assert drain(queue, 2.9) == []
    queue.put("b", CLUSTER)
    assert drain(queue, 3) == [("a", CLUSTER), ("b", CLUSTER)]


def test_a_request_during_a_retry_delay_raises_its_level_but_does_not_cut_the_delay():
    queue = queue_of(("a", TIMER))
    queue.nack("a", queue.lease(0).token, now=0)
    queue.put("a", USER)
    assert drain(queue, 0) == []
    assert drain(queue, 1) == [("a", USER)]


def test_work_at_the_delivery_limit_is_counted_and_its_follow_up_still_runs():
    queue = queue_of(("a", TIMER), delivery_limit=1)
    delivery = queue.lease(0)
    queue.put("a", USER)
    assert not queue.nack("a", delivery.token, now=0)
    assert queue.figures().exhausted == 1
    assert drain(queue) == [("a", USER)]


def test_the_token_of_an_earlier_delivery_is_refused():
    queue = queue_of(("a", TIMER))
    first = queue.lease(0)
    assert (queue.overdue(9), queue.overdue(10)) == ([], [first])
    queue.nack("a", first.token, now=10)
    drain(queue, 11)
    with pytest.raises(StaleTokenError):
        queue.ack("a", first.token)
    with pytest.raises(StaleTokenError):
        queue.nack("a", first.token, now=11)
    assert queue.figures().leased == 1


STEPS = st.tuples(
    st.sampled_from(["put", "put", "lease", "ack", "nack", "wait"]),
    st.sampled_from("abc"),
    st.sampled_from(Priority),
)


@given(st.lists(STEPS, max_size=60))
def test_no_request_is_lost_and_no_key_is_out_twice(steps):
    queue, now = queue_of(delivery_limit=100), 0
    out, owed = {}, set()
    for step, key, priority in steps:
        if step == "put":
            queue.put(key, priority)
            owed.add(key)
        elif step == "wait":
            now += 1
            queue.admit_retries(now)
        elif step == "lease" and (delivery := queue.lease(now)):
            assert delivery.key not in out
            out[delivery.key] = delivery.token
            owed.remove(delivery.key)
        elif step == "ack" and key in out:
            queue.ack(key, out.pop(key))
        elif step == "nack" and key in out:
            queue.nack(key, out.pop(key), now)
            owed.add(key)
        figures = queue.figures()
        assert (figures.ready + figures.blocked, figures.leased) == (len(owed), len(out))
    for key, token in out.items():
        queue.ack(key, token)
    assert sorted(key for key, _ in drain(queue, now + 2**30)) == sorted(owed)
