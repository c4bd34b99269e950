"""`offerpack team`, and the tree that other commands show too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from framework.cli.connecting import connect
from framework.cli.printing import amount, amounts, json_option, note, print_json, print_table, say
from framework.cli.quantities import CPUS, SIZE, Parsed
from placement.errors import InputError
from placement.model.units import quote

if TYPE_CHECKING:
    from framework.api.schemas.teams import TeamInfo
    from framework.client import Client

_TYPES = {"cpus": CPUS, "mem": SIZE, "gpus": click.FLOAT}


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _amounts(types: Mapping[str, click.ParamType[Any]], text: str) -> dict[str, float | None]:
    given = {}
    for name, equals, value in (item.strip().partition("=") for item in text.split(",")):
        if name not in types or not equals:
            raise InputError(f"{quote(text)}: write NAME=AMOUNT, with one of {', '.join(types)}")
        given[name] = types[name](value) if value else None
    return given


_NAMES = Parsed("a,b", _names)
_GUARANTEE = Parsed("name=n,...", partial(_amounts, _TYPES))
_QUOTA = Parsed("name=n,...", partial(_amounts, _TYPES | {"count": click.INT}))


@click.command()
@click.argument("name", required=False)
@click.option("--members", type=_NAMES, multiple=True, help="Replace its users.")
@click.option("--add", type=_NAMES, multiple=True, help="Users who join.")
@click.option("--remove", type=_NAMES, multiple=True, help="Users who leave.")
@click.option("--namespaces", type=_NAMES, multiple=True, help="Their pods count for it.")
@click.option("--parent", metavar="TEAM", help="The team that it is in, or '' for none.")
@click.option("--weight", type=float, help="Its part of its parent.  [default: 1]")
@click.option("--guarantee", type=_GUARANTEE, multiple=True, help="As in gpus=8,mem=512G.")
@click.option("--quota", type=_QUOTA, multiple=True, help="Likewise, and count for live tasks.")
@click.option("--pool", help="Only in this pool.  [default: every pool]")
@click.option("--reset", is_flag=True, help="Go back to what the settings say.")
@json_option
def team(name: str | None, pool: str | None, reset: bool, as_json: bool, **flags: Any) -> None:
    """Show teams, or found or change one.

    What you leave out stays as it is. What you set wins over the settings until --reset, or for
    one amount until you give it empty, as in --quota gpus=.
    """
    flags = {flag: value for flag, value in flags.items() if value not in (None, ())}
    if flags and reset:
        raise InputError("give values or --reset, not both")
    if (flags or reset) and not name:
        raise InputError("say which team")
    with connect() as client:
        if name and reset:
            client.set_team(name, None, pool)
        elif name and flags:
            _change(client, name, flags, pool)
        found = [each for each in client.teams(pool) if name in (None, each.team)]
    if name and not (found or reset):
        raise InputError(f"there is no team {name}; to found it, give --members")
    if as_json:
        print_json(found)
        return
    header = ("team", "pool", "parent", "weight", "guarantee", "quota", "members", "namespaces")
    print_table(header, map(_settings_row, found), f"there is no team {name or 'yet'}")


def _change(client: Client, name: str, flags: dict[str, Any], pool: str | None) -> None:
    from pydantic import ValidationError

    from framework.api.schemas.fields import describe_fault
    from framework.client import TeamSpec

    known = next((each for each in client.teams() if each.team == name), None)
    for flag in flags.keys() & {"members", "add", "remove", "namespaces"}:
        flags[flag] = [one for part in flags[flag] for one in part]
    for flag in flags.keys() & {"guarantee", "quota"}:
        flags[flag] = {key: value for part in flags[flag] for key, value in part.items()}
    if flags.keys() & {"add", "remove"}:
        before, leaving = known.members if known else (), flags.pop("remove", ())
        members = dict.fromkeys([*flags.get("members", before), *flags.pop("add", ())])
        if strangers := [user for user in leaving if user not in members]:
            raise InputError(f"--remove: {strangers[0]} is not in team {name}")
        flags["members"] = [user for user in members if user not in leaving]
    try:
        client.set_team(name, TeamSpec.model_validate(flags), pool)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(": ".join(describe_fault(fault["loc"], fault))) from None
    if not known:
        note(f"founded team {name}")


def _settings_row(info: TeamInfo) -> tuple[str, ...]:
    caps = (f"{name} {amount(name, cap)}" for name, cap in info.quota if cap is not None)
    lists = ", ".join(caps), ",".join(info.members), ",".join(info.namespaces)
    cells = info.team, info.pool, info.parent, f"{info.weight:g}", amounts(info.promised), *lists
    return tuple(cell or "-" for cell in cells)


def print_tree(teams: Sequence[TeamInfo]) -> None:
    """What each team was promised, and has."""
    parts = ("guarantee", "used", "borrowed", "remembered")
    names = indented((each.team, each.parent) for each in teams)
    rows = (
        (
            *(names[each.team], each.pool, each.tasks, each.waiting, f"{each.dru:.2f}"),
            *(amounts(getattr(each, part)) or "-" for part in parts),
        )
        for each in teams
    )
    print_table(("team", "pool", "tasks", "waiting", "dru", *parts), rows)
    for pool in dict.fromkeys(each.pool for each in teams if each.guarantee != each.promised):
        say(f"pool {pool} is smaller than its guarantees together, so they are scaled down alike")


def indented(teams: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Given each team with its parent, parents first, its name as a line of a tree."""
    depths: dict[str, int] = {}
    for name, parent in teams:
        depths[name] = depths.get(parent, -1) + 1
    return {name: "  " * depth + name for name, depth in depths.items()}
