"""Archives in any file system that fsspec reaches, each with its contents in a file beside it."""

import asyncio
import json
import os
import shutil
import socket
from collections.abc import AsyncIterable, AsyncIterator, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from framework.store.files.archives import CHUNK_BYTES, END, Contents, TarMember, rewrite, too_large
from placement.errors import InputError

WRITERS = 32

_CONTENTS = ".json"
_BLOCK_BYTES = 16 * 2**20  # S3 takes 10,000 parts.
_SPARE_BYTES = 2**30


class FileStore:
    """Methods raise `FileNotFoundError`, or `ConnectionError` for what may pass."""

    def __init__(self, url: str | None, state: Path) -> None:
        """Nothing is contacted or written yet. Raises `InputError`."""
        try:
            self._files, self._root = fsspec.url_to_fs(
                url or str(state / "files"), use_listings_cache=False
            )
        except (ImportError, OSError, TypeError, ValueError) as error:
            raise InputError(f"files.url: {error}") from None
        self._is_local = isinstance(self._files, LocalFileSystem)
        # Its own threads, since a copy can take an hour.
        self._writers = ThreadPoolExecutor(WRITERS, "file-writer")
        self._readers = ThreadPoolExecutor(8, "file-reader")
        self._contents = lru_cache(8)(self._read_contents)

    async def write(
        self, key: str, archive: AsyncIterable[bytes], max_bytes: int, only: Collection[str]
    ) -> int:
        """Returns its size. Raises `InputError` for one that is unsafe, broken or too large."""
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        writing = loop.run_in_executor(self._writers, self._write, key, theirs, max_bytes, only)
        unread = 2 * max_bytes + CHUNK_BYTES  # Some of it may be passed over.
        try:
            async for chunk in archive:
                if (unread := unread - len(chunk)) < 0:
                    raise too_large(max_bytes)
                try:
                    await loop.sock_sendall(ours, chunk)
                except ConnectionError:  # The writer has given up, and says why.
                    break
                await asyncio.sleep(0)
        finally:
            ours.close()
            await asyncio.gather(writing, return_exceptions=True)
        return writing.result()

    async def contents(self, key: str) -> Contents:
        return await asyncio.wrap_future(self._readers.submit(self._contents, key))

    async def read(self, key: str, spans: Sequence[range]) -> AsyncIterator[bytes]:
        for span in spans:
            for start in span[:: 4 * CHUNK_BYTES]:
                part = range(start, min(start + 4 * CHUNK_BYTES, span.stop))
                yield await asyncio.wrap_future(self._readers.submit(self._read, key, part))

    async def has(self, key: str) -> bool:
        try:
            await asyncio.wrap_future(self._readers.submit(self._read, key, range(len(END))))
        except FileNotFoundError:
            return False
        return True

    async def delete(self, key: str) -> None:
        await asyncio.wrap_future(self._readers.submit(self._delete, key))

    def _write(self, key: str, pipe: socket.socket, max_bytes: int, only: Collection[str]) -> int:
        with pipe, pipe.makefile("rb", CHUNK_BYTES) as source, _failures():
            with self._create(key) as file:
                target = _Sparing(file, self._root) if self._is_local else file
                members = rewrite(cast(IO[bytes], source), target, max_bytes, only)
                size = file.tell()
            while source.read(CHUNK_BYTES):  # Its sender may have an error still to tell.
                pass
            with self._create(key + _CONTENTS) as file:
                file.write(json.dumps(members).encode())
        return size

    @contextmanager
    def _create(self, key: str) -> Iterator[IO[bytes]]:
        if self._is_local:
            Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
        else:
            self._files.makedirs(self._root, exist_ok=True)
        with self._files.open(f"{self._root}/{key}", "wb", block_size=_BLOCK_BYTES) as file:
            if self._is_local:
                os.fchmod(file.fileno(), 0o600)
            yield file
            if self._is_local:
                file.flush()
                os.fsync(file.fileno())

    def _read_contents(self, key: str) -> Contents:
        with _failures():
            rows = json.loads(self._files.cat_file(f"{self._root}/{key}{_CONTENTS}"))
            return Contents(map(TarMember._make, rows))

    def _read(self, key: str, part: range) -> bytes:
        with _failures():
            data: bytes = self._files.cat_file(
                f"{self._root}/{key}", start=part.start, end=part.stop
            )
        if len(data) != len(part):
            raise FileNotFoundError(f"the file store has only part of {key}")
        return data

    def _delete(self, key: str) -> None:
        for name in (key, key + _CONTENTS):
            with suppress(FileNotFoundError), _failures():
                self._files.rm_file(f"{self._root}/{name}")


class _Sparing:
    """Never fills the disk, which the database may share."""

    def __init__(self, file: IO[bytes], folder: str) -> None:
        self._file = file
        self._folder = folder
        self._check_at = 0

    def write(self, data: bytes) -> None:
        if self._file.tell() >= self._check_at:
            self._check_at += _BLOCK_BYTES
            if shutil.disk_usage(self._folder).free < _SPARE_BYTES:
                raise ConnectionError("its disk has under 1 GB free")
        self._file.write(data)


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise FileNotFoundError("it is missing from the file store") from None
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        cause = getattr(error, "strerror", None) or error
        raise ConnectionError(f"the file store failed: {cause}") from error
