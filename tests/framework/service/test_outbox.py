"""The order in which calls reach the cluster, while earlier ones are unanswered."""

import asyncio
from types import SimpleNamespace

import pytest

from framework.broker.broker import Broker
from framework.broker.queue import Priority
from framework.service.outbox import Outbox
from framework.settings import BrokerSettings
from placement.actions import Acknowledge, Decline, Fence, Kill, Launch, Reconcile, Revive, Task
from tests.fixtures.event_loop import eventually
from tests.fixtures.stores import job

pytestmark = pytest.mark.anyio

LAUNCH = Launch(1, "S1", "*", ("O1",), (Task("a.1", job("a"), ()),), 5)


class SlowMaster:
    def __init__(self):
        self.heard = []
        self.answers = asyncio.Event()

    async def send(self, call):
        self.heard.append(call)
        await self.answers.wait()


@pytest.fixture
async def line():
    master, broker = SlowMaster(), Broker()
    journal = SimpleNamespace(leading=True, when_stored=lambda tell: tell(True))
    outbox = Outbox(master, journal, broker, BrokerSettings(workers=4), lambda *_: None)
    outbox.begin_session(connected=True)
    running = asyncio.create_task(outbox.run())
    yield outbox, master
    running.cancel()
    broker.close()


async def test_a_launch_passes_the_acknowledgements_that_wait(line):
    outbox, master = line
    outbox.post([Acknowledge(f"j.{n}", "S1", "uuid") for n in range(100)], Priority.CLUSTER)
    await eventually(lambda: master.heard)
    outbox.post([LAUNCH], Priority.CLUSTER)
    assert outbox.backlog.waiting == 97
    master.answers.set()
    await outbox.drain()
    assert (master.heard.index(LAUNCH), len(master.heard)) == (4, 101)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LAUNCH, Reconcile(())),
        (LAUNCH, Fence(1, ("O1",))),
        (LAUNCH, Kill("a.1", "S1", 5)),
        (Decline(("O1",), 60), Revive()),
        (Revive(), Decline(("O1",), 60)),
    ],
)
async def test_a_call_waits_for_the_answer_that_it_depends_on_and_holds_up_no_other(
    line, first, second
):
    outbox, master = line
    unrelated = Kill("b.1", "S1", 5)
    outbox.post([first, second], Priority.CLUSTER)
    await eventually(lambda: master.heard)
    outbox.post([unrelated], Priority.CLUSTER)
    await eventually(lambda: unrelated in master.heard)
    assert second not in master.heard
    master.answers.set()
    await eventually(lambda: second in master.heard)
