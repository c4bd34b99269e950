"""What has been used, as the store has added it up."""

from framework.service.part import ServicePart
from framework.service.timers import now
from framework.store import accounting
from framework.store.accounting import AccountingQuery, Totals


class History(ServicePart):
    async def totals(self, query: AccountingQuery) -> dict[str, Totals]:
        return await self._read(accounting.totals, query, now())
