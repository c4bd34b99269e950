import pytest

from framework.service import restoring
from framework.service.errors import NotFoundError
from framework.service.tokens import Identity
from placement.actions import Kill, Launch
from placement.errors import InputError
from placement.events import JobsRecalled, OffersReceived, Subscribed, TaskUpdated
from placement.settings import Quota, Settings, Share
from tests.fixtures.event_loop import eventually
from tests.fixtures.service import OPERATOR_SECRET
from tests.fixtures.stores import job

pytestmark = pytest.mark.anyio


async def test_a_restart_adopts_running_tasks_and_keeps_waiting_jobs(rig):
    await rig.jobs.submit([job("a", rig.gated("a")), job("b", after=("a",))])
    await eventually(lambda: rig.runs("a"))
    await rig.start()
    rig.open_gate()
    await rig.reaches("b", "succeeded")
    assert [task.job.id for call in rig.tap.seen(Launch) for task in call.tasks] == ["b"]
    assert rig.runs("a") == 1


async def test_controls_outlive_a_restart_until_they_are_lifted(rig):
    controls = rig.service.controls
    await controls.set_share("ann", Share(cpus=1))
    await controls.set_share("ann", Share(cpus=3))
    await controls.set_quota("ann", Quota(count=2), "default")
    await controls.set_quota("bob", Quota(count=2))
    await controls.set_quota("bob", None)
    await controls.cordon("localhost")
    await controls.pause("default")
    await rig.jobs.submit([job("a")])
    await rig.start()
    view, controls = rig.service.view, rig.service.controls
    assert view.share("ann", "default").cpus == 3
    assert (view.quota("ann", "default").count, view.quota("bob", "default").count) == (2, None)
    assert [host.status for host in view.hosts(rig.service.now())] == ["cordoned"]
    assert view.pools(rig.service.now())[0].paused
    await controls.cordon("localhost", cordoned=False)
    await controls.pause("default", paused=False)
    assert len(await controls.in_force()) == 2
    await rig.reaches("a", "succeeded")


async def test_teams_outlive_a_restart_and_a_user_who_moves_leaves_their_usage(rig):
    settings = {"teams": {"old": {"members": ["ann"]}}}
    await rig.start(settings)
    await rig.jobs.submit([job("a", "sleep 0.2", user="ann")])
    await rig.reaches("a", "succeeded")
    rig.sql("UPDATE accounting SET cpus = cpus + 7200, hour = hour - 1")
    await rig.service.controls.change_team("new", {"members": ["ann"], "weight": 2})
    await rig.service.controls.change_team("new", {"guarantee": {"cpus": 1}})
    await rig.service.controls.change_team("old", {"members": []})
    await rig.start(settings)
    # A guarantee is scaled to the pool, so it shows only once the host is known.
    await eventually(lambda: rig.service.view.teams(rig.service.now())[1].guarantee.cpus)
    old, new = rig.service.view.teams(rig.service.now())
    assert (new.weight, new.guarantee.cpus, new.remembered.cpus) == (2, 1000, 0)
    assert 50 < old.remembered.cpus < 60
    await rig.jobs.submit([job("b", user="ann")])
    assert (await rig.reaches("b", "succeeded")).job.team == "new"


async def test_settings_that_would_break_the_stored_teams_are_not_taken(rig):
    await rig.start({"teams": {"lab": {}}})
    await rig.service.controls.change_team("vision", {"parent": "lab"})
    with pytest.raises(InputError, match="no team lab, counting what `offerpack team` has set"):
        await rig.service.reconfigure(Settings(), rig.service.own_settings)
    assert [*rig.service.view.team_settings()] == ["lab", "vision"]


async def test_tokens_are_stored_hashed_and_work_until_revoked(rig):
    kept, kept_secret = await rig.service.tokens.issue("ann", "laptop")
    revoked, revoked_secret = await rig.service.tokens.issue("bob")
    await rig.service.tokens.revoke(revoked.id)
    assert rig.service.tokens.identify(revoked_secret) is None
    await rig.start()
    tokens = rig.service.tokens
    assert tokens.identify(kept_secret) == Identity("ann", operator=False)
    assert tokens.identify(OPERATOR_SECRET) == Identity("operator", operator=True)
    assert [tokens.identify(secret) for secret in (revoked_secret, "", "\ud800")] == [None] * 3
    assert (tokens.issued(), tokens.issued("bob")) == ([kept], [])
    assert kept_secret not in str(rig.sql("SELECT * FROM entries"))
    with pytest.raises(NotFoundError):
        await tokens.revoke(revoked.id)


@pytest.mark.parametrize("fatal", [OffersReceived, TaskUpdated])
async def test_an_engine_that_raises_is_rebuilt_and_no_task_is_lost(rig, monkeypatch, fatal):
    from placement.engine import Engine

    await rig.jobs.submit([job("old", rig.gated("old"))])
    await eventually(lambda: rig.runs("old"))
    handle = Engine.handle

    def fail_once(engine, event, now):
        actions = handle(engine, event, now)
        if isinstance(event, fatal) and engine.view.record("next"):
            monkeypatch.undo()
            raise KeyError("a fault, after the engine changed its state")
        return actions

    monkeypatch.setattr(Engine, "handle", fail_once)
    await rig.jobs.submit([job("new", rig.gated("new")), job("next")])
    rig.open_gate()
    await eventually(lambda: len(rig.tap.seen(Subscribed)) == 2)
    for name in ("old", "new", "next"):
        await rig.reaches(name, "succeeded")
    assert (rig.runs("old"), rig.runs("new"), rig.tap.seen(Kill)) == (1, 1, [])
    assert rig.service.figures().engine_faults == 1


async def test_a_new_engine_is_told_the_latest_successes_oldest_first(rig, monkeypatch):
    from placement.engine import Engine

    for name, command in [("a", "true"), ("b", "true"), ("c", "true"), ("d", "false")]:
        await rig.jobs.submit([job(name, command)])
        await rig.reaches(name, "succeeded" if command == "true" else "failed")
    events, handle = [], Engine.handle
    monkeypatch.setattr(Engine, "handle", lambda *call: events.append(call[1]) or handle(*call))
    monkeypatch.setattr(restoring, "_JOBS_RECALLED", 2)
    await rig.start()
    [recalled] = (event for event in events if isinstance(event, JobsRecalled))
    assert [record.job.id for record in recalled.records] == ["b", "c"]


async def test_learned_run_times_survive_a_restart(rig):
    await rig.jobs.submit([job(f"past{n}", "sleep 0.1", cpus=0.1, name="x") for n in range(3)])
    for number in range(3):
        await rig.reaches(f"past{number}", "succeeded")
    await rig.start()
    await rig.jobs.submit([job("like", rig.gated("like"), cpus=0.1, name="x", max_runtime=9000)])
    await eventually(lambda: rig.runs("like"))
    await rig.jobs.submit([job("large", cpus=2)])
    service = rig.service
    [guard] = await eventually(lambda: service.view.pools(service.now())[0].guards)
    assert guard.start < service.now() + 1000


async def test_past_usage_still_costs_a_place_after_a_restart(rig):
    await rig.jobs.submit([job("past", "sleep 0.5; false", cpus=2, user="ann")])
    await rig.reaches("past", "failed")
    await rig.start()
    await rig.jobs.submit([job("plug", rig.gated("plug"), cpus=2, user="cat")])
    await eventually(lambda: rig.runs("plug"))
    await rig.jobs.submit([job(user, user=user, max_runtime=9) for user in ("ann", "bob")])
    queue = rig.service.view.queue("default", 9)
    assert [record.job.id for record in queue] == ["bob", "ann"]
