"""`offerpack submit`."""

from __future__ import annotations

import re
import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import click

from framework.cli.connecting import complete_id, connect, in_batches, resolve
from framework.cli.printing import json_option, note, print_json
from framework.cli.quantities import DURATION, SIZE, Parsed
from placement.errors import InputError
from placement.model.constraints import Constraint, GroupRule
from placement.model.jobs import Job

if TYPE_CHECKING:
    from framework.client import Client, JobSpec

Fields = dict[str, Any]
"""Of a `JobSpec`, before they are checked."""

_LARGEST_ARRAY = 1_000_000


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


def _indexes(text: str) -> range:
    match = re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,9})", text)
    if not match:
        raise InputError(f"{text!r} is neither a count, as in 10, nor a range, as in 1-10")
    indexes = range(int(match[1]), int(match[2]) + 1) if match[1] else range(int(match[2]))
    if not 0 < len(indexes) <= _LARGEST_ARRAY:
        raise InputError(f"an array holds from 1 to {_LARGEST_ARRAY:,} jobs")
    return indexes


_PAIR = Parsed("name=value", _pair)
_CONSTRAINT = Parsed("test", Constraint.parse)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--cpus", type=float, help="Fractions are fine.  [default: 1]")
@click.option("--mem", type=SIZE, help="MB, or a size such as 4G.  [default: 128]")
@click.option("--disk", type=SIZE, help="MB, or a size such as 10G.")
@click.option("--gpus", type=int, help="Whole gpus.")
@click.option("--ports", type=int, help="How many. They are given as PORT0, PORT1 and so on.")
@click.option(
    "--resource",
    "resources",
    type=Parsed("name=n", _named_amount),
    multiple=True,
    help="An amount of a named resource.",
)
@click.option("--name", help="Shown in lists.")
@click.option("--id", help="Your own id, which makes submitting twice harmless.")
@click.option("--user", help="The owner. Only the operator may name someone else.")
@click.option("--pool", help="[default: default]")
@click.option("--priority", type=int, help="Higher goes first among your jobs.  [default: 50]")
@click.option("--max-runtime", type=DURATION, help="For each attempt: seconds, or as in 90m.")
@click.option("--retries", type=click.IntRange(0, 999), help="Attempts after the first.")
@click.option("--no-free-retries", is_flag=True, help="Count a lost attempt as a failure too.")
@click.option("--no-backfill", is_flag=True, help="Never start out of turn.")
@click.option("--exclusive", is_flag=True, help="Share the host with no other job.")
@click.option(
    "--constraint",
    type=_CONSTRAINT,
    multiple=True,
    help="As in rack=r1, rack!=r1, 'rack in r1,r2', 'hostname~gpu-*' or 'generation>=3'.",
)
@click.option("--prefer", type=_CONSTRAINT, multiple=True, help="A constraint that may be broken.")
@click.option("--group", metavar="ID", help="Start or join this group.")
@click.option(
    "--group-rule",
    type=click.Choice([rule.value for rule in GroupRule]),
    help="How the members are placed with regard to each other.",
)
@click.option("--group-attribute", help="What the rule compares.  [default: hostname]")
@click.option("--group-minimum", type=int, help="For balanced: how many values to spread over.")
@click.option("--group-soft", is_flag=True, help="The rule may be broken.")
@click.option("--group-name", help="A description of the group.")
@click.option(
    "--after", metavar="ID", multiple=True, shell_complete=complete_id, help="Must succeed first."
)
@click.option("--env", type=_PAIR, multiple=True, help="A variable for the command.")
@click.option("--label", "labels", type=_PAIR, multiple=True, help="Kept with the job.")
@click.option("--uri", "uris", multiple=True, help="Fetched into the sandbox, and unpacked.")
@click.option("--image", help="A container image.")
@click.option(
    "--array",
    type=Parsed("n|a-b", _indexes),
    help="One job for each index, 0 to N-1 or A to B, found in OFFERPACK_ARRAY_INDEX.",
)
@click.option("--file", metavar="PATH", help="One job for each row. - reads standard input.")
@json_option
@click.argument("command", nargs=-1)
def submit(array: range | None, file: str | None, as_json: bool, **flags: Any) -> None:
    """Submit a job, and print its id.

    A COMMAND of one word is a script for `sh -c`. Several words are a program and its arguments,
    passed on exactly as they are:

    \b
      offerpack submit --cpus 2 --mem 4G -- python train.py --title "first try"
      offerpack submit --array 10 -- 'convert $OFFERPACK_ARRAY_INDEX.png out.jpg && date'

    With --array or --file, --id P gives the ids P-INDEX or P-JOB, and every other flag applies to
    every job.
    """
    if array and file:
        raise InputError("give --array or --file, not both")
    if not flags["command"] and not file:
        raise InputError("say what to run, as in: offerpack submit -- echo hello")
    with connect() as client:
        given = _given(client, flags)
        rows = _file_rows(file, flags["id"]) if file else _array_rows(array, flags["id"])
        specs = [_spec(row, given, file) for row in rows]
        ids, created = [], 0
        for stored in in_batches(client.submit, specs):
            ids += stored.ids
            created += stored.created
            if not as_json:
                click.echo("\n".join(stored.ids))
    if as_json:
        print_json({"ids": ids, "created": created})
    elif created < len(ids):
        note(f"{len(ids) - created} of {len(ids)} had been submitted before, and were left alone")


