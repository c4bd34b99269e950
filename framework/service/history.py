"""What has happened, as the store has kept it."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial

from framework.service.errors import UnavailableError
from framework.service.part import ServicePart
from framework.service.timers import now
from framework.store import accounting, listings, pool_sizes, queries
from framework.store.accounting import AccountingQuery, Totals
from framework.store.errors import StoreError
from framework.store.listings import Row
from framework.store.queries import JobQuery
from placement.model.records import JobRecord

_SAMPLE_SECONDS = 60


class History(ServicePart):
    async def totals(self, query: AccountingQuery) -> dict[str, Totals]:
        return await self._read(accounting.totals, query, now())

    async def hourly(self, query: AccountingQuery) -> dict[tuple[str, int], Totals]:
        return await self._read(accounting.hourly, query, now())

    async def pool_sizes(self, pool: str, hours: range) -> dict[int, dict[str, float]]:
        return await self._read(pool_sizes.means, pool, hours)

    async def preempted(self, pool: str, user: str | None, limit: int) -> list[JobRecord]:
        return await self._read(listings.preempted, pool, user, limit)

    async def rows(
        self, query: JobQuery, limit: int, cursor: str | None
    ) -> tuple[list[Row], str | None]:
        return await self._read(listings.rows, query, limit, cursor)

    async def group_progress(self, group_id: str, owner: str) -> Counter[str]:
        return await self._read(queries.group_progress, group_id, owner)

    async def sample_pool_sizes(self) -> None:
        """Until cancelled."""
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            with suppress(UnavailableError, StoreError):
                if (shell := self._term().working_shell()).connected:
                    sizes = {pool.name: pool.size for pool in shell.engine.view.pools(now())}
                    await self._store.write(partial(pool_sizes.add_sample, now=now(), sizes=sizes))
