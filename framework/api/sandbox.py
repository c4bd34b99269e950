"""The files of one attempt, for its owner or the operator."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fastapi.responses import StreamingResponse

from framework.api.access import Context
from framework.api.schemas.fields import MAX_OFFSET
from framework.clusters.driver import SandboxFile
from framework.clusters.paths import GoneError
from framework.service.errors import NotFoundError, UnavailableError
from framework.service.outputs import WithOutputs
from placement.model.records import JobRecord

CHUNK_BYTES = 2**20


class Bytes(StreamingResponse):
    """Never a type that a browser would render."""

    media_type = "application/octet-stream"


SENDS_BYTES: dict[str, Any] = {
    # With `Bytes` here, OpenAPI would say that the route's errors are bytes too.
    "response_class": StreamingResponse,
    "responses": {200: {"content": {Bytes.media_type: {}}}},
}
"""The options of a route that answers with `Bytes`."""


class Sandbox:
    def __init__(
        self, context: Context, record: JobRecord, number: int | None = None, member: int = 0
    ) -> None:
        """`number` counts the job's attempts from 1. The default is the latest."""
        context.caller.require_owner([record])
        job, tries = record.job, record.tries
        if job.workload:
            pod = job.workload.pods[min(member, job.gang - 1)].name
            raise NotFoundError(f"job {job.id} is a pod; use `kubectl logs -n {job.user} {pod}`")
        if not tries:
            raise NotFoundError(f"job {job.id} has not started, so it has no files")
        if number and number > len(tries):
            raise NotFoundError(f"job {job.id} has had no attempt {number}")
        if member >= job.gang:
            raise NotFoundError(f"job {job.id} has no member {member}; its last is {job.gang - 1}")
        self._attempt = tries[(number or len(tries)) - 1][member]
        self._files = context.service.sandboxes
        if job.outputs:
            self._files = WithOutputs(self._files, context.service.depot, record)

    async def browse(self, path: str) -> list[SandboxFile]:
        with self._explaining(path):
            files = await self._files.browse(self._attempt, path)
        return [replace(file, path=_as_unicode(file.path)) for file in files]

    async def size(self, path: str) -> int:
        with self._explaining(path):
            return await self._files.size(self._attempt, path)

    async def read(self, path: str, offset: int, length: int) -> bytes:
        """At most a chunk, however much is asked for."""
        with self._explaining(path):
            return await self._files.read(self._attempt, path, offset, min(length, CHUNK_BYTES))

    async def download(self, path: str, offset: int = 0, length: int = MAX_OFFSET) -> Bytes:
        """A negative offset counts from the end."""
        size = await self.size(path)
        start = max(0, size + offset) if offset < 0 else offset
        end = min(size, start + length)
        # Read before the status is sent, so that a file that cannot be read gets an error.
        first = await self.read(path, start, max(0, end - start))
        return Bytes(self._stream(path, first, start, end), headers={"X-File-Size": str(size)})

    async def _stream(self, path: str, chunk: bytes, start: int, end: int) -> AsyncIterator[bytes]:
        while chunk:
            yield chunk
            start += len(chunk)
            chunk = await self.read(path, start, end - start) if start < end else b""

    @contextmanager
    def _explaining(self, path: str) -> Iterator[None]:
        attempt = self._attempt
        try:
            yield
        except GoneError as error:
            raise NotFoundError(f"cannot read {path!r} of {attempt.task_id}: {error}") from None
        except FileNotFoundError:
            raise NotFoundError(f"the sandbox of {attempt.task_id} has no {path!r}") from None
        except ConnectionError as error:
            raise UnavailableError(f"cannot read files on {attempt.host}: {error}") from None


def _as_unicode(name: str) -> str:
    """A file's name is any bytes, which JSON cannot hold."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