def _given(client: Client, flags: dict[str, Any]) -> Fields:
    """The fields that the command line sets."""
    words = flags["command"]
    as_they_are = ("cpus", "mem", "disk", "gpus", "ports", "name", "user", "pool", "priority")
    constraints = [asdict(test) for test in flags["constraint"]]
    constraints += [asdict(test) | {"soft": True} for test in flags["prefer"]]
    fields = {
        **{name: flags[name] for name in (*as_they_are, "max_runtime", "image")},
        **{name: dict(flags[name]) or None for name in ("resources", "env", "labels")},
        "command": words[0] if len(words) == 1 else shlex.join(words) or None,
        "max_attempts": None if flags["retries"] is None else flags["retries"] + 1,
        "free_retries": False if flags["no_free_retries"] else None,
        "backfill": False if flags["no_backfill"] else None,
        "exclusive": flags["exclusive"] or None,
        "constraints": constraints or None,
        "group": _group(client, flags),
        "after": resolve(client, flags["after"]) or None,
        "uris": [{"value": uri} for uri in flags["uris"]] or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _group(client: Client, flags: dict[str, Any]) -> Fields | None:
    from framework.client import ApiError

    parts = ("rule", "attribute", "minimum", "soft", "name")
    given = {part: flags[f"group_{part}"] for part in parts if flags[f"group_{part}"]}
    if flags["group"] is None:
        # Named after --id if there is one, so that submitting again gives the same jobs.
        return {"id": flags["id"] or str(uuid4()), **given} if given else None
    try:
        return asdict(client.group(flags["group"]).group) | given
    except ApiError as error:
        if error.status != 404:
            raise
    return {"id": flags["group"], **given}


def _array_rows(indexes: range | None, job_id: str | None) -> list[Fields]:
    if indexes is None:
        return [{"id": job_id}]
    return [
        {"id": job_id and f"{job_id}-{index}", "env": {"OFFERPACK_ARRAY_INDEX": str(index)}}
        for index in indexes
    ]


def _file_rows(path: str, prefix: str | None) -> list[Fields]:
    from simulations.traces.jobs import read_jobs

    trace = read_jobs(path, timed=False)
    if trace.skipped:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in trace.skipped.items())
        raise InputError(f"{path}: nothing was submitted, as some rows are unusable ({reasons})")
    if not trace.jobs:
        raise InputError(f"{path}: it has no jobs")
    for remark in trace.notes:
        note(f"{path}: {remark}")
    ids = {row.job.id: f"{prefix}-{row.job.id}" if prefix else row.job.id for row in trace.jobs}
    return [
        _fields_of(job) | {"id": ids[job.id], "after": [ids.get(one, one) for one in job.after]}
        for job, *_ in trace.jobs
    ]


def _fields_of(job: Job) -> Fields:
    """Those that the file gave, which are the ones that differ from a job's defaults."""
    named = job.resources.amounts()
    fields = {
        **job._asdict(),
        **{name: named.pop(name) for name in ("cpus", "mem", "disk", "gpus", "ports")},
        "resources": named,
        "constraints": tuple(map(asdict, job.constraints)),
        "group": job.group and asdict(job.group),
        "uris": tuple(map(asdict, job.uris)),
        "env": dict(job.env),
        "labels": dict(job.labels),
    }
    defaults = Job._field_defaults
    return {name: value for name, value in fields.items() if value != defaults.get(name)}


def _spec(row: Fields, given: Fields, file: str | None) -> JobSpec:
    from pydantic import ValidationError

    from framework.api.schemas.fields import describe_fault
    from framework.client import JobSpec

    fields = row | given
    for name in ("resources", "env", "labels"):
        if name in row and name in given:
            fields[name] = row[name] | given[name]
    for name in ("constraints", "after", "uris"):
        if name in row and name in given:
            fields[name] = [*row[name], *given[name]]
    if "command" not in fields:
        raise InputError(f"{file}: job {row['id']} has no command; add that column, or give one")
    try:
        return JobSpec.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        place = f"{file}: job {row['id']}: " if file else ""
        raise InputError(place + ": ".join(describe_fault(fault["loc"], fault))) from None
