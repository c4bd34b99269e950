"""Teams, as an operator sets them and as callers see them."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

from pydantic import Field

from framework.api.schemas.cluster import Amounts
from framework.api.schemas.fields import Amount, Reply, RequestBody, ShortText, UserName, Word
from framework.api.schemas.requests import QuotaSpec
from placement.explain.answers import TeamView
from placement.settings import Guarantee, Quota, Share, Team

_LIST = Field(max_length=10_000, fail_fast=True)


class GuaranteeSpec(RequestBody):
    cpus: Amount | None = None
    mem: Amount | None = None
    gpus: Amount | None = None


class TeamSpec(RequestBody):
    """What is left out stays as it is. Null goes back to the settings."""

    members: Annotated[tuple[UserName, ...], _LIST] | None = None
    namespaces: Annotated[tuple[Word, ...], _LIST] | None = None
    """Their pods count for the team."""
    parent: ShortText | None = None
    """Empty for none."""
    weight: Annotated[float, Field(strict=True, ge=1e-6, le=1e6)] | None = None
    guarantee: GuaranteeSpec = GuaranteeSpec()
    quota: QuotaSpec = QuotaSpec()


class TeamInfo(Reply):
    """One team in one pool. Its figures include those of the teams in it."""

    team: str
    pool: str
    parent: str
    """Empty at the top."""
    members: tuple[str, ...]
    namespaces: tuple[str, ...]
    weight: float
    promised: Amounts
    """The guarantee as set."""
    guarantee: Amounts
    """Less than `promised` where the pool is too small for all guarantees."""
    quota: Quota
    share: Share
    """Its part of its parent's, while it has jobs."""
    used: Amounts
    borrowed: Amounts
    """Its use beyond the guarantee."""
    remembered: Amounts
    """Its use as a mean over time, with a half-life of a day."""
    tasks: int
    waiting: int
    dru: float

    @classmethod
    def of(cls, view: TeamView, team: Team) -> TeamInfo:
        amounts = {
            part: {name: getattr(view, part).amounts()[name] for name in Guarantee.model_fields}
            for part in ("promised", "guarantee", "used", "borrowed", "remembered")
        }
        people = {"members": team.members or (), "namespaces": team.namespaces or ()}
        return cls.model_validate(asdict(view) | amounts | people)
