import asyncio

import pytest

from framework.service.errors import ConflictError, NotFoundError
from framework.store.queries import JobQuery
from placement.errors import RefusedError
from placement.model.constraints import Group
from placement.model.lifecycle import JobState
from tests.fixtures.event_loop import eventually
from tests.fixtures.stores import job

pytestmark = pytest.mark.anyio

TOO_BIG = 64


async def test_a_job_runs_and_then_leaves_memory(rig):
    assert await rig.jobs.submit([job("a")]) == ["a"]
    record = await rig.reaches("a", "succeeded")
    assert [attempt.outcome for attempt in record.attempts] == ["finished"]
    assert rig.service.view.record("a") is None
    assert [cycle.placed for cycle in rig.service.cycles("default")] == [1]
    assert rig.service.figures().instruments.registry.get_sample_value(
        "offerpack_cycle_seconds_count"
    )


async def test_a_repeat_is_harmless_even_after_a_change_of_priority(rig):
    a, b = job("a", cpus=TOO_BIG), job("b", cpus=TOO_BIG)
    assert sorted(await asyncio.gather(rig.jobs.submit([a]), rig.jobs.submit([a]))) == [[], ["a"]]
    assert (await rig.jobs.set_priority("a", 7)).job.priority == 7
    assert await rig.jobs.submit([a, b]) == ["b"]
    assert (await rig.jobs.one("a")).job.priority == 7
    with pytest.raises(ConflictError, match="job a: id: it is already in use"):
        await rig.jobs.submit([a], allow_repeats=False)


async def test_a_batch_is_stored_whole_or_not_at_all(rig):
    await rig.jobs.submit([job("a", cpus=TOO_BIG, group=Group("g"))])
    await rig.jobs.kill(["a"])
    for bad, error, cause in [
        ([job("a", "false")], ConflictError, "in use by a different job"),
        ([job("good")], RefusedError, "id"),
        ([job("b", after=("nope",))], RefusedError, "after"),
        ([job("b", after=("c",)), job("c", after=("b",))], RefusedError, "after"),
        ([job("b", group=Group("g", name="other"))], RefusedError, "another name or rule"),
        ([job("b"), job("c"), job("d")], RefusedError, "at most 3 unfinished"),
    ]:
        with pytest.raises(error, match=cause):
            await rig.jobs.submit([job("good"), *bad], max_unfinished=3)
    assert [record.job.id for record in (await rig.jobs.find(JobQuery())).records] == ["a"]
    assert rig.service.view.waiting() == []


async def test_a_kill_is_durable_when_it_returns_and_unknown_ids_kill_nothing(rig):
    await rig.jobs.submit([job("a", cpus=TOO_BIG)])
    with pytest.raises(NotFoundError, match="job nope"):
        await rig.jobs.kill(["a", "nope"])
    assert rig.sql("SELECT state FROM jobs") == [("waiting",)]
    await rig.jobs.kill(["a"])
    assert rig.sql("SELECT state FROM jobs") == [("killed",)]
    with pytest.raises(ConflictError, match="only waiting jobs move"):
        await rig.jobs.set_priority("a", 1)


async def test_killing_one_attempt_lets_the_job_try_again(rig):
    await rig.jobs.submit([job("a", rig.gated("a"), max_attempts=2)])
    await eventually(lambda: rig.runs("a"))
    await rig.jobs.kill_attempt("a", (await rig.jobs.one("a")).attempts[0].task_id)
    await eventually(lambda: rig.runs("a") == 2)
    rig.open_gate()
    assert len((await rig.reaches("a", "succeeded")).attempts) == 2


async def test_a_job_and_its_failed_prerequisite_are_retried_together(rig):
    flaky = job("first", f"test -e {rig.folder}/gate")
    await rig.jobs.submit([flaky, job("second", after=("first",))])
    assert "first" in (await rig.reaches("second", "failed")).reason
    with pytest.raises(ConflictError, match="waits for job first, which did not succeed"):
        await rig.jobs.retry(["second"])
    rig.open_gate()
    await rig.jobs.retry(["second", "first"])
    await rig.reaches("second", "succeeded")
    with pytest.raises(ConflictError, match="succeeded, so it cannot be retried"):
        await rig.jobs.retry(["first"])


