"""Commands on what a job wrote: its logs, and the other files of its sandbox."""

import sys
from pathlib import Path

import click

from framework.cli.connecting import complete_id, connect, resolve
from framework.cli.following import copy_files, copy_files_of_many
from framework.cli.printing import clock, json_option, note, print_json, print_table, say
from framework.cli.selecting import job_argument, owner_option
from placement.errors import InputError
from placement.model.lifecycle import JobState

_attempt = click.option(
    "--attempt", type=click.IntRange(1), help="Counted from 1.  [default: the latest]"
)
_member = click.option("--member", type=click.IntRange(0), help="Of a gang.  [default: 0]")


@click.command()
@click.argument("job", metavar="[ID]", required=False, shell_complete=complete_id)
@click.option(
    "--group", metavar="ID", help="Those of its jobs that failed, each line with its index."
)
@click.option(
    "--state",
    "states",
    type=click.Choice([state.value for state in JobState]),
    multiple=True,
    help="With --group, the jobs in this state.  [default: failed]",
)
@owner_option
@click.option("--follow", "-f", is_flag=True, help="Go on until the job ends, through retries.")
@click.option("--stdout", is_flag=True, help="Only its standard output.")
@click.option("--stderr", is_flag=True, help="Only its standard error.")
@click.option("--file", metavar="PATH", help="Another file of its sandbox.")
@_attempt
@click.option(
    "--member", type=click.IntRange(0), help="Of a gang.  [default: all, each line with its rank]"
)
def logs(
    job: str | None,
    group: str | None,
    states: tuple[str, ...],
    user: str | None,
    follow: bool,
    stdout: bool,
    stderr: bool,
    file: str | None,
    attempt: int | None,
    member: int | None,
) -> None:
    """Print what a job wrote: its standard output to ours, and its standard error to ours."""
    only = ["stdout"] * stdout + ["stderr"] * stderr + ([file] if file else [])
    if len(only) > 1:
        raise InputError("give only one of --stdout, --stderr and --file")
    outputs = {only[0]: sys.stdout} if only else {"stdout": sys.stdout, "stderr": sys.stderr}
    if bool(job) == bool(group):
        raise InputError("give the id of a job, or --group; `offerpack jobs` lists them")
    if group and (follow or attempt or member is not None):
        raise InputError("--follow, --attempt and --member are for one job, not for --group")
    if job and (states or user):
        raise InputError("--state and --user go with --group")
    with connect() as client:
        if job:
            [job_id] = resolve(client, [job])
            copy_files(client, job_id, outputs, follow=follow, attempt=attempt, member=member)
        elif group:
            states, owner = states or ("failed",), client.group(group, user).user
            members = list(client.jobs(group=group, user=owner, states=states))
            if not members:
                note(f"no job of group {group} is {' or '.join(states)}; --state picks others")
            copy_files_of_many(client, reversed(members), outputs)


@click.command()
@job_argument
@click.argument("folder", default="")
@_attempt
@_member
@json_option
def files(job: str, folder: str, attempt: int | None, member: int | None, as_json: bool) -> None:
    """List a job's sandbox, or a folder in it."""
    with connect() as client:
        found = client.files(resolve(client, [job])[0], folder, attempt, member)
    if as_json:
        print_json(found)
    else:
        rows = ((file.mode, file.size, clock(file.modified_at), file.path) for file in found)
        print_table(("mode", "bytes", "modified", "path"), rows, "no files")


@click.command()
@job_argument
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder to copy into.  [default: this one]",
)
@_attempt
@_member
def fetch(
    job: str, paths: tuple[str, ...], to: Path, attempt: int | None, member: int | None
) -> None:
    """Copy files or folders out of a job's sandbox: by default its outputs, and with . all."""
    from framework.client import ApiError

    with connect() as client:
        [job_id] = resolve(client, [job])
        outputs = () if paths else client.job(job_id).outputs or ()
        if not (paths or outputs):
            raise InputError(f"job {job_id} has no --output of yours; name a PATH, or . for all")
        missing = []
        for path in paths or outputs:
            try:
                folder = to / Path(path).parent if outputs else to
                fetched = client.fetch(job_id, path, folder, attempt, member)
            except ApiError as error:
                if paths or error.status not in (400, 404):
                    raise
                missing.append(path)
                continue
            for file in fetched.files:
                say(str(file))
            for skipped in fetched.skipped:
                note(f"{skipped} was left out, as it is not a plain file with a plain name")
    if missing:
        raise click.ClickException(f"job {job_id} has left no {', '.join(missing)}")
