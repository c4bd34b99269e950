import asyncio
import threading

import pytest

from framework.store import changes, queries
from framework.store.database import locate
from framework.store.errors import DeposedError, StoreError, UnusableStoreError
from framework.store.settings import StoreSettings
from framework.store.store import Store
from tests.fixtures.event_loop import eventually
from tests.fixtures.stores import waiting

pytestmark = pytest.mark.anyio


@pytest.fixture
def two_stores(postgres, tmp_path):
    url = locate(postgres.new_database(), tmp_path)
    with Store(url, StoreSettings(lease=2)) as first, Store(url, StoreSettings(lease=60)) as second:
        yield first, second


def test_a_second_server_on_one_sqlite_file_is_refused_until_the_first_is_gone(tmp_path):
    url = locate(None, tmp_path)
    with Store(url, StoreSettings()), pytest.raises(UnusableStoreError, match="in use by another"):
        Store(url, StoreSettings())
    with Store(url, StoreSettings()) as store:
        assert not store.shared


@pytest.mark.slow
async def test_a_standby_waits_for_the_leader_to_resign(two_stores):
    standby, leader = two_stores
    assert await leader.claim()
    assert not await standby.claim()
    with pytest.raises(DeposedError):
        await standby.write(lambda db: changes.add(db, [waiting("early")]))
    await leader.resign()
    assert await standby.claim()
    assert await standby.read(queries.unsettled) == []


@pytest.mark.slow
async def test_a_silent_leader_doubts_itself_before_it_is_deposed_and_then_cannot_write(two_stores):
    leader, standby = two_stores
    assert await leader.claim()
    await eventually(standby.claim)
    assert leader.lead_remaining <= 0
    with pytest.raises(DeposedError):
        await leader.write(lambda db: changes.add(db, [waiting("late")]))
    await leader.resign()
    assert not await leader.claim()
    assert await standby.read(queries.unsettled) == []


@pytest.mark.slow
async def test_a_leader_frozen_in_a_transaction_is_deposed_and_its_commit_fails(two_stores):
    leader, standby = two_stores
    frozen, thawed = threading.Event(), threading.Event()

    def freeze(db):
        changes.add(db, [waiting("late")])
        frozen.set()
        thawed.wait(60)

    assert await leader.claim()
    write = asyncio.create_task(leader.write(freeze))
    await eventually(frozen.is_set)
    await eventually(standby.claim)
    thawed.set()
    with pytest.raises(StoreError):
        await write
    assert await standby.read(queries.unsettled) == []
