"""What has been used, by whom and where."""

import math
from collections import defaultdict
from collections.abc import Mapping

from fastapi import APIRouter

from framework.api.access import SignedIn
from framework.api.schemas.cluster import AccountingRow
from framework.api.schemas.fields import PoolName, TeamName, Time, UserName
from framework.store.accounting import HOUR, AccountingQuery, Grouping, Totals
from placement.errors import InputError
from placement.settings import Team
from placement.teams import downwards, lineage

router = APIRouter(tags=["accounting"])


@router.get("/accounting")
async def accounting(
    context: SignedIn,
    by: Grouping = "user",
    since: Time = 0,
    until: Time | None = None,
    user: UserName | None = None,
    pool: PoolName | None = None,
    team: TeamName | None = None,
) -> list[AccountingRow]:
    """Totals for each user, pool or team. `since` and `until` are widened to whole hours."""
    if until is not None and until < since:
        raise InputError("until: it is before since")
    latest = context.service.now() + HOUR
    start, end = (min(max(0, time), latest) for time in (since, latest if until is None else until))
    hours = range(int(start // HOUR), math.ceil(end / HOUR))
    tree = context.service.view.team_settings() if team or by == "team" else {}
    teams = [team, *dict(downwards(tree, team))] if team else None
    found = await context.service.history.totals(AccountingQuery(by, hours, user, pool, teams))
    whose = {"user": user, "pool": pool, "team": team}
    if by != "team":
        return [_row(whose | {by: name}, each) for name, each in found.items()]
    return [
        _row(whose | {"team": name, "parent": (name in tree and tree[name].parent) or ""}, each)
        for name, each in _summed_upwards(found, tree).items()
        if teams is None or name in teams
    ]


def _summed_upwards(found: Mapping[str, Totals], tree: Mapping[str, Team]) -> dict[str, Totals]:
    """By today's tree, each after its parent. Teams that were dissolved come last, and none."""
    sums = defaultdict[str, Totals](Totals)
    for name, totals in found.items():
        for each in [*lineage(tree, name)] or [""]:
            sums[each].merge(totals)
    return {name: sums[name] for name in (*dict(downwards(tree)), *found) if name in sums}


def _row(whose: dict[str, str | None], totals: Totals) -> AccountingRow:
    return AccountingRow(
        user=whose["user"],
        pool=whose["pool"],
        team=whose["team"],
        parent=whose.get("parent"),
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
