"""The flags that describe a job, which `submit` and `run` share."""

from __future__ import annotations

import os
import shlex
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import click

from framework.cli.connecting import complete_id, find_group, resolve
from framework.cli.printing import note
from framework.cli.quantities import CPUS, DURATION, SIZE, Parsed
from framework.cli.scripts import read_script
from framework.cli.selecting import stacked
from framework.cli.slurm.request import read_request
from placement.errors import InputError
from placement.model.constraints import Constraint, GroupRule
from placement.model.units import parse_duration, quote

if TYPE_CHECKING:
    from framework.client import Client, JobSpec

Fields = dict[str, Any]
"""Of a `JobSpec`, before they are checked."""

_AS_THEY_ARE = (
    *("grace", "team"),
    *("cpus", "mem", "disk", "gpus", "ports", "name", "user", "pool", "priority", "image"),
    *("max_runtime", "expected_runtime", "start_by", "gang", "gang_same", "notify"),
)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError("write it as NAME=VALUE")
    return name, value


def _named_amount(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value if name else "")
    except ValueError:
        raise InputError(f"{text!r} is not NAME=NUMBER") from None


def _variable(text: str) -> tuple[str, str]:
    if "=" in text:
        return _pair(text)
    if text not in os.environ:
        raise InputError(f"you have no variable {quote(text)}; export it, or write NAME=VALUE")
    return text, os.environ[text]


def _deadline(text: str) -> float:
    try:
        return time.time() + parse_duration(text)
    except InputError as error:
        if ":" in text and "-" not in text:
            raise InputError(f"{error}; a time of day needs its date") from None
    try:
        moment = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise InputError(
            f"{quote(text)} is neither a duration, as in 2h, nor a time, as in 2030-01-31T18:00"
        ) from None
    if moment <= time.time():
        raise InputError(f"{text} is in the past")
    return moment


_PAIR = Parsed("name=value", _pair)
_CONSTRAINT = Parsed("test", Constraint.parse)


job_flags = stacked(
    click.option("--cpus", type=CPUS, help="As in 2, 0.5 or 500m.  [default: 1]"),
    click.option("--mem", type=SIZE, help="MB, or a size such as 4G.  [default: 128]"),
    click.option("--disk", type=SIZE, help="MB, or a size such as 10G."),
    click.option("--gpus", type=float, help="Whole gpus, or a part of one, as in 0.25."),
    click.option("--ports", type=int, help="How many. They are given as PORT0, PORT1 and so on."),
    click.option(
        "--resource",
        "resources",
        type=Parsed("name=n", _named_amount),
        multiple=True,
        help="An amount of a named resource.",
    ),
    click.option("--name", help="Shown in lists."),
    click.option("--id", help="Your own id, which makes submitting twice harmless."),
    click.option("--user", help="The owner. Only the operator may name someone else."),
    click.option("--team", help="The one to count for, if you are in several."),
    click.option("--no-borrow", is_flag=True, help="Start only within the team's guarantee."),
    click.option("--pool", help="[default: default]"),
    click.option("--priority", type=int, help="Higher goes first among your jobs.  [default: 50]"),
    click.option("--max-runtime", type=DURATION, help="For each attempt: seconds, or as in 90m."),
    click.option(
        "--expected-runtime", type=DURATION, help="Helps planning, and never stops the job."
    ),
    click.option(
        "--start-by",
        type=Parsed("when", _deadline),
        help="Fail unless started by then: as in 2h, or 2030-01-31T18:00.",
    ),
    click.option("--retries", type=click.IntRange(0, 999), help="Attempts after the first."),
    click.option("--no-free-retries", is_flag=True, help="Count a lost attempt as a failure too."),
    click.option("--no-backfill", is_flag=True, help="Never start out of turn."),
    click.option("--exclusive", is_flag=True, help="Share the host with no other job."),
    click.option(
        "--constraint",
        type=_CONSTRAINT,
        multiple=True,
        help="As in rack=r1, rack!=r1, 'rack in r1,r2', 'hostname~gpu-*' or 'generation>=3'.",
    ),
    click.option(
        "--prefer", type=_CONSTRAINT, multiple=True, help="A constraint that may be broken."
    ),
    click.option(
        "--gang", type=int, metavar="N", help="N members that start together, each this size."
    ),
    click.option("--gang-unique", is_flag=True, help="One member a host."),
    click.option(
        "--gang-same", metavar="ATTRIBUTE", help="All on hosts with one value of it, as of rack."
    ),
    click.option("--gang-soft", is_flag=True, help="The last two may be broken."),
    click.option("--group", metavar="ID", help="Start or join this group."),
    click.option(
        "--group-rule",
        type=click.Choice([rule.value for rule in GroupRule]),
        help="How the members are placed with regard to each other.",
    ),
    click.option("--group-attribute", help="What the rule compares.  [default: hostname]"),
    click.option("--group-minimum", type=int, help="For balanced: how many values to spread over."),
    click.option("--group-soft", is_flag=True, help="The rule may be broken."),
    click.option("--group-name", help="A description of the group."),
    click.option("--group-max-running", type=int, help="How many members may run at once."),
    click.option(
        "--after",
        metavar="ID",
        multiple=True,
        shell_complete=complete_id,
        help="A job or group that must succeed first.",
    ),
    click.option(
        "--after-any",
        metavar="ID",
        multiple=True,
        shell_complete=complete_id,
        help="A job or group that must end first, whatever the outcome.",
    ),
    click.option(
        "--chdir", metavar="FOLDER", help="Start there on the host, and not in the sandbox."
    ),
    click.option(
        "--env",
        type=Parsed("name[=value]", _variable),
        multiple=True,
        help="A variable for the command. A name alone passes on your own.",
    ),
    click.option(
        "--notify", metavar="URL", help="Post there when it ends, or its whole group has."
    ),
    click.option(
        "--upload",
        type=click.Path(exists=True, file_okay=False),
        metavar="FOLDER",
        help="The sandbox starts with its contents, less what git would ignore.",
    ),
    click.option(
        "--output",
        "outputs",
        metavar="PATH",
        multiple=True,
        help="In the sandbox. It is kept for `fetch`, and for the next attempt.",
    ),
    click.option(
        "--secret", "secrets", metavar="NAME", multiple=True, help="Given as that variable."
    ),
    click.option("--grace", type=DURATION, help="Its time to save its work, when it is stopped."),
    click.option("--label", "labels", type=_PAIR, multiple=True, help="Kept with the job."),
    click.option("--uri", "uris", multiple=True, help="Fetched into the sandbox, and unpacked."),
    click.option("--image", help="A container image."),
    click.argument("command", nargs=-1),
)


