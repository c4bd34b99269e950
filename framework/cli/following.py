"""Copies a job's files to our own output, as they grow."""

import codecs
import re
import time
from collections.abc import Mapping
from typing import TextIO

from framework.cli.printing import note, plain
from framework.client import ApiError, Client
from placement.errors import InputError
from placement.model.lifecycle import JOB_ENDS

_CHUNK_BYTES = 2**20
_POLL_SECONDS = 0.5
_HARMLESS = re.compile(r"([\n\t\r]|\x1b\[[0-9;]*m)")
"""White space, and changes of colour."""


class _Copy:
    """Of one file. A pipe gets its very bytes, and a terminal nothing that could steer it."""

    def __init__(self, path: str, output: TextIO) -> None:
        self._path = path
        self._output = output
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def catch_up(self, client: Client, job_id: str, attempt: int, *, missing_ok: bool) -> None:
        try:
            while data := client.read(job_id, self._path, attempt, self._offset, _CHUNK_BYTES):
                self._offset += len(data)
                self._write(data)
        except ApiError as error:
            if error.status != 404 or not missing_ok:
                raise

    def _write(self, data: bytes) -> None:
        if self._output.isatty():
            parts = _HARMLESS.split(self._decoder.decode(data))
            parts[::2] = map(plain, parts[::2])
            self._output.write("".join(parts))
        else:
            self._output.buffer.write(data)
        self._output.flush()


def copy_files(
    client: Client, job_id: str, outputs: Mapping[str, TextIO], attempt: int | None, follow: bool
) -> None:
    """Copy one attempt's files. Following with no attempt named goes on to the later ones."""
    job = client.job(job_id)
    number = attempt or len(job.attempts) or 1
    if not (_has_attempt(client, job_id, number) if follow else job.attempts):
        lack = f"had no attempt {number}" if attempt else "not started, so it has no logs"
        raise InputError(f"job {job_id} has {lack}; `offerpack why {job_id}` says why")
    while True:
        copies = [_Copy(path, output) for path, output in outputs.items()]
        while follow and _is_live(client, job_id, number):
            for copy in copies:
                copy.catch_up(client, job_id, number, missing_ok=True)
            time.sleep(_POLL_SECONDS)
        for copy in copies:
            copy.catch_up(client, job_id, number, missing_ok=follow)
        number += 1
        if not follow or attempt or not _has_attempt(client, job_id, number):
            return
        note(f"-- attempt {number}")


def _has_attempt(client: Client, job_id: str, number: int) -> bool:
    """Wait until the job makes that attempt, or ends without it."""
    while len((job := client.job(job_id)).attempts) < number and job.state not in JOB_ENDS:
        time.sleep(_POLL_SECONDS)
    return len(job.attempts) >= number


def _is_live(client: Client, job_id: str, number: int) -> bool:
    return any(one.outcome is None for one in client.job(job_id).attempts[number - 1 : number])
