import asyncio
from contextlib import closing, suppress

import pytest

from framework.broker.broker import Broker
from framework.broker.queue import Policy, Priority
from tests.fixtures.event_loop import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
async def broker():
    with closing(Broker()) as broker:
        yield broker


async def test_a_hung_lane_uses_only_its_own_workers(broker):
    hung, done = [], []

    async def hang(key, _):
        hung.append(key)
        await asyncio.Event().wait()

    async def finish(key, _):
        done.append(key)

    lanes = [broker.lane(work.__name__, Policy(2, 600, 1, 0), work) for work in (hang, finish)]
    for key in range(5):
        for lane in lanes:
            lane.put(key, Priority.USER)
    await eventually(lambda: len(done) == 5)
    assert hung == [0, 1]
    assert broker.figures()["hang"][:3] == (3, 0, 2)


async def test_what_a_user_asked_for_goes_ahead_of_what_a_timer_asked_for(broker):
    done = []

    async def work(key, _):
        done.append(key)

    lane = broker.lane("work", Policy(1, 600, 1, 0), work)
    lane.put("timer", Priority.TIMER)
    lane.put("user", Priority.USER)
    await eventually(lambda: len(done) == 2)
    assert done == ["user", "timer"]


async def test_failing_work_is_retried_up_to_the_limit_and_then_reported(broker, caplog):
    tries, given_up = [], []

    async def fail(key, priority):
        tries.append(priority)
        raise OSError("no route")

    lane = broker.lane("kill", Policy(1, 600, 3, 0.001), fail, lambda *why: given_up.append(why))
    lane.put("task.1", Priority.USER)
    await eventually(lambda: given_up)
    assert (tries, given_up) == ([Priority.USER] * 3, [("task.1", "no route")])
    assert lane.figures() == (0, 0, 0, 2, 1)
    assert "kill: gave up on task.1: no route" in caplog.text


async def test_a_missed_deadline_is_a_nack_and_the_late_answer_is_refused(broker, caplog):
    tries = []

    async def slow_at_first(key, _):
        tries.append(key)
        if len(tries) == 1:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    lane = broker.lane("work", Policy(1, 0.2, 5, 0.001), slow_at_first)
    lane.put("a", Priority.USER)
    await eventually(lambda: len(tries) > 1 and lane.figures()[:3] == (0, 0, 0))
    assert lane.figures().exhausted == 0
    assert "refused an answer that came after its deadline" in caplog.text
