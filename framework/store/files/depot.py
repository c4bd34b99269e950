"""Users' uploads and jobs' outputs: the file store's archives, and the database's list of them."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple, TypeVar
from uuid import uuid4

from sqlalchemy import Connection

from framework.store.errors import DeposedError, StoreError
from framework.store.files import catalog
from framework.store.files.archives import END, Contents, Stream
from framework.store.files.file_store import WRITERS, FileStore
from framework.store.files.settings import FilesSettings
from framework.store.store import Store
from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.records import Attempt

_log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_UNUSED_SECONDS = 86400
"""How long an upload waits for a job to name it."""


class Output(NamedTuple):
    key: str
    task_id: str
    contents: Contents


class Depot:
    """Methods raise `ConnectionError` for what may pass, and `FileNotFoundError`."""

    def __init__(self, store: Store, files: FileStore, settings: FilesSettings) -> None:
        self.files = files
        self.settings = settings
        self._store = store
        # So that no number of slow uploads can hold up an output.
        self._uploading = asyncio.Semaphore(WRITERS // 2)
        self._keeping = asyncio.Semaphore(WRITERS // 2)

    async def has_upload(self, owner: str, digest: str) -> bool:
        """If so, it now stays for long enough that a job can name it."""
        key = await self._write(partial(catalog.use, owner=owner, digest=digest, now=time.time()))
        return key is not None and await self.files.has(key)

    async def add_upload(self, owner: str, digest: str, archive: AsyncIterable[bytes]) -> None:
        """Raises `InputError`."""
        row = catalog.Row(f"upload-{uuid4().hex}.tar", owner, digest=digest)
        async with self._uploading:
            held, most = await self._read(catalog.uploaded, owner), self.settings.max_uploads
            if held >= most * 2**20:
                raise InputError(
                    f"{owner}'s uploads have reached files.max_uploads, which is {most:,g} MB; "
                    "each is deleted with the last job that names it"
                )
            await self._add(row, _verified(archive, digest), self.settings.max_upload, (".",))

    async def keep_output(self, job: Job, attempt: Attempt, archive: AsyncIterable[bytes]) -> None:
        """In place of the member's last. Raises `InputError`."""
        key = f"output-{job.id}-{uuid4().hex}.tar"
        row = catalog.Row(key, job.user, None, job.id, attempt.member, attempt.task_id)
        async with self._keeping:
            await self._add(row, archive, self.settings.max_output, job.outputs)

    async def has_output(self, job: Job, attempt: Attempt) -> bool:
        found = await self._read(catalog.output, job.id, attempt.member)
        return found is not None and found[1] == attempt.task_id

    async def output(self, job_id: str, member: int) -> Output | None:
        if found := await self._read(catalog.output, job_id, member):
            try:
                return Output(*found, await self.files.contents(found[0]))
            except FileNotFoundError:  # A restored store may name one that was since replaced.
                _log.warning("the outputs of task %s are missing from the file store", found[1])
        return None

    async def inputs(self, job: Job, member: int) -> Stream:
        """One archive of the job's upload, with its last outputs in place of what is there."""
        output = await self.output(job.id, member) if job.outputs else None
        parts = [(output.key, output.contents.spans())] if output else []
        if job.upload:
            key = await self._read(catalog.upload, job.user, job.upload)
            if key is None:
                raise FileNotFoundError("it is missing from the file store")
            upload = await self.files.contents(key)
            replaced = (job.outputs, output.contents) if output else ()
            parts.append((key, await asyncio.to_thread(upload.spans, *replaced)))

        async def chunks() -> AsyncIterator[bytes]:
            for key, spans in parts:
                async for chunk in self.files.read(key, spans):
                    yield chunk
            yield END

        return Stream(sum(len(span) for _, spans in parts for span in spans) + len(END), chunks())

    async def prune(self) -> None:
        """Delete what no job has, such as the files of jobs that were pruned."""
        since = time.time() - _UNUSED_SECONDS
        while keys := await self._read(catalog.unwanted, since):
            condemn = partial(catalog.condemn, keys=keys, unused_since=since)
            await self._delete(await self._write(condemn))

    async def _add(
        self, row: catalog.Row, archive: AsyncIterable[bytes], limit: float, only: Collection[str]
    ) -> None:
        await self._write(partial(catalog.begin, row=row, now=time.time()))
        try:
            size = await self.files.write(row.key, archive, int(limit * 2**20), only)
        except Exception:
            with suppress(ConnectionError):  # Then it is pruned later.
                await self._delete([row.key])
            raise
        replaced = await self._write(partial(catalog.finish, row=row, size=size))
        with suppress(ConnectionError):
            await self._delete(replaced)

    async def _delete(self, keys: Collection[str]) -> None:
        for key in keys:
            await self.files.delete(key)
        if keys:
            await self._write(partial(catalog.forget, keys=keys))

    async def _read(self, query: Callable[..., _Result], *arguments: object) -> _Result:
        async with self._database():
            return await self._store.read(query, *arguments)

    async def _write(self, change: Callable[[Connection], _Result]) -> _Result:
        async with self._database():
            return await self._store.write(change)

    @asynccontextmanager
    async def _database(self) -> AsyncIterator[None]:
        try:
            async with self._store.time_limit():
                yield
        except (DeposedError, StoreError) as error:
            raise ConnectionError(f"the store failed: {error}") from error


async def _verified(archive: AsyncIterable[bytes], digest: str) -> AsyncIterator[bytes]:
    found = hashlib.sha256()
    async for chunk in archive:
        found.update(chunk)
        yield chunk
    if found.hexdigest() != digest:
        raise InputError(f"its SHA-256 is {found.hexdigest()}")
