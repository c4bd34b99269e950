import asyncio
import threading

import pytest

from framework.service.errors import UnavailableError
from framework.store.errors import StoreError
from placement.actions import Acknowledge, Launch
from placement.events import TaskUpdated
from placement.model.lifecycle import TaskState
from tests.fixtures.event_loop import eventually
from tests.fixtures.stores import job

pytestmark = pytest.mark.anyio


def finishes(rig):
    return [each for each in rig.tap.seen(TaskUpdated) if each.state is TaskState.FINISHED]


async def test_a_failing_store_refuses_new_work_clearly_and_recovers(rig):
    rig.break_store()
    for attempt in (rig.jobs.submit([job("a")]), rig.service.controls.pause("default")):
        with pytest.raises(UnavailableError, match=r"cannot be written .*disk is full"):
            await attempt
    assert rig.service.not_ready == "the store cannot be written"
    assert not rig.service.figures().store_healthy
    assert await rig.jobs.get(["a"]) == {}
    rig.mend_store()
    await eventually(lambda: rig.service.ready)
    await rig.jobs.submit([job("a")])
    await rig.reaches("a", "succeeded")


async def test_a_launch_that_cannot_be_stored_is_not_sent_and_costs_nothing(rig):
    rig.break_store(on="UPDATE ON jobs")
    await rig.jobs.submit([job("a", rig.gated("a"))])
    await eventually(lambda: rig.service.view.counters().launch_failures)
    assert rig.tap.seen(Launch) == []
    rig.mend_store()
    rig.open_gate()
    record = await rig.reaches("a", "succeeded")
    assert (len(record.attempts), record.failures, rig.runs("a")) == (1, 0, 1)


async def test_an_update_is_acknowledged_only_once_it_is_stored(rig):
    await rig.jobs.submit([job("a", rig.gated("a"))])
    await eventually(lambda: rig.tap.seen(Acknowledge))
    rig.break_store()
    rig.open_gate()
    update, *_ = await eventually(lambda: finishes(rig))
    await eventually(lambda: rig.service.figures().store_failures >= 3)
    assert update.uuid not in [call.uuid for call in rig.tap.seen(Acknowledge)]
    rig.mend_store()
    await eventually(lambda: update.uuid in [call.uuid for call in rig.tap.seen(Acknowledge)])
    assert rig.sql("SELECT state FROM jobs") == [("succeeded",)]


async def test_a_commit_whose_reply_is_lost_is_undone_to_match_the_refusal(rig, monkeypatch):
    write = rig.store.write

    async def lose_the_reply(change):
        monkeypatch.undo()
        await write(change)
        raise StoreError("connection lost")

    await eventually(lambda: rig.service.figures().broker["prune"][:3] == (0, 0, 0))
    monkeypatch.setattr(rig.store, "write", lose_the_reply)
    with pytest.raises(UnavailableError, match="connection lost"):
        await rig.jobs.submit([job("a")])
    assert await rig.jobs.submit([job("a", "exit 0")]) == ["a"]
    await rig.reaches("a", "succeeded")


async def test_a_store_that_hangs_is_refused_in_time_and_recovers(rig):
    rig.store.timeout = 0.2
    answering = threading.Event()
    hung = asyncio.create_task(rig.store.write(lambda _: answering.wait(60)))
    await asyncio.sleep(0)
    try:
        for name in "ab":
            with pytest.raises(UnavailableError, match="is not answering"):
                await rig.jobs.submit([job(name)])
    finally:
        rig.store.timeout = 60
        answering.set()
    await hung
    await eventually(lambda: rig.service.ready)
    assert await rig.jobs.submit([job("a")]) == ["a"]
