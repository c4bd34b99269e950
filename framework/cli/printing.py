"""How client commands print. Whatever a user wrote reaches the terminal as plain text."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

from placement.model.units import format_amount, format_duration, format_size

if TYPE_CHECKING:
    from framework.api.schemas.jobs import EstimateInfo, JobInfo

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def plain(text: str) -> str:
    """With each control character spelt out, so that it can neither fake a line nor steer."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(text: str) -> None:
    click.echo(plain(text))


def note(text: str) -> None:
    """For the person, and not for a script that reads the output."""
    click.echo(plain(text), err=True)


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> None:
    """One line for each row, however narrow the terminal, so that grep and awk work."""
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    if not cells:
        note(empty)
        return
    lines = [[title.upper() for title in header], *cells] if header else cells
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def clock(moment: float) -> str:
    return datetime.fromtimestamp(moment).strftime("%Y-%m-%d %H:%M:%S")


def start_of(estimate: EstimateInfo | None) -> str:
    """When a job will start, or why that is not known."""
    if estimate is None:
        return "-"
    if estimate.start is None:
        return f"not known: {estimate.reason}"
    wait = round(estimate.start - time.time())
    start = f"in about {format_duration(wait)}" if wait > 0 else "at any moment"
    return f"{start} (a guess)" if estimate.guess else start


def amount(resource: str, value: float | None) -> str:
    """For a cell under a heading that names the resource."""
    if value is None:
        return "-"
    return format_size(value) if resource in ("mem", "disk") else f"{round(value, 3):.12g}"


def amounts(values: Mapping[str, float]) -> str:
    return ", ".join(format_amount(name, value) for name, value in values.items() if value)


def needs(job: JobInfo) -> str:
    built_in = job.model_dump(include={"cpus", "mem", "disk", "gpus", "ports"})
    members = [pod.resources for pod in job.pods] or [built_in | job.resources]
    # Every job on Kubernetes takes one of its node's pods.
    sizes = Counter(
        amounts({k: n for k, n in each.items() if k != "pods" or n != 1}) or "nothing"
        for each in members
    )
    if job.gang == 1:
        return next(iter(sizes))
    return " + ".join(
        f"{count if job.pods else job.gang} x ({size})" for size, count in sizes.items()
    )


def hosts_of(job: JobInfo) -> str:
    """Where it runs, or where it last ran if it has ended."""
    if not job.hosts or not (job.host or job.ended_at):
        return "-"
    return job.hosts[0] + (f"+{len(job.hosts) - 1}" if len(job.hosts) > 1 else "")


def state_of(job: JobInfo) -> str:
    flags = ["backfilled"] * job.backfilled + ["borrowed"] * job.borrowed
    return f"{job.state} ({', '.join(flags)})" if flags else job.state


def title_of(job: JobInfo, width: int = 60) -> str:
    title = job.name or job.command or ""
    title = title if len(title) <= width else f"{title[: width - 3]}..."
    return title if job.array_index is None else f"[{job.array_index}] {title}"
