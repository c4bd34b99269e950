"""`accounting`."""

from __future__ import annotations

import csv
import sys
import time
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

import click

from framework.cli.connecting import connect
from framework.cli.printing import json_option, print_json, print_table, say
from framework.cli.quantities import Parsed
from framework.cli.teams import indented, print_tree
from placement.errors import InputError
from placement.model.units import format_duration, parse_duration, quote

if TYPE_CHECKING:
    from framework.api.schemas.cluster import AccountingRow

_HOURS = {
    "cpu_hours": "cpu-h",
    "mem_gb_hours": "mem-gb-h",
    "gpu_hours": "gpu-h",
    "lost_cpu_hours": "lost-cpu-h",
    "lost_gpu_hours": "lost-gpu-h",
}


def _past_moment(text: str) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    try:
        return time.time() - parse_duration(text)
    except InputError:
        raise InputError(f"{quote(text)} is no age, as in 7d, or date, as in 2030-01-31") from None


_WHEN = Parsed("when", _past_moment)


@click.command()
@click.option("--since", type=_WHEN, help="An age such as 7d, or a date.  [default: the start]")
@click.option("--until", type=_WHEN, help="Likewise. A date means its first moment.")
@click.option(
    "--by", type=click.Choice(["user", "pool", "team"]), default="user", show_default=True
)
@click.option("--user", help="Only this user.")
@click.option("--pool", help="Only this pool.")
@click.option("--team", help="Only this team, and those in it.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with waits in seconds.")
@json_option
def accounting(
    since: float | None,
    until: float | None,
    by: str,
    user: str | None,
    pool: str | None,
    team: str | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Total the cpu, memory and gpu hours, jobs, waits and lost work of each user, pool or team.

    The period is widened to whole hours. Running tasks count, and so do jobs that were pruned.
    A team counts the teams in it, and a second table shows what each has now.
    """
    from framework.api.schemas.cluster import AccountingRow

    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    with connect() as client:
        rows = client.accounting(by, since=since, until=until, user=user, pool=pool, team=team)
        present = client.teams(pool) if by == "team" and not (until or user or team) else []
    if as_json:
        print_json(rows)
    elif as_csv:
        writer = csv.DictWriter(sys.stdout, AccountingRow.model_fields, lineterminator="\n")
        writer.writeheader()
        writer.writerows(map(dict, rows))
    else:
        header = (by, "jobs", "attempts", "preempted", *_HOURS.values(), "mean-wait", "max-wait")
        tree = indented((row.team, row.parent or "") for row in rows if row.team)
        names = [getattr(row, by) for row in rows]
        names = [tree.get(name, "-") for name in names] if by == "team" else names
        print_table(header, map(_cells, names, rows), "nothing ran in that period")
        if present:
            say("")
            print_tree(present)


def _cells(name: str, row: AccountingRow) -> tuple[object, ...]:
    hours = (_hours(getattr(row, name)) for name in _HOURS)
    waits = (format_duration(wait) if row.jobs else "-" for wait in (row.mean_wait, row.max_wait))
    return name, row.jobs, row.attempts, row.preemptions, *hours, *waits


def _hours(hours: float) -> str:
    """A few seconds do not show as nothing."""
    return f"{hours:.2f}" if hours >= 0.1 else f"{hours:.6f}".rstrip("0").rstrip(".")
