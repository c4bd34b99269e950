"""A task's files on this machine."""

import asyncio
import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from framework.clusters.driver import SandboxFile
from framework.clusters.paths import check_span, inside_sandbox
from placement.errors import InputError
from placement.model.records import Attempt


class LocalSandboxes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def browse(self, attempt: Attempt, path: str) -> list[SandboxFile]:
        return await asyncio.to_thread(self._browse, attempt, path)

    async def read(self, attempt: Attempt, path: str, offset: int, length: int) -> bytes:
        check_span(offset, length)
        return await asyncio.to_thread(self._read, attempt, path, offset, length)

    async def size(self, attempt: Attempt, path: str) -> int:
        with self._open(attempt, path) as file:
            return os.fstat(file.fileno()).st_size

    def _browse(self, attempt: Attempt, path: str) -> list[SandboxFile]:
        files = []
        with self._locate(attempt, path) as folder:
            if folder.exists() and not folder.is_dir():
                raise InputError(f"{path}: not a directory")
            for entry in sorted(folder.iterdir()):
                name = inside_sandbox(path) / os.fsencode(entry.name).decode(errors="replace")
                with suppress(FileNotFoundError):  # The task has just removed it.
                    found = entry.lstat()
                    mode = stat.filemode(found.st_mode)
                    files.append(SandboxFile(str(name), mode, found.st_size, found.st_mtime))
        return files

    def _read(self, attempt: Attempt, path: str, offset: int, length: int) -> bytes:
        with self._open(attempt, path) as file:
            left = os.fstat(file.fileno()).st_size - offset
            return os.pread(file.fileno(), min(length, left), offset) if left > 0 else b""

    @contextmanager
    def _open(self, attempt: Attempt, path: str) -> Iterator[BinaryIO]:
        def opener(name: str, flags: int) -> int:
            # Opening a named pipe would otherwise wait for a writer.
            return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)

        with self._locate(attempt, path) as target, open(target, "rb", opener=opener) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise InputError(f"{path}: not a plain file")
            yield file

    @contextmanager
    def _locate(self, attempt: Attempt, path: str) -> Iterator[Path]:
        """Also words the system's errors, which would show where the state folder is."""
        sandbox = Path(os.path.realpath(self._folder), attempt.task_id)
        target = Path(os.path.realpath(sandbox / inside_sandbox(path)))
        if not target.is_relative_to(sandbox):
            raise InputError(f"{path}: outside the sandbox")
        try:
            yield target
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR):
                raise FileNotFoundError(f"{path}: no such file in the sandbox") from None
            raise InputError(f"{path}: {error.strerror}") from None
