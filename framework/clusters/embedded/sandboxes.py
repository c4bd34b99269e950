"""A task's files on this machine."""

import asyncio
import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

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
        with self.opened(attempt, path) as file:
            return _size(file, path)

    @contextmanager
    def opened(self, attempt: Attempt, path: str) -> Iterator[int]:
        """Also words the system's errors, which would show where the state folder is."""
        sandbox = Path(os.path.realpath(self._folder), attempt.task_id)
        target = Path(os.path.realpath(sandbox / inside_sandbox(path)))
        if not target.is_relative_to(sandbox):
            raise InputError(f"{path}: outside the sandbox")
        try:
            with ExitStack() as held:
                # Step by step, since the task may meanwhile put a link in place of any of them.
                entry = held.enter_context(open_entry(None, str(sandbox)))
                for name in target.relative_to(sandbox).parts:
                    entry = held.enter_context(open_entry(entry, name))
                yield entry
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR):
                raise FileNotFoundError(f"{path}: no such file in the sandbox") from None
            raise InputError(f"{path}: {error.strerror}") from None

    def _browse(self, attempt: Attempt, path: str) -> list[SandboxFile]:
        files = []
        with self.opened(attempt, path) as folder:
            if not stat.S_ISDIR(os.fstat(folder).st_mode):
                raise InputError(f"{path}: not a directory")
            for entry in sorted(os.listdir(folder)):
                name = inside_sandbox(path) / entry
                with suppress(FileNotFoundError):  # The task has just removed it.
                    found = os.lstat(entry, dir_fd=folder)
                    mode = stat.filemode(found.st_mode)
                    files.append(SandboxFile(str(name), mode, found.st_size, found.st_mtime))
        return files

    def _read(self, attempt: Attempt, path: str, offset: int, length: int) -> bytes:
        with self.opened(attempt, path) as file:
            left = _size(file, path) - offset
            return os.pread(file, min(length, left), offset) if left > 0 else b""


@contextmanager
def open_entry(folder: int | None, name: str) -> Iterator[int]:
    """Never through a link, and without waiting for a named pipe's writer."""
    entry = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        found = os.fstat(entry)
        is_linked = folder is not None and stat.S_ISREG(found.st_mode) and found.st_nlink > 1
        # A hard link may be to a file that the server can read and the task cannot.
        if is_linked and found.st_uid != os.fstat(folder or 0).st_uid and not found.st_mode & 0o004:
            raise PermissionError(errno.EACCES, "it is a hard link to another account's file")
        yield entry
    finally:
        os.close(entry)


def _size(file: int, path: str) -> int:
    found = os.fstat(file)
    if stat.S_ISDIR(found.st_mode):
        raise InputError(f"{path}: Is a directory")
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{path}: not a plain file")
    return found.st_size