def with_directives(client: Client, flags: dict[str, Any]) -> dict[str, Any]:
    """The flags, and for those that are not given, what the script's `#SBATCH` lines ask."""
    script = _command(flags["command"], flags["uris"]).get("script")
    if script is None:
        return flags
    request = read_request(
        flags["command"][0],
        script,
        flags,
        lambda: [pool.name for pool in client.pools()],
        lambda: [team.team for team in client.teams()],
    )
    for remark in request.notes:
        note(remark)
    return request.flags


def given_fields(client: Client, flags: dict[str, Any]) -> Fields:
    """The fields that the command line sets."""
    constraints = [asdict(test) for test in flags["constraint"]]
    constraints += [asdict(test) | {"soft": True} for test in flags["prefer"]]
    fields = {
        **{name: flags[name] for name in _AS_THEY_ARE},
        **{name: dict(flags[name]) or None for name in ("resources", "env", "labels")},
        **{name: flags[name] or None for name in ("exclusive", "gang_unique", "gang_soft")},
        **{name: _prerequisites(client, flags, name) or None for name in ("after", "after_any")},
        **_command(flags["command"], flags["uris"]),
        "chdir": flags["chdir"] and os.path.abspath(flags["chdir"]),
        **{name: flags[name] or None for name in ("outputs", "secrets")},
        "upload": flags["upload"] and client.upload(flags["upload"], flags["user"]),
        "max_attempts": None if flags["retries"] is None else flags["retries"] + 1,
        "free_retries": False if flags["no_free_retries"] else None,
        "backfill": False if flags["no_backfill"] else None,
        "borrow": False if flags["no_borrow"] else None,
        "constraints": constraints or None,
        "group": _group(client, flags),
        "uris": [{"value": uri} for uri in flags["uris"]] or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def checked_spec(fields: Fields, place: str = "") -> JobSpec:
    from pydantic import ValidationError

    from framework.api.schemas.fields import describe_fault
    from framework.client import JobSpec

    try:
        spec = JobSpec.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(place + ": ".join(describe_fault(fault["loc"], fault))) from None
    if "gang" not in fields and (spec.gang_unique or spec.gang_same or spec.gang_soft):
        raise InputError(f"{place}say how many members the gang has, with --gang N")
    return spec


def _command(words: tuple[str, ...], uris: tuple[str, ...]) -> Fields:
    if not words:
        return {}
    fetched = PurePosixPath(words[0]).name in (PurePosixPath(uri).name for uri in uris)
    script = None if fetched else read_script(words[0])
    one_word = len(words) == 1 and script is None
    return {"command": words[0] if one_word else shlex.join(words), "script": script}


def _prerequisites(client: Client, flags: dict[str, Any], flag: str) -> list[str]:
    """The owner's job comes first, then their group, then anyone's job or the start of its id."""
    from framework.api.schemas.fields import GROUP_PREFIX, is_id

    names = [name for name in flags[flag] if not name.startswith(GROUP_PREFIX)]
    ids = [*filter(is_id, names)]
    jobs = client.states(ids) if ids else {}
    owner = _owner(client, flags) if ids else None
    meanings = {}
    for name in names:
        is_group = name in ids and find_group(client, name, owner)
        if is_group and not (name in jobs and client.job(name).user == owner):
            meanings[name] = GROUP_PREFIX + name
        elif name not in jobs:
            [meanings[name]] = resolve(client, [name])
    return [meanings.get(name, name) for name in flags[flag]]


def _group(client: Client, flags: dict[str, Any]) -> Fields | None:
    parts = ("rule", "attribute", "minimum", "soft", "name", "max_running")
    given = {part: flags[f"group_{part}"] for part in parts if flags[f"group_{part}"]}
    if array := flags.get("array"):
        given |= {"max_running": array.max_running} if array.max_running else {}
    elif not given and flags["group"] is None:
        return None
    # Named after --id if there is one, so that submitting again gives the same jobs.
    group_id = flags["id"] if flags["group"] is None else flags["group"]
    if group_id is None:
        return {"id": str(uuid4()), **given}
    known = find_group(client, group_id, _owner(client, flags))
    return (asdict(known.group) if known else {"id": group_id}) | given


def _owner(client: Client, flags: dict[str, Any]) -> str:
    return flags["user"] or client.whoami().user
