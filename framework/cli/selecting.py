"""The arguments and flags by which commands choose jobs, and what they choose."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from framework.cli.connecting import complete_id, find_group, resolve
from framework.cli.quantities import DURATION
from placement.errors import InputError
from placement.model.lifecycle import JobState

if TYPE_CHECKING:
    from framework.client import Client
    from framework.client.client import Filters

Command = TypeVar("Command", bound=Callable[..., Any])


def stacked(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several of click's decorators as one."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


job_argument = click.argument("job", metavar="ID", shell_complete=complete_id)
jobs_argument = click.argument("ids", metavar="ID...", nargs=-1, shell_complete=complete_id)
owner_option = click.option("--user", help="Whose group, if several users have one of that id.")
group_option = click.option("--group", metavar="ID", help="The jobs of this group.")
filter_options = stacked(
    click.option(
        "--user", help="Only this user's.  [default: yours, or everyone's for the operator]"
    ),
    click.option("--all", "everyone", is_flag=True, help="Everyone's."),
    click.option(
        "--state",
        "states",
        type=click.Choice([state.value for state in JobState]),
        multiple=True,
        help="Only in this state. Repeat it for several. Backfilled jobs also count as running.",
    ),
    click.option("--pool", help="Only in this pool."),
    group_option,
    click.option("--name", help="Only with this name, in which * matches anything."),
    click.option("--search", metavar="TEXT", help="Only with this in the name or id, in any case."),
    click.option("--host", help="Only those whose latest attempt is on this host."),
    click.option("--since", type=DURATION, help="Only those submitted this recently, as in 2h."),
)


def filters_of(client: Client, flags: dict[str, Any]) -> Filters:
    """From the values of `filter_options`."""
    user, group, since = flags["user"], flags["group"], flags["since"]
    if user is None and not flags["everyone"]:
        if group:
            user = known.user if (known := find_group(client, group)) else None
        elif not (me := client.whoami()).operator:
            user = me.user
    return {
        "user": user,
        "states": flags["states"],
        "pool": flags["pool"],
        "group": group,
        "name": flags["name"],
        "search": flags["search"],
        "host": flags["host"],
        "since": None if since is None else time.time() - since,
    }


def chosen_ids(
    client: Client, ids: tuple[str, ...], group: str | None, user: str | None, *states: str
) -> list[str]:
    """The jobs named, and then the group's members in one of these states, oldest first."""
    if not ids and not group:
        raise InputError("give the id of a job, or --group; `offerpack jobs` lists them")
    chosen = resolve(client, ids)
    if group:
        members = client.jobs(group=group, user=client.group(group, user).user, states=states)
        chosen += reversed([job.id for job in members])
    return list(dict.fromkeys(chosen))
