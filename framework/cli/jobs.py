"""Commands on jobs that have been submitted."""

from __future__ import annotations

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import click

from framework.cli.connecting import complete_id, connect, in_batches, resolve
from framework.cli.describing import describe_job, describe_why
from framework.cli.printing import (
    clock,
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
from placement.errors import InputError
from placement.model.lifecycle import JobState

if TYPE_CHECKING:
    from framework.client import Client

_FAILURES_EXPLAINED = 10

_job = click.argument("job", metavar="ID", shell_complete=complete_id)
_jobs = click.argument("ids", metavar="ID...", nargs=-1, shell_complete=complete_id)
_group = click.option("--group", metavar="ID", help="The jobs of this group.")


@click.command()
@_jobs
@_group
@click.option("--timeout", type=DURATION, default=math.inf, help="Give up after this long.")
@json_option
def wait(ids: tuple[str, ...], group: str | None, timeout: float, as_json: bool) -> None:
    """Wait until jobs end. Exit with 0 if all succeeded.

    It carries on through a restart of the server.
    """
    with connect() as client:
        chosen = _chosen(client, ids, group)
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
@_job
@json_option
def show(job: str, as_json: bool) -> None:
    """Show a job and each of its attempts."""
    with connect() as client:
        info = client.job(*resolve(client, [job]))
    (print_json if as_json else describe_job)(info)


@click.command()
@click.option("--user", help="Only this user's.  [default: yours, or everyone's for the operator]")
@click.option("--all", "everyone", is_flag=True, help="Everyone's.")
@click.option(
    "--state",
    "states",
    type=click.Choice([state.value for state in JobState]),
    multiple=True,
    help="Only in this state. Repeat it for several.",
)
@click.option("--pool", help="Only in this pool.")
@_group
@click.option("--name", help="Only with this name, in which * matches anything.")
@click.option("--since", type=DURATION, help="Only those submitted this recently, as in 2h.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    help="At most this many. 0 means all.  [default: 50 on a terminal, otherwise all]",
)
@click.option("--quiet", "-q", is_flag=True, help="Print only the ids.")
@json_option
def jobs(
    user: str | None,
    everyone: bool,
    states: tuple[str, ...],
    pool: str | None,
    group: str | None,
    name: str | None,
    since: float | None,
    limit: int | None,
    quiet: bool,
    as_json: bool,
) -> None:
    """List jobs, newest first."""
    if limit is None and sys.stdout.isatty():
        limit = 50
    with connect() as client:
        if not (user or everyone or group or (me := client.whoami()).operator):
            user = me.user
        listing = client.jobs(
            user=user,
            states=states,
            pool=pool,
            group=group,
            name=name,
            since=None if since is None else time.time() - since,
            limit=limit + 1 if limit else None,
        )
        found = list(listing)
    shown = found[: limit or None]
    if as_json:
        print_json(shown)
    elif quiet:
        click.echo("".join(f"{job.id}\n" for job in shown), nl=False)
    else:
        header = ("id", "user", "state", "needs", "host", "submitted", "name or command")
        rows = (
            (j.id, j.user, state_of(j), needs(j), j.host or "-", clock(j.submitted_at), title_of(j))
            for j in shown
        )
        print_table(header, rows, "no jobs")
    if len(found) > len(shown):
        note(f"these are the newest {limit}; --limit 0 lists all")


@click.command()
@_jobs
@_group
def kill(ids: tuple[str, ...], group: str | None) -> None:
    """Kill jobs. Those that have ended are left alone."""
    with connect() as client:
        if ids or not group:
            list(in_batches(client.kill, _chosen(client, ids, None)))
        if group:
            client.kill_group(group)


@click.command()
@_job
@json_option
def why(job: str, as_json: bool) -> None:
    """Say why a job is not running, or how it got where it is."""
    with connect() as client:
        answer = client.why(*resolve(client, [job]))
    (print_json if as_json else describe_why)(answer)


@click.command()
@_jobs
@_group
@click.option("--attempts", type=int, default=1, show_default=True, help="How many more.")
def retry(ids: tuple[str, ...], group: str | None, attempts: int) -> None:
    """Queue failed or killed jobs again."""
    with connect() as client:
        chosen = _chosen(client, ids, group, JobState.FAILED, JobState.KILLED)
        if not chosen:
            raise InputError(f"no job of group {group} has failed or been killed")
        list(in_batches(partial(client.retry, attempts=attempts), chosen))


@click.command(context_settings={"ignore_unknown_options": True})  # So that N may be negative.
@_job
@click.argument("n", type=int)
def priority(job: str, n: int) -> None:
    """Change a waiting job's priority. Higher goes first, among its owner's jobs."""
    with connect() as client:
        client.set_priority(resolve(client, [job])[0], n)


def _chosen(client: Client, ids: tuple[str, ...], group: str | None, *states: str) -> list[str]:
    """The jobs named, and then the group's members in one of these states, oldest first."""
    if not ids and not group:
        raise InputError("give the id of a job, or --group; `offerpack jobs` lists them")
    chosen = resolve(client, ids)
    if group:
        members = client.jobs(group=client.group(group).group.id, states=states)
        chosen += reversed([job.id for job in members])
    return list(dict.fromkeys(chosen))


@click.command()
@_job
@click.option("--follow", "-f", is_flag=True, help="Go on until the job ends, through retries.")
@click.option("--stdout", is_flag=True, help="Only its standard output.")
@click.option("--stderr", is_flag=True, help="Only its standard error.")
@click.option("--file", metavar="PATH", help="Another file of its sandbox.")
@click.option("--attempt", type=click.IntRange(1), help="Counted from 1.  [default: the latest]")
def logs(
    job: str, follow: bool, stdout: bool, stderr: bool, file: str | None, attempt: int | None
) -> None:
    """Print what a job wrote: its standard output to ours, and its standard error to ours."""
    from framework.cli.following import copy_files

    only = ["stdout"] * stdout + ["stderr"] * stderr + ([file] if file else [])
    if len(only) > 1:
        raise InputError("give only one of --stdout, --stderr and --file")
    outputs = {only[0]: sys.stdout} if only else {"stdout": sys.stdout, "stderr": sys.stderr}
    with connect() as client:
        copy_files(client, resolve(client, [job])[0], outputs, attempt, follow)
