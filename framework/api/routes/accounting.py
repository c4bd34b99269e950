"""What has been used, by whom and where."""

import math

from fastapi import APIRouter

from framework.api.access import SignedIn
from framework.api.schemas.cluster import AccountingRow
from framework.api.schemas.fields import PoolName, Time, UserName
from framework.store.accounting import HOUR, AccountingQuery, Grouping, Totals
from placement.errors import InputError

router = APIRouter(tags=["accounting"])


@router.get("/accounting")
async def accounting(
    context: SignedIn,
    by: Grouping = "user",
    since: Time = 0,
    until: Time | None = None,
    user: UserName | None = None,
    pool: PoolName | None = None,
) -> list[AccountingRow]:
    """Totals for each user or pool. `since` and `until` are widened to whole hours."""
    if until is not None and until < since:
        raise InputError("until: it is before since")
    latest = context.service.now() + HOUR
    start, end = (min(max(0, time), latest) for time in (since, latest if until is None else until))
    query = AccountingQuery(by, range(int(start // HOUR), math.ceil(end / HOUR)), user, pool)
    found = await context.service.history.totals(query)
    return [_row({"user": user, "pool": pool, by: name}, each) for name, each in found.items()]


def _row(whose: dict[str, str | None], totals: Totals) -> AccountingRow:
    return AccountingRow(
        user=whose["user"],
        pool=whose["pool"],
        jobs=totals.jobs,
        attempts=totals.attempts,
        preemptions=totals.preemptions,
        cpu_hours=totals.cpus / HOUR,
        mem_gb_hours=totals.mem / 1024 / HOUR,
        gpu_hours=totals.gpus / HOUR,
        lost_cpu_hours=totals.lost_cpus / HOUR,
        lost_gpu_hours=totals.lost_gpus / HOUR,
        mean_wait=totals.mean_wait,
        max_wait=totals.longest_wait,
    )
