"""The tree of teams. What the operator sets here outlasts a restart."""

import json

from fastapi import APIRouter

from framework.api.access import AsOperator, SignedIn
from framework.api.names import pool_names, require_known, require_pool
from framework.api.schemas.fields import PoolName, TeamName
from framework.api.schemas.teams import TeamInfo, TeamSpec

router = APIRouter(tags=["teams"])


@router.get("/teams")
async def teams(context: SignedIn, pool: PoolName | None = None) -> list[TeamInfo]:
    """Each team in each pool, after its parent."""
    service = context.service
    require_pool(service, pool)
    as_set = service.view.team_settings()
    return [
        TeamInfo.of(view, as_set[view.team])
        for name in ([pool] if pool else pool_names(service))
        for view in service.view.teams(service.now(), name)
    ]


@router.patch("/teams/{team}", status_code=204)
async def change_team(
    team: TeamName, body: TeamSpec, context: AsOperator, pool: PoolName | None = None
) -> None:
    """Found a team, or change it: in all pools, or its amounts in one."""
    require_pool(context.service, pool)
    values = body.model_dump(exclude_unset=True)
    await context.service.controls.change_team(team, values, pool)
    context.log_change(f"set {json.dumps(values)} for {_which(team, pool)}")


@router.delete("/teams/{team}", status_code=204)
async def reset_team(team: TeamName, context: AsOperator, pool: PoolName | None = None) -> None:
    """Go back to what the settings say. A team that they do not name is dissolved."""
    require_known("team", team, context.service.view.team_settings())
    await context.service.controls.drop_team(team, pool)
    context.log_change(f"reset {_which(team, pool)}")


def _which(team: str, pool: str | None) -> str:
    return f"team {team} in pool {pool}" if pool else f"team {team}"
