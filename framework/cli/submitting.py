"""`offerpack submit`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from framework.cli.arrays import Array, parse_array
from framework.cli.connecting import connect, in_batches
from framework.cli.job_flags import Fields, checked_spec, given_fields, job_flags, with_directives
from framework.cli.printing import json_option, note, print_json
from framework.cli.quantities import Parsed
from placement.errors import InputError
from placement.model.jobs import Job

if TYPE_CHECKING:
    from framework.client import JobSpec


@click.command(context_settings={"allow_interspersed_args": False})
@job_flags
@click.option(
    "--array",
    type=Parsed("n|a-b[%cap]", parse_array),
    help="One job for each index, 0 to N-1 or A to B, found in OFFERPACK_ARRAY_INDEX. "
    "Lists and steps work too, as in 1,5-9:2. At most CAP run at once.",
)
@click.option("--file", metavar="PATH", help="One job for each row. - reads standard input.")
@json_option
def submit(file: str | None, as_json: bool, **flags: Any) -> None:
    """Submit a job, and print its id.

    A COMMAND of one word is run by `sh -c`. Several words are a program and its arguments, passed
    on exactly as they are. If the first names a script here, that is sent with the job,
    and its #SBATCH lines stand in for flags that you leave out:

    \b
      offerpack submit --cpus 2 --mem 4G -- python train.py --title "first try"
      offerpack submit --chdir . job.sh input.txt
      offerpack submit --array 10 -- 'convert $OFFERPACK_ARRAY_INDEX.png out.jpg && date'

    With --array or --file, --id P gives the ids P-INDEX or P-JOB, and every other flag applies to
    every job.
    """
    if not flags["command"] and not file:
        raise InputError("say what to run, as in: offerpack submit -- echo hello")
    with connect() as client:
        flags = with_directives(client, flags)
        if (array := flags["array"]) and file:
            raise InputError("give --array or --file, not both")
        given = given_fields(client, flags)
        rows = _file_rows(file, flags["id"]) if file else _array_rows(array, flags["id"])
        specs = [_spec(row, given, file) for row in rows]
        ids, created = [], 0
        for stored in in_batches(client.submit, specs):
            ids += stored.ids
            created += stored.created
            if not as_json:
                click.echo("\n".join(stored.ids))
            for warning in stored.warnings:
                note(f"warning: {warning}")
    if as_json:
        print_json({"ids": ids, "created": created})
    elif created < len(ids):
        note(f"{len(ids) - created} of {len(ids)} had been submitted before, and were left alone")
    if array and flags["group"] is None:
        note(f"their group is {given['group']['id']}")


def _array_rows(array: Array | None, job_id: str | None) -> list[Fields]:
    from framework.api.schemas.fields import ARRAY_INDEX

    if array is None:
        return [{"id": job_id}]
    return [
        {"id": job_id and f"{job_id}-{index}", "env": {ARRAY_INDEX: str(index)}}
        for index in array.indices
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
    rows = [_fields_of(job) | {"id": ids[job.id]} for job, *_ in trace.jobs]
    for row in rows:
        for name in row.keys() & {"after", "after_any"}:
            row[name] = [ids.get(one, one) for one in row[name]]
    return rows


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
    fields = row | given
    for name in ("resources", "env", "labels"):
        if name in row and name in given:
            fields[name] = row[name] | given[name]
    for name in ("constraints", "after", "after_any", "uris"):
        if name in row and name in given:
            fields[name] = [*row[name], *given[name]]
    if "command" not in fields:
        raise InputError(f"{file}: job {row['id']} has no command; add that column, or give one")
    return checked_spec(fields, f"{file}: job {row['id']}: " if file else "")
