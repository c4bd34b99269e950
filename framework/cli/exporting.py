"""`offerpack export`: a server's history as a trace, with no names, commands or environments."""

from __future__ import annotations

import json
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from framework.cli.connecting import connect
from framework.cli.printing import json_option, note
from framework.cli.quantities import DURATION
from placement.errors import InputError
from placement.model.lifecycle import JOB_ENDS, JobState

if TYPE_CHECKING:
    from framework.api.schemas.cluster import HostInfo
    from framework.api.schemas.jobs import JobInfo

Row = dict[str, Any]

_ALWAYS = ("job", "user", "submit", "runtime", "cpus", "mem")
_OF_HOSTS = {"name", "pool", "status", "size", "attributes"}


@click.command()
@click.option("--out", metavar="FILE", help="Write to this file.")
@click.option(
    "--what-if",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the jobs, the hosts and the settings in force here, to replay this very server.",
)
@click.option("--user", help="Only this user's jobs.")
@click.option("--pool", help="Only this pool.")
@click.option("--since", type=DURATION, help="Only those submitted this recently, as in 7d.")
@json_option
def export(
    out: str | None,
    folder: Path | None,
    user: str | None,
    pool: str | None,
    since: float | None,
    as_json: bool,
) -> None:
    """Write the jobs that have ended as a trace for `offerpack simulate`, in CSV."""
    if out and folder:
        raise InputError("--out and --what-if: give one or the other")
    with connect() as client:
        start = None if since is None else time.time() - since
        rows, left_out = trace_rows(client.jobs(user=user, pool=pool, since=start))
        if folder:
            out = str(folder / ("jobs.json" if as_json else "jobs.csv"))
            flags = _write_cluster(folder, client.hosts(pool), client.settings())
    with _writing(out or "-") as file:
        (_write_json if as_json else _write_csv)(rows, file)
    for reason, count in left_out.items():
        note(f"left out, as they {reason}: {count}")
    if out and folder:
        note(f"replay it with: {shlex.join(['offerpack', 'simulate', out, *flags])}")


def _write_cluster(folder: Path, hosts: Sequence[HostInfo], settings: Row) -> list[str]:
    """Returns the flags with which `simulate` reads the files."""
    import tomli_w

    hosts_file, settings_file = str(folder / "hosts.json"), str(folder / "settings.toml")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--what-if {folder}: {error.strerror}") from None
    with _writing(hosts_file) as file:
        _write_json([host.model_dump(include=_OF_HOSTS) for host in hosts], file)
    with _writing(settings_file) as file:
        file.write(tomli_w.dumps(_without_nulls(settings)))
    return ["--hosts", hosts_file, "--config", settings_file]


def _without_nulls(value: Any) -> Any:
    """TOML has no null. A setting that is unset is left out."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


@contextmanager
def _writing(path: str) -> Iterator[IO[str]]:
    try:
        with click.open_file(path, "w", "utf-8") as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def trace_rows(newest_first: Iterable[JobInfo]) -> tuple[list[Row], Counter[str]]:
    """Oldest first and timed from the first, with the jobs that have no run time counted by why."""
    rows, left_out = [], Counter[str]()
    for job in newest_first:
        members = job.attempts[-job.gang :]
        ends = [one.ended_at for one in members if one.ended_at is not None]
        if job.state not in JOB_ENDS or len(ends) < len(members):
            left_out["have not ended"] += 1
        elif not members:
            left_out["never ran"] += 1
        else:
            start = min(one.started_at or one.launched_at for one in members)
            rows.append(_row(job, max(ends) - start))
    rows.reverse()
    origin = min((row["submit"] for row in rows), default=0)
    ids = {row["job"] for row in rows}
    for row in rows:
        row["submit"] = round(row["submit"] - origin, 3)
        for column in ("after", "after_any"):
            row[column] = [job_id for job_id in row[column] if job_id in ids] or None
    return [
        {name: value for name, value in row.items() if value is not None} for row in rows
    ], left_out


def _row(job: JobInfo, runtime: float) -> Row:
    """None stands for the default."""
    group = job.group
    # A trace's gangs have like members, so the smaller of unlike ones are left out.
    members = sum(pod.resources == job.pods[0].resources for pod in job.pods) or job.gang
    return {
        "job": job.id,
        "user": job.user,
        "team": job.team or None,
        "submit": job.submitted_at,
        "runtime": round(max(runtime, 0), 3),
        "cpus": job.cpus,
        "mem": job.mem,
        "disk": job.disk or None,
        "gpus": job.gpus or None,
        "ports": job.ports or None,
        "scalars": job.resources or None,
        "priority": job.priority,
        "pool": job.pool,
        "max_runtime": job.max_runtime,
        "expected_runtime": job.expected_runtime,
        "fails": job.state is JobState.FAILED or None,
        "max_attempts": job.max_attempts if job.max_attempts > 1 else None,
        "free_retries": None if job.free_retries else False,
        "backfill": None if job.backfill else False,
        "borrow": None if job.borrow else False,
        "exclusive": job.exclusive or None,
        "constraints": [str(test) for test in job.constraints if not test.soft] or None,
        "prefer": [str(test) for test in job.constraints if test.soft] or None,
        "group": group and group.id,
        "group_rule": group and group.rule.value,
        "group_attribute": group and group.attribute,
        "group_minimum": (group and group.minimum) or None,
        "group_soft": (group and group.soft) or None,
        "group_max_running": (group and group.max_running) or None,
        "gang": members if members > 1 else None,
        "gang_unique": job.gang_unique or None,
        "gang_same": job.gang_same or None,
        "gang_soft": job.gang_soft or None,
        "after": job.after,
        "after_any": job.after_any,
    }


def _write_json(rows: Sequence[Row], out: IO[str]) -> None:
    json.dump(rows, out, indent=2)
    out.write("\n")


def _write_csv(rows: Sequence[Row], out: IO[str]) -> None:
    """With only the columns that some row uses."""
    from simulations.results.files import cell

    columns = list(dict.fromkeys([*_ALWAYS, *(name for row in rows for name in row)]))
    out.write(",".join(columns) + "\n")
    for row in rows:
        values = (row.get(name, "") for name in columns)
        texts = (value if isinstance(value, str) else json.dumps(value) for value in values)
        out.write(",".join(map(cell, texts)) + "\n")