async def test_a_retry_revives_the_jobs_that_failed_only_because_of_it(rig):
    flaky = f"test -e {rig.folder}/gate"
    await rig.jobs.submit([job("a", flaky)])
    await rig.reaches("a", "failed")
    chain = [job("c", after=("a",), max_attempts=3), job("d", after=("c",))]
    await rig.jobs.submit([*chain, job("x", flaky), job("both", after=("a", "x"))])
    await rig.reaches("x", "failed")
    rig.open_gate()
    assert [record.job.id for record in (await rig.jobs.retry(["a"])).revived] == ["c", "d"]
    await rig.reaches("d", "succeeded")
    assert (await rig.jobs.one("c")).job.max_attempts == 3
    assert (await rig.jobs.one("both")).failed_by == "x"
    await rig.jobs.retry(["x"])
    await rig.reaches("both", "succeeded")


async def test_a_revived_job_may_still_be_retried_once_and_does_not_run_again(rig):
    dependants = [job("ran", after=("a",)), job("waits", cpus=TOO_BIG, after=("a",))]
    await rig.jobs.submit([job("a", f"test -e {rig.folder}/gate"), *dependants])
    await rig.reaches("ran", "failed")
    rig.open_gate()
    await rig.jobs.retry(["a"])
    await rig.reaches("ran", "succeeded")
    await rig.start()
    named, _ = await rig.jobs.retry(["ran", "waits"])
    assert [record.state for record in named] == ["succeeded", "waiting"]
    assert len((await rig.reaches("ran", "succeeded")).attempts) == 1
    with pytest.raises(ConflictError, match="waiting, so it cannot be retried"):
        await rig.jobs.retry(["waits"])


async def test_a_retry_revives_neither_another_users_job_nor_one_past_its_deadline(rig):
    await rig.jobs.submit([job("a", cpus=TOO_BIG, user="ann")])
    await rig.jobs.kill(["a"])
    others = [job("his", user="bob"), job("late", user="ann", start_by=rig.service.now())]
    await rig.jobs.submit(
        [each._replace(after=("a",)) for each in (job("hers", user="ann"), *others)]
    )
    assert (await rig.reaches("late", "failed")).failed_by == "a"
    _, revived = await rig.jobs.retry(["a"], owner="ann")
    assert [record.job.id for record in revived] == ["hers"]
    assert await rig.jobs.states(["his", "late"]) == {"his": "failed", "late": "failed"}
    await rig.jobs.retry(["his"], owner="bob")


async def test_a_repeat_is_harmless_in_a_pool_that_gave_the_job_its_limit(rig):
    await rig.start({"runtime": {"default": 60}})
    a = job("a", cpus=TOO_BIG)
    await rig.jobs.submit([a])
    assert (await rig.jobs.one("a")).job.max_runtime == 60
    assert await rig.jobs.submit([a]) == []
    with pytest.raises(ConflictError, match="by a different job"):
        await rig.jobs.submit([a._replace(max_runtime=30)])


async def test_a_deadline_fails_a_job_and_does_not_bind_its_retry(rig):
    late = job("late", cpus=TOO_BIG, start_by=rig.service.now() + 0.05)
    await rig.jobs.submit([late])
    await rig.reaches("late", "failed")
    assert await rig.jobs.submit([late._replace(start_by=late.start_by + 9)]) == []
    await rig.jobs.retry(["late"])
    await rig.start()
    record = await rig.jobs.one("late")
    assert (record.state, record.job.start_by) == ("waiting", None)


