"""The tree of teams, as the settings and the operator's orders together give it."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from placement.errors import InputError, RefusedError
from placement.events import TeamSet
from placement.model.jobs import Job
from placement.model.phrases import listed
from placement.model.units import format_amount
from placement.settings import Guarantee, Settings, Team, overlay

TeamOrders = Mapping[tuple[str | None, str], Team]
"""What operators set while running, by pool (None for all) and team."""


def teams_in(pool: str | None, settings: Settings, orders: TeamOrders) -> dict[str, Team]:
    """Value by value, an order beats the settings, and what is set for the pool beats the rest."""
    for_all = {name: team for (where, name), team in orders.items() if where is None}
    own = {name: team for (where, name), team in orders.items() if where and where == pool}
    in_file = settings.pools[pool].teams if pool in settings.pools else {}
    teams: dict[str, Any] = {name: {} for name in (*settings.teams, *for_all)}
    for layer in (settings.teams, in_file, for_all, own):
        for name in teams.keys() & layer.keys():
            teams[name] = overlay(teams[name], layer[name].model_dump(exclude_none=True))
    return {name: Team.model_validate(fields) for name, fields in teams.items()}


def downwards(teams: Mapping[str, Team], parent: str = "") -> Iterator[tuple[str, str]]:
    """The teams under `parent`, each with its own parent and after that."""
    for name, team in teams.items():
        if (team.parent or "") == parent:
            yield name, parent
            yield from downwards(teams, name)


def lineage(teams: Mapping[str, Team], name: str) -> Iterator[str]:
    """The team, and then each above it. One that was dissolved has none above it."""
    while name:
        yield name
        name = (name in teams and teams[name].parent) or ""


def with_order(orders: TeamOrders, order: TeamSet) -> dict[tuple[str | None, str], Team]:
    others = {key: team for key, team in orders.items() if key != (order.pool, order.name)}
    return others if order.team is None else others | {(order.pool, order.name): order.team}


def check_teams(settings: Settings, orders: TeamOrders) -> None:
    """Raises `InputError`, with the names, unless they form a tree that keeps its promises."""
    teams = teams_in(None, settings, orders)
    for name, team in teams.items():
        if team.parent and team.parent not in teams:
            raise InputError(f"teams.{name}.parent: there is no team {team.parent}")
    try:
        TopologicalSorter({name: [team.parent] for name, team in teams.items()}).prepare()
    except CycleError as error:
        raise InputError(f"teams: a cycle: {' is in '.join(error.args[1][::-1])}") from None
    owners: dict[str, str] = {}
    for name, team in teams.items():
        for namespace in team.namespaces or ():
            if owners.setdefault(namespace, name) != name:
                raise InputError(f"teams: {owners[namespace]} and {name} both have {namespace}")
    by_pool = {(pool, n): t for pool, each in settings.pools.items() for n, t in each.teams.items()}
    for (pool, name), team in (*by_pool.items(), *orders.items()):
        if pool and name not in teams:
            raise InputError(f"pools.{pool}.teams.{name}: there is no team {name}")
        if pool and (team.members, team.namespaces, team.parent) != (None, None, None):
            raise InputError(f"pools.{pool}.teams.{name}: only amounts may be set for one pool")
    for pool in dict.fromkeys((None, *(pool for pool, _ in (*by_pool, *orders)))):
        in_pool = teams_in(pool, settings, orders)
        for resource in Guarantee.model_fields:
            _promised(in_pool, None, resource, f"pools.{pool}." if pool else "")


def _promised(teams: Mapping[str, Team], name: str | None, resource: str, where: str) -> float:
    """To this team, or if it has no guarantee, to its children."""
    children = [child for child, team in teams.items() if (team.parent or None) == name]
    parts = {child: _promised(teams, child, resource, where) for child in children}
    own: float | None = getattr(teams[name].guarantee, resource) if name else None
    whole = round(sum(parts.values()), 3)  # Amounts count in thousandths.
    if own is not None and whole > round(own, 3):
        names = listed([child for child, amount in parts.items() if amount])
        has, given = (format_amount(resource, amount) for amount in (own, whole))
        raise InputError(
            f"{where}teams.{name}.guarantee: {has} is less than the {given} of {names}"
        )
    return whole if own is None else own


class Roster:
    """Who is in which team."""

    def __init__(self, teams: Mapping[str, Team]) -> None:
        self.teams = teams
        self._of_user: dict[str, list[str]] = {}
        self._of_namespace: dict[str, list[str]] = {}
        for name, team in sorted(teams.items()):
            for user in dict.fromkeys(team.members or ()):
                self._of_user.setdefault(user, []).append(name)
            for namespace in team.namespaces or ():
                self._of_namespace[namespace] = [name]

    def teams_of(self, job: Job) -> list[str]:
        """Those that it may count for. A pod's owner is its namespace."""
        return (self._of_namespace if job.workload else self._of_user).get(job.user, [])

    def with_team(self, job: Job) -> Job:
        """Raises `RefusedError` if it names a team of others, or none of its owner's several."""
        own = self.teams_of(job)
        if job.team and job.team not in own:
            raise RefusedError(job.id, "team", f"{job.user} is not in a team {job.team}")
        if not job.team and len(own) > 1:
            raise RefusedError(job.id, "team", f"{job.user} is in {listed(own)}: say which")
        return job._replace(team=own[0]) if own and not job.team else job

    def current_team(self, job: Job, *, running: bool) -> str:
        """A job follows an owner who has moved, but a task stays with the team that it began in."""
        own = self.teams_of(job)
        stays = job.team in own or (running and job.team in self.teams)
        return job.team if stays else next(iter(own), "")
