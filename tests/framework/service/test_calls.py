import asyncio
import re

import httpx
import pytest

from framework.clusters.driver import CallFailedError
from framework.server.app import create_app
from framework.store.store import Store
from placement.actions import Acknowledge, Decline, Fence, Kill, Launch, Suppress
from placement.events import Subscribed
from placement.model.resources import Resources
from tests.fixtures.event_loop import eventually
from tests.fixtures.service import OPERATOR_SECRET
from tests.fixtures.stores import job

pytestmark = pytest.mark.anyio


def failing(kind, times, *, outcome_unknown=False):
    failed = []

    async def before(call):
        if isinstance(call, kind) and len(failed) < times:
            failed.append(call)
            raise CallFailedError("injected", outcome_unknown=outcome_unknown)

    return before, failed


async def test_a_launch_is_in_the_store_before_it_is_sent(rig):
    stored = []

    async def before(call):
        if isinstance(call, Launch):
            stored.extend(rig.sql("SELECT progress FROM jobs"))

    rig.tap.before = before
    await rig.jobs.submit([job("a")])
    await rig.reaches("a", "succeeded")
    assert '"task_id":"a.1"' in stored[0][0]


@pytest.mark.parametrize("outcome_unknown", [False, True])
async def test_a_failed_accept_is_never_sent_again(rig, outcome_unknown):
    rig.tap.before, failed = failing(Launch, 1, outcome_unknown=outcome_unknown)
    await rig.jobs.submit([job("a")])
    await rig.reaches("a", "succeeded")
    assert [call.tasks[0].id for call in failed + rig.tap.seen(Launch)] == ["a.1", "a.2"]
    assert len(rig.tap.seen(Fence)) == outcome_unknown


async def test_a_kill_never_overtakes_its_launch(rig):
    launching, let_through = asyncio.Event(), asyncio.Event()

    async def before(call):
        if isinstance(call, Launch):
            launching.set()
            await let_through.wait()

    rig.tap.before = before
    await rig.jobs.submit([job("a", rig.gated("a"))])
    await launching.wait()
    await rig.jobs.kill(["a"])
    await rig.jobs.counts()  # Time enough for a kill that did not wait.
    let_through.set()
    await rig.reaches("a", "killed")
    assert [type(call) for call in rig.tap.seen(Launch | Kill)][:2] == [Launch, Kill]


async def test_a_failed_kill_is_delivered_again(rig):
    rig.tap.before, _ = failing(Kill, 2)
    await rig.jobs.submit([job("a", rig.gated("a"))])
    await eventually(lambda: rig.runs("a"))
    await rig.jobs.kill(["a"])
    await rig.reaches("a", "killed")
    assert rig.service.figures().broker["kill"].retried == 2


async def test_a_users_kill_goes_ahead_of_those_that_a_timer_caused(rig):
    await rig.start(broker={"workers": 1})
    let_through = asyncio.Event()

    async def before(call):
        if isinstance(call, Kill):
            await let_through.wait()

    def kills_ready():
        return rig.service.figures().broker["kill"].ready

    rig.tap.before = before
    overrunning = [job(name, rig.gated(name), 0.5, max_runtime=0.01) for name in "abc"]
    await rig.jobs.submit([*overrunning, job("mine", rig.gated("mine"), 0.5)])
    await eventually(lambda: kills_ready() == 2 and rig.runs("mine"))
    await rig.jobs.kill(["mine"])
    await eventually(lambda: kills_ready() == 3)
    let_through.set()
    await rig.reaches("mine", "killed")
    assert rig.tap.seen(Kill)[1].task_id == "mine.1"


async def test_a_stop_still_sends_a_stored_launch_which_the_next_start_adopts(rig):
    launching = asyncio.Event()

    async def before(call):
        if isinstance(call, Launch):
            launching.set()
            await eventually(lambda: rig.service.not_ready == "the server is stopping")

    rig.tap.before = before
    await rig.jobs.submit([job("a")])
    await launching.wait()
    await rig.start()
    assert [each.task_id for each in (await rig.reaches("a", "succeeded")).attempts] == ["a.1"]


async def test_a_server_that_may_have_been_deposed_sends_no_launch(rig, monkeypatch):
    def until_a_launch_is_stored(_):
        return 0 if rig.sql("SELECT 1 FROM instances") else 60

    view = rig.service.view
    monkeypatch.setattr(Store, "lead_remaining", property(until_a_launch_is_stored))
    await rig.jobs.submit([job("a")])
    await eventually(lambda: view.counters().launch_failures)
    assert rig.tap.seen(Launch) == []


async def test_a_failed_call_about_offers_is_made_good_by_a_new_session(rig):
    await rig.start({"offers": {"linger": 0}})
    rig.tap.before, failed = failing(Decline | Suppress, 1)
    await rig.jobs.submit([job("a")])
    await eventually(lambda: failed and len(rig.tap.seen(Subscribed)) == 2)
    await rig.reaches("a", "succeeded")


async def test_a_hung_extender_delays_neither_other_jobs_nor_other_extenders(rig):
    hung = []

    async def answer(reader, writer):
        if b"/hung/" in await reader.readuntil(b"\r\n\r\n"):
            hung.append(writer)
        else:
            body = b'{"NodeNames": ["localhost"]}'
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n")
            writer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        await reader.read()
        writer.close()

    def needing(resource, name):
        return job(name)._replace(resources=Resources.of(1, 32, scalars={resource: 1}))

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        extenders = [
            {
                "url_prefix": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/{name}",
                "filter_verb": "filter",
                "node_cache_capable": True,
                "http_timeout": 3600,
                "managed_resources": [{"name": name, "ignored_by_scheduler": True}],
            }
            for name in ("hung", "quick")
        ]
        await rig.start({"extenders": extenders}, broker={"extender_workers": 2})
        await rig.jobs.submit([needing("hung", f"stuck{number}") for number in range(5)])
        await eventually(lambda: len(hung) == 2)
        await rig.jobs.submit([job("plain"), needing("quick", "other")])
        for name in ("plain", "other"):
            assert not (await rig.reaches(name, "succeeded")).attempts[0].backfilled
        assert rig.service.figures().broker["extender-0"].leased == len(hung) == 2
        await rig.stop()


async def test_a_server_whose_kills_wait_to_go_out_shows_it_and_is_not_ready(rig, monkeypatch):
    await rig.start(broker={"workers": 1})
    held_up, let_through = asyncio.Event(), asyncio.Event()

    async def before(call):
        if isinstance(call, Acknowledge):
            held_up.set()
            await let_through.wait()

    rig.tap.before = before
    transport = httpx.ASGITransport(create_app(rig.service))
    async with httpx.AsyncClient(transport=transport, base_url="http://server") as http:
        await rig.jobs.submit([job("a", rig.gated("a"))])
        await held_up.wait()
        await rig.jobs.kill(["a"])
        await eventually(lambda: rig.service.backlog.urgent_seconds > 0.01)
        health = (await http.get("/health")).json()
        assert health["ready"]
        assert min(health["backlog"], health["backlog_seconds"]) > 0
        monkeypatch.setattr("framework.service.service._MAX_LAUNCH_DELAY_SECONDS", 0.01)
        behind = await http.get("/health")
        assert (behind.status_code, "s behind" in behind.json()["reason"]) == (503, True)
        metrics = await http.get("/metrics", auth=("operator", OPERATOR_SECRET))
        assert re.search(r"(?m)^offerpack_backlog [1-9]", metrics.text)
        let_through.set()
        await eventually(lambda: rig.service.ready and not rig.service.backlog.waiting)
