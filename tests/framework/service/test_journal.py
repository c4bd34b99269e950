import asyncio

import pytest

from framework.service.figures import Measurements
from framework.service.journal import Journal
from framework.store import changes, codec, queries
from framework.store.database import locate
from framework.store.settings import StoreSettings
from framework.store.store import Store
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt
from tests.fixtures.stores import waiting

pytestmark = pytest.mark.anyio


async def test_a_gang_that_is_saved_for_each_member_is_written_once_a_batch(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr(
        changes, "encode_progress", lambda it: written.append(it) or codec.encode_progress(it)
    )
    gang = waiting("g", gang=1000)
    members = [Attempt(f"g.{rank}", "a", "h", 1, member=rank) for rank in range(1000)]
    with Store(locate(None, tmp_path), StoreSettings()) as store:
        await store.write(lambda db: changes.add(db, [gang]))
        journal = Journal(store, Measurements())
        running = asyncio.create_task(journal.run())
        for rank, member in enumerate(members):
            members[rank] = member._replace(state=AttemptState.RUNNING)
            journal.save(latest := gang._replace(attempts=tuple(members), launches=1000))
        await journal.flush()
        running.cancel()
        assert written == [gang, latest]
        assert await store.read(queries.unsettled) == [latest]
