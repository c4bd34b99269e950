"""Copies a job's files to our own output, as they grow."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TextIO

import click

from framework.cli.printing import note
from framework.cli.terminal import TerminalText
from placement.errors import InputError
from placement.model.lifecycle import JOB_ENDS

if TYPE_CHECKING:
    from framework.api.schemas.jobs import AttemptInfo, JobInfo
    from framework.client import Client

_CHUNK_BYTES = 2**20
_LONGEST_LINE = 2**16
_POLL_SECONDS = 0.5
_LAST_READ_SECONDS = 5


class _Copy:
    """Of one file. A pipe gets its very bytes, and a terminal nothing that could steer it."""

    def __init__(self, task: AttemptInfo, path: str, output: TextIO, label: str) -> None:
        self._task = task
        self._path = path
        self._output = output
        self._label = f"[{label}] ".encode() if label else b""
        self._terminal = TerminalText() if output.isatty() else None
        self._offset = 0
        self._line = b""
        self._missing = ""
        """Why the last read found no file."""

    def catch_up(self, client: Client, job_id: str, *, missing_ok: bool) -> None:
        from framework.client import ApiError

        number, member, self._missing = self._task.number, self._task.member, ""
        try:
            while data := client.read(
                job_id, self._path, number, self._offset, _CHUNK_BYTES, member
            ):
                self._offset += len(data)
                self._write(data)
        except ApiError as error:
            if error.status != 404 or not missing_ok:
                raise
            self._missing = str(error)

    def finish(self) -> None:
        self._write(b"", final=True)
        if self._missing:
            note(f"{self._label.decode()}{self._missing}")

    def _write(self, data: bytes, *, final: bool = False) -> None:
        if self._label:  # Whole lines only, or the members' lines would run into each other.
            *lines, self._line = (self._line + data).split(b"\n")
            if self._line and (final or len(self._line) > _LONGEST_LINE):
                lines, self._line = [*lines, self._line], b""
            data = b"".join(self._label + line + b"\n" for line in lines)
        if self._terminal:
            self._output.write(self._terminal.render(data, final=final))
        else:
            self._output.buffer.write(data)
        self._output.flush()


def copy_files(
    client: Client,
    job_id: str,
    outputs: Mapping[str, TextIO],
    *,
    follow: bool,
    attempt: int | None = None,
    member: int | None = None,
) -> None:
    """Copy one attempt's files, of every member unless one is named."""
    job = client.job(job_id)
    if member is not None and member >= job.gang:
        raise InputError(f"job {job_id} has no member {member}; its last is {job.gang - 1}")
    number = attempt or (job.attempts[-1].number if job.attempts else 1)
    if follow:
        job = await_attempt(client, job, number)
    if not _tasks(job, number):
        lack = f"had no attempt {number}" if attempt else "not started, so it has no logs"
        raise InputError(f"job {job_id} has {lack}; `offerpack why {job_id}` says why")
    if follow:
        _, failure = follow_attempts(client, job, outputs, number, member, onward=not attempt)
        if failure:
            raise click.ClickException(failure)
        return
    for copy in _copies(job, number, outputs, member):
        copy.catch_up(client, job_id, missing_ok=job.gang > 1 and member is None)
        copy.finish()


def copy_files_of_many(
    client: Client, jobs: Iterable[JobInfo], outputs: Mapping[str, TextIO]
) -> None:
    """Of each one's latest attempt, every line with its index. One that is gone stops no other."""
    from framework.client import ApiError

    for job in jobs:
        label = job.id if job.array_index is None else str(job.array_index)
        if not job.attempts:
            note(f"[{label}] never started" + f": {job.reason}" * bool(job.reason))
            continue
        try:
            for copy in _copies(job, job.attempts[-1].number, outputs, None, label):
                copy.catch_up(client, job.id, missing_ok=job.gang > 1)
                copy.finish()
        except ApiError as error:
            if error.status not in (404, 503):
                raise
            note(f"[{label}] cannot be read: {error}")


def follow_attempts(
    client: Client,
    job: JobInfo,
    outputs: Mapping[str, TextIO],
    number: int,
    member: int | None = None,
    *,
    onward: bool = True,
) -> tuple[JobInfo, str | None]:
    """Copy that attempt until it ends, and if `onward` the later ones.

    Returns the job by then, and why the end of the last output could not be read, if so.
    """
    while True:
        copies = _copies(job, number, outputs, member)
        while not all(task.outcome for task in _tasks(job, number)):
            _try_copying(client, job.id, copies, seconds=0)
            job = _a_moment_later(client, job)
        failure = _try_copying(client, job.id, copies, _LAST_READ_SECONDS)
        for copy in copies:
            copy.finish()
        number += 1
        if not onward or not _tasks(job := await_attempt(client, job, number), number):
            return job, failure
        if failure:
            note(failure)
        note(f"-- attempt {number}")


def await_attempt(client: Client, job: JobInfo, number: int) -> JobInfo:
    """The job, once it has made that attempt or has ended without it."""
    while not _tasks(job, number) and job.state not in JOB_ENDS:
        job = _a_moment_later(client, job, seconds=5)
    return job


def _try_copying(client: Client, job_id: str, copies: list[_Copy], seconds: float) -> str | None:
    """A host that is lost must not end the following, since its job may go on elsewhere."""
    from framework.client import ApiError, UnreachableError

    failure = None
    with client.patient_until(time.monotonic() + seconds):
        for copy in copies:
            try:
                copy.catch_up(client, job_id, missing_ok=True)
            except (ApiError, UnreachableError) as error:
                if isinstance(error, ApiError) and error.status != 503:
                    raise
                failure = f"some output may be missing: {error}"
    return failure


def _a_moment_later(client: Client, job: JobInfo, seconds: float = _POLL_SECONDS) -> JobInfo:
    client.changes({job.id: job.state}, seconds)
    return client.job(job.id)


def _copies(
    job: JobInfo, number: int, outputs: Mapping[str, TextIO], member: int | None, label: str = ""
) -> list[_Copy]:
    ranked = job.gang > 1 and member is None
    return [
        _Copy(task, path, output, f"{label} {task.member}".lstrip() if ranked else label)
        for task in _tasks(job, number)
        if member in (None, task.member)
        for path, output in outputs.items()
    ]


def _tasks(job: JobInfo, number: int) -> list[AttemptInfo]:
    return [task for task in job.attempts if task.number == number]
