"""Commands on jobs that have been submitted."""

from __future__ import annotations

import math
import os
import sys
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from framework.cli.connecting import connect, in_batches, resolve
from framework.cli.describing import describe_job, describe_why
from framework.cli.printing import (
    clock,
    hosts_of,
    json_option,
    needs,
    note,
    plain,
    print_json,
    print_table,
    state_of,
    title_of,
)
from framework.cli.quantities import DURATION
from framework.cli.selecting import (
    chosen_ids,
    filter_options,
    filters_of,
    group_option,
    job_argument,
    jobs_argument,
    owner_option,
)
from placement.errors import InputError
from placement.model.lifecycle import JobState
from placement.model.phrases import counted

if TYPE_CHECKING:
    from framework.client import Client
    from framework.client.client import Filters

_FAILURES_EXPLAINED = 10
_MOST_COUNTED = 1000


@click.command()
@jobs_argument
@group_option
@owner_option
@click.option("--timeout", type=DURATION, default=math.inf, help="Give up after this long.")
@json_option
def wait(
    ids: tuple[str, ...], group: str | None, user: str | None, timeout: float, as_json: bool
) -> None:
    """Wait until jobs end. Exit with 0 if all succeeded.

    It carries on through a restart of the server.
    """
    with connect() as client:
        chosen = chosen_ids(client, ids, group, user)
        try:
            progress = partial(_show_progress, client) if sys.stderr.isatty() else None
            states = client.wait(chosen, timeout, progress)
        except TimeoutError as error:
            raise click.ClickException(f"timed out: {error}; `offerpack why ID` says why") from None
        finally:
            if sys.stderr.isatty():
                click.echo(err=True)
        bad = [job_id for job_id, state in states.items() if state is not JobState.SUCCEEDED]
        for job in map(client.job, bad[:_FAILURES_EXPLAINED]):
            note(f"{job.id} {job.state}: {job.reason}")
    if len(bad) > _FAILURES_EXPLAINED:
        note(f"and {len(bad) - _FAILURES_EXPLAINED} more did not succeed")
    if as_json:
        print_json(states)
    sys.exit(1 if bad else 0)


def _show_progress(client: Client, states: Mapping[str, JobState]) -> None:
    """While nothing runs, it says why, so that nobody waits unawares for what cannot start."""
    counts = Counter(states.values())
    line = ", ".join(f"{counts[state]} {state}" for state in JobState if counts[state])
    if counts[JobState.WAITING] and not counts[JobState.RUNNING]:
        first = next(job_id for job_id, state in states.items() if state is JobState.WAITING)
        line += f". {plain(client.why(first).summary)}"
    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    click.echo(f"\r{line[: width - 1]}\x1b[K", err=True, nl=False)


@click.command()
@job_argument
@json_option
def show(job: str, as_json: bool) -> None:
    """Show a job and each of its attempts."""
    with connect() as client:
        info = client.job(*resolve(client, [job]))
    (print_json if as_json else describe_job)(info)


@click.command()
@filter_options
@click.option(
    "--limit",
    type=click.IntRange(0),
    help="At most this many. 0 means all.  [default: 50 on a terminal, otherwise all]",
)
@click.option("--quiet", "-q", is_flag=True, help="Print only the ids.")
@json_option
def jobs(limit: int | None, quiet: bool, as_json: bool, **flags: Any) -> None:
    """List jobs, newest first."""
    if limit is None and sys.stdout.isatty():
        limit = 50
    with connect() as client:
        found = list(client.jobs(limit=limit + 1 if limit else None, **filters_of(client, flags)))
    shown = found[: limit or None]
    if as_json:
        print_json(shown)
    elif quiet:
        click.echo("".join(f"{job.id}\n" for job in shown), nl=False)
    else:
        header = ("id", "user", "state", "needs", "host", "submitted", "name or command")
        rows = (
            (j.id, j.user, state_of(j), needs(j), hosts_of(j), clock(j.submitted_at), title_of(j))
            for j in shown
        )
        print_table(header, rows, "no jobs")
    if len(found) > len(shown):
        note(f"these are the newest {limit}; --limit 0 lists all")


@click.command()
@jobs_argument
@filter_options
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, as a terminal does for filters.")
def kill(ids: tuple[str, ...], yes: bool, **flags: Any) -> None:
    """Kill these jobs, or those that `jobs` lists with the same filters.

    Jobs that have ended are left alone, and --host takes only those that are there now.
    """
    given = {
        name for name, value in flags.items() if value not in (None, ()) and value is not False
    }
    if not ids and not given:
        raise InputError("give the id of a job, or a filter such as --group or --user")
    if ids and given - {"group"}:
        raise InputError("give ids or filters, not both")
    with connect() as client:
        list(in_batches(client.kill, list(dict.fromkeys(resolve(client, ids)))))
        if "group" in given and given <= {"group", "user"}:
            client.kill_group(flags["group"], flags["user"])
        elif given:
            filters = filters_of(client, flags)
            filters["states"] = flags["states"] or (JobState.WAITING, JobState.RUNNING)
            if sys.stdin.isatty() and not yes:
                _confirm_kill(client, filters)
            note(f"killed {counted(len(client.kill_matching(**filters)), 'job')}")


def _confirm_kill(client: Client, filters: Filters) -> None:
    found, host = list(client.jobs(limit=_MOST_COUNTED, **filters)), filters.get("host")
    owners = [
        job.user
        for job in found
        if job.ended_at is None
        and (not host or any(task.host == host and not task.outcome for task in job.attempts))
    ]
    least = "at least " if len(found) == _MOST_COUNTED else ""
    if owners or least:
        whose = plain(owners[0]) if len({*owners}) == 1 else counted(len({*owners}), "user")
        click.confirm(
            f"Kill {least}{counted(len(owners), 'job')} of {whose}?", abort=True, err=True
        )


@click.command()
@job_argument
@json_option
def why(job: str, as_json: bool) -> None:
    """Say why a job is not running, or how it got where it is."""
    with connect() as client:
        answer = client.why(*resolve(client, [job]))
    (print_json if as_json else describe_why)(answer)


@click.command()
@jobs_argument
@group_option
@owner_option
@click.option("--attempts", type=int, default=1, show_default=True, help="How many more.")
def retry(ids: tuple[str, ...], group: str | None, user: str | None, attempts: int) -> None:
    """Queue failed or killed jobs again, and those that failed only because of them."""
    with connect() as client:
        chosen = chosen_ids(client, ids, group, user, JobState.FAILED, JobState.KILLED)
        if not chosen:
            raise InputError(f"no job of group {group} has failed or been killed")
        send = partial(client.retry, attempts=attempts)
        queued = {job.id for batch in in_batches(send, chosen) for job in batch}
    if revived := len(queued.difference(chosen)):
        note(f"also queued {counted(revived, 'job')} that had failed by a prerequisite")


@click.command(context_settings={"ignore_unknown_options": True})  # So that N may be negative.
@job_argument
@click.argument("n", type=int)
def priority(job: str, n: int) -> None:
    """Change a waiting job's priority. Higher goes first, among its owner's jobs."""
    with connect() as client:
        client.set_priority(resolve(client, [job])[0], n)
