"""`offerpack run`."""

from __future__ import annotations

import math
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import click

from framework.cli.connecting import connect
from framework.cli.following import await_attempt, follow_attempts
from framework.cli.job_flags import checked_spec, given_fields, job_flags, with_directives
from framework.cli.printing import note, start_of
from placement.errors import InputError
from placement.model.lifecycle import JOB_ENDS, AttemptState, JobState

if TYPE_CHECKING:
    from framework.api.schemas.jobs import JobInfo
    from framework.client import Client

_SILENT_SECONDS = 3
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


@click.command(context_settings={"allow_interspersed_args": False})
@job_flags
def run(**flags: Any) -> None:
    """Submit a job, print its output as it comes, and exit with its command's status.

    The flags and COMMAND are those of `submit`. Ctrl-C kills the job.
    """
    if not flags["command"]:
        raise InputError("say what to run, as in: offerpack run -- echo hello")
    job_id = flags["id"] if flags["id"] is not None else str(uuid4())
    with connect() as client:
        flags = with_directives(client, flags)
        if flags.get("array"):
            raise InputError("the script asks for an array, which only `submit` takes")
        spec = checked_spec(given_fields(client, flags) | {"id": job_id})
        with _killing_on_interrupt(client, job_id):
            for warning in client.submit([spec]).warnings:
                note(f"warning: {warning}")
            with client.patient_until(math.inf):
                outputs = {"stdout": sys.stdout, "stderr": sys.stderr}
                job = _started(client, job_id)
                job, failure = follow_attempts(client, job, outputs, 1)
    if job.outputs:
        note(f"`offerpack fetch {job_id}` gets its outputs")
    if failure:
        note(failure)
    sys.exit(_status(job))


@contextmanager
def _killing_on_interrupt(client: Client, job_id: str) -> Iterator[None]:
    """Also when our terminal or our reader goes away."""
    from framework.client import ApiError

    def interrupt(number: int, frame: object) -> None:
        raise _Interrupted(number)

    # One that is ignored stays so, as under nohup.
    heard = [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    handlers = {number: signal.signal(number, interrupt) for number in heard}
    try:
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    except (_Interrupted, BrokenPipeError) as cause:
        try:
            client.kill([job_id])
        except (ApiError, ConnectionError) as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                raise click.ClickException(f"job {job_id} was not killed: {error}") from None
        if isinstance(cause, BrokenPipeError):
            raise
        with suppress(OSError):
            note(f"job {job_id} was killed")
        sys.exit(128 + cause.number)


def _started(client: Client, job_id: str) -> JobInfo:
    """Unless it starts at once, say why not, so that nobody waits unawares."""
    job = client.job(job_id)
    if not job.attempts:
        client.changes({job_id: JobState.WAITING}, _SILENT_SECONDS)
        job = client.job(job_id)
    if not job.attempts and job.state not in JOB_ENDS:
        why = client.why(job_id)
        known = why.estimate and why.estimate.start is not None
        note(f"job {job_id}: {why.summary}" + f" It starts {start_of(why.estimate)}." * bool(known))
    return await_attempt(client, job, 1)


def _status(job: JobInfo) -> int:
    """As a shell gives it. If the command had none of its own, 1 and the reason."""
    if job.state is JobState.SUCCEEDED:
        return 0
    task = job.attempts[(job.failed_member or 0) - job.gang] if job.attempts else None
    own = task is not None and task.state is AttemptState.FAILED and not task.stop
    if not (task and own and task.exit_code and job.gang == 1):
        note(f"job {job.id} {job.state}: {job.reason}")
    return (task.exit_code or 1) if task and own else 1
