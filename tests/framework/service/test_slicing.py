import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.service import shell
from framework.service.slicing import in_slices
from placement.actions import Launch
from tests.fixtures.event_loop import eventually
from tests.fixtures.stores import job, waiting


@given(st.dictionaries(st.integers(0, 49), st.integers(0, 60), max_size=6))
def test_slices_keep_the_order_and_put_no_job_before_one_that_it_waits_for(waits_for):
    records = [
        waiting(str(n))._replace(awaiting=(str(waits_for[n]),) if n in waits_for else ())
        for n in range(50)
    ]
    taken = []
    for event in in_slices(records, {}):
        taken += event.records
        assert not [n for n, other in waits_for.items() if n < len(taken) <= other < 50]
    assert taken == records


@pytest.mark.anyio
async def test_the_server_goes_on_during_a_large_batch_but_places_none_of_it_early(
    rig, monkeypatch
):
    await rig.jobs.submit([job("fails", "false")])
    await rig.reaches("fails", "failed")
    monkeypatch.setattr(shell, "_TURN_SECONDS", -1)
    batch = [job(f"j{n}", rig.gated("runs"), cpus=2, priority=n) for n in range(300)]
    batch = [job("doomed", after=("fails",)), *batch, job("cleanup", after_any=("doomed",))]
    submitting, seen = asyncio.create_task(rig.jobs.submit(batch)), set()
    while not submitting.done():
        seen.add(rig.service.view.unfinished("nobody"))
        await asyncio.sleep(0)
    assert len(seen) > 10
    await eventually(lambda: rig.runs("runs"))
    assert [task.job.id for task in rig.tap.seen(Launch)[1].tasks] == ["j299"]
    assert (await rig.jobs.one("cleanup")).awaiting == ()
