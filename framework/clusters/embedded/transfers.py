"""A task's archive goes into its folder, where its fetcher awaits it. Outputs are read in place."""

import asyncio
import os
import stat
import tarfile
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from framework.clusters.embedded.sandboxes import LocalSandboxes, open_entry
from framework.clusters.embedded.tasks import INPUTS, SANDBOXES, TASKS
from framework.clusters.transfers import Transfers
from framework.store.files.archives import CHUNK_BYTES, END, LOGS, Stream, header, padding
from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.records import Attempt


class LocalTransfers(Transfers):
    def __init__(self, root: Path, sandboxes: LocalSandboxes) -> None:
        self._root = root
        self._sandboxes = sandboxes

    async def awaits_inputs(self, attempt: Attempt) -> bool:
        return not self._inputs(attempt).exists()

    async def fill(self, attempt: Attempt, inputs: Stream) -> None:
        draft = self._inputs(attempt).with_suffix(".new")
        with draft.open("wb") as file:
            async for chunk in inputs.chunks:
                await asyncio.to_thread(file.write, chunk)
        draft.replace(self._inputs(attempt))

    async def pack(self, job: Job, attempt: Attempt) -> AsyncIterator[bytes]:
        inputs = self._inputs(attempt)
        if not inputs.exists() or inputs.stat().st_size:  # The fetcher empties it when done.
            raise FileNotFoundError("its command had not begun")
        if not (self._root / SANDBOXES / attempt.task_id).exists():
            raise FileNotFoundError("its sandbox has gone")
        return _in_a_thread(self._archive(job, attempt))

    def _inputs(self, attempt: Attempt) -> Path:
        return self._root / TASKS / attempt.task_id / INPUTS

    def _archive(self, job: Job, attempt: Attempt) -> Iterator[bytes]:
        for path in map(PurePosixPath, job.outputs):
            with (
                suppress(FileNotFoundError),
                self._sandboxes.opened(attempt, str(path.parent)) as up,
            ):
                for name in [path.name] if path.name else sorted({*os.listdir(up)} - {*LOGS}):
                    yield from _members(up, path.parent / name)
        yield END


def _members(folder: int, path: PurePosixPath) -> Iterator[bytes]:
    """No link is followed, since the server may be root."""
    found = os.stat(path.name, dir_fd=folder, follow_symlinks=False)
    member = tarfile.TarInfo(str(path))
    member.mode, member.mtime = stat.S_IMODE(found.st_mode), int(found.st_mtime)
    if stat.S_ISLNK(found.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path.name, dir_fd=folder)
        yield header(member)
    elif stat.S_ISDIR(found.st_mode):
        member.type = tarfile.DIRTYPE
        yield header(member)
        with open_entry(folder, path.name) as inner:
            for name in sorted(os.listdir(inner)):
                with suppress(FileNotFoundError):
                    yield from _members(inner, path / name)
    elif stat.S_ISREG(found.st_mode):
        with open_entry(folder, path.name) as file:
            left = member.size = found.st_size
            yield header(member)
            while left:
                if not (chunk := os.read(file, min(left, CHUNK_BYTES))):
                    raise InputError(f"{path} changed while it was read")
                left -= len(chunk)
                yield chunk
            yield padding(member.size)


async def _in_a_thread(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    def gather() -> bytes:
        chunk = bytearray()
        for piece in pieces:
            chunk += piece
            if len(chunk) >= CHUNK_BYTES:
                break
        return bytes(chunk)

    while chunk := await asyncio.to_thread(gather):
        yield chunk