async def test_a_wait_for_changes_ends_with_the_first(rig):
    await rig.jobs.submit([job("a", cpus=TOO_BIG)])
    seen = {"a": JobState.WAITING, "b": None}
    assert await rig.jobs.changes(seen, timeout=0.01) == {}
    for change, expected in [
        (rig.jobs.submit([job("b", cpus=TOO_BIG)]), {"b": "waiting"}),
        (rig.jobs.kill(["a"]), {"a": "killed"}),
        (rig.jobs.retry(["a"]), {"a": "waiting"}),
    ]:
        found, _ = await asyncio.gather(rig.jobs.changes(seen, timeout=200), change)
        assert found == expected
        seen |= found


async def test_a_prerequisite_that_ends_while_its_dependant_is_being_stored_is_not_missed(
    rig, monkeypatch
):
    await rig.jobs.submit([job("first", rig.gated("first"))])
    write = rig.store.write

    async def write_late(change):
        if getattr(change, "keywords", None):
            rig.open_gate()
            await eventually(lambda: rig.service.view.record("first") is None)
        return await write(change)

    monkeypatch.setattr(rig.store, "write", write_late)
    await rig.jobs.submit([job("second", after=("first",))])
    await rig.reaches("second", "succeeded")


async def test_ended_jobs_are_pruned_and_others_never(rig):
    await rig.start(store={"keep_finished": 0.01, "prune_interval": 0.02})
    await rig.jobs.submit([job("ended", cpus=TOO_BIG), job("waits", cpus=TOO_BIG)])
    await rig.jobs.kill(["ended"])
    await eventually(lambda: len(rig.sql("SELECT id FROM jobs")) == 1)
    assert list(await rig.jobs.get(["ended", "waits"])) == ["waits"]
    assert (await rig.jobs.counts())[JobState.KILLED] == 0


async def test_a_killed_job_is_not_reported_or_followed_while_its_task_lingers(rig):
    slow = f'trap "{rig.gated("handler")}; exit" TERM; touch {rig.folder}/up; sleep 60 & wait'
    await rig.jobs.submit([job("a", command=slow), job("tidy", after_any=("a",))])
    await eventually((rig.folder / "up").exists)
    await rig.jobs.kill(["a"])
    await eventually(lambda: rig.runs("handler"))
    assert await rig.jobs.changes({"a": JobState.RUNNING}, 0) == {}
    assert (await rig.jobs.one("tidy")).awaiting == ("a",)
    rig.open_gate()
    await rig.reaches("tidy", "succeeded")
    assert await rig.jobs.changes({"a": JobState.RUNNING}, 0) == {"a": "killed"}


async def test_a_chain_with_a_killed_middle_keeps_its_order_through_a_restart(rig):
    chain = [job(name, after_any=(before,)) for before, name in ("ab", "bc", "xy", "yz")]
    await rig.jobs.submit([job("a", cpus=TOO_BIG), job("x", cpus=TOO_BIG), *chain])
    await rig.jobs.kill(["b", "y", "z"])
    await rig.start()
    await rig.jobs.submit([job("late", after_any=("z",))])
    assert [(await rig.jobs.one(name)).awaiting for name in ("c", "late")] == [("b",), ("z",)]
    await rig.jobs.kill(["a", "x"])
    await rig.reaches("c", "succeeded")
    await rig.reaches("late", "succeeded")


async def test_a_long_list_of_prerequisites_is_shown_as_it_stands(rig):
    sweep = [job(f"s{n}", cpus=TOO_BIG) for n in range(150)]
    ids = tuple(each.id for each in sweep)
    await rig.jobs.submit([*sweep, job("last", after_any=ids)])
    await rig.jobs.kill(ids[:10])
    assert (await rig.jobs.one("last")).awaiting == ids[10:]


async def test_a_prerequisite_that_succeeded_and_was_pruned_fails_nobody_at_a_restart(rig):
    sweep = [job("done"), *(job(f"s{n}", cpus=TOO_BIG) for n in range(150))]
    await rig.jobs.submit([*sweep, job("last", after=tuple(each.id for each in sweep))])
    await rig.reaches("done", "succeeded")
    await rig.stop()
    rig.sql("DELETE FROM jobs WHERE id = 'done'")
    await rig.start()
    assert rig.service.view.record("last").state == "waiting"
