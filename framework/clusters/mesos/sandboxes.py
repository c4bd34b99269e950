"""A task's files, read through its agent, which itself refuses a link that leads out."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from yarl import URL

from framework.clusters.driver import SandboxFile
from framework.clusters.mesos.agent_client import AgentClient
from framework.clusters.paths import check_span, inside_sandbox
from framework.store.files.archives import CHUNK_BYTES
from placement.errors import InputError
from placement.model.records import Attempt
from placement.wire.mesos.command import SECRETS_FILE
from placement.wire.mesos.fields import MALFORMED


class AgentSandboxes:
    def __init__(self, agents: AgentClient) -> None:
        self.framework_id: str | None = None
        self._agents = agents

    async def browse(self, attempt: Attempt, path: str) -> list[SandboxFile]:
        with _from_agent(attempt):
            entries = await self._get(attempt, "browse", path)
            if not entries and await self._is_file(attempt, path):
                raise InputError(f"{path}: not a directory")
            folder = inside_sandbox(path)
            files = [
                SandboxFile(
                    str(folder / _as_name(entry["path"].rpartition("/")[2])),
                    str(entry["mode"]),
                    int(entry["size"]),
                    float(entry["mtime"]),
                )
                for entry in entries
            ]
        return sorted(files, key=lambda file: file.path)

    async def read(self, attempt: Attempt, path: str, offset: int, length: int) -> bytes:
        check_span(offset, length)
        data = b""
        with _from_agent(attempt):
            # An agent returns at most 16 pages at a time.
            while len(data) < length:
                span = {"offset": offset + len(data), "length": length - len(data)}
                piece = _as_bytes((await self._get(attempt, "read", path, **span))["data"])
                if not piece:
                    break
                data += piece
        return data

    async def size(self, attempt: Attempt, path: str) -> int:
        with _from_agent(attempt):
            return int((await self._get(attempt, "read", path, offset=-1))["offset"])

    async def _is_file(self, attempt: Attempt, path: str) -> bool:
        try:
            await self.size(attempt, path)
        except InputError:
            return False
        return True

    @asynccontextmanager
    async def download(
        self, attempt: Attempt, path: str
    ) -> AsyncIterator[tuple[int, AsyncIterator[bytes]]]:
        """A whole file, with its size."""
        if not path.isprintable():  # The agent would put the name in a header as it is.
            size = await self.size(attempt, path)
            starts = range(0, size, CHUNK_BYTES)
            yield size, (await self.read(attempt, path, start, CHUNK_BYTES) for start in starts)
            return
        url = self._url(attempt, "download", path)
        async with self._agents.stream(url, attempt.host) as response:
            is_file = response.status == HTTPStatus.OK
            _check(response.status, b"" if is_file else await response.read(), attempt, path)
            yield response.content_length or 0, response.content.iter_any()

    async def _get(self, attempt: Attempt, verb: str, path: str, **span: int) -> Any:
        status, body = await self._agents.get(self._url(attempt, verb, path, **span), attempt.host)
        _check(status, body, attempt, path)
        return json.loads(body.decode("latin-1"))

    def _url(self, attempt: Attempt, verb: str, path: str, **span: int) -> URL:
        relative = inside_sandbox(path)
        if relative.name == SECRETS_FILE:  # Of a task that has yet to start, or never did.
            raise InputError(f"{path}: no secret is shown")
        if not self.framework_id or not attempt.agent_url:
            raise ConnectionError(f"the address of the sandbox on {attempt.host} is not known")
        # A command's executor has the id of its task.
        sandbox = f"/frameworks/{self.framework_id}/executors/{attempt.task_id}/runs/latest"
        url = URL(attempt.agent_url).with_path(f"/files/{verb}")
        query = urlencode({"path": sandbox / relative, **span}, errors="surrogateescape")
        return URL(f"{url}?{query}", encoded=True)


def _check(status: int, body: bytes, attempt: Attempt, path: str) -> None:
    if status == HTTPStatus.NOT_FOUND:
        raise FileNotFoundError(f"{path}: no such file in the sandbox")
    if status == HTTPStatus.BAD_REQUEST:
        is_directory = b"directory" in body
        raise InputError(f"{path}: {'a directory' if is_directory else 'outside the sandbox'}")
    if status != HTTPStatus.OK:
        raise ConnectionError(f"{attempt.host} answered HTTP {status}")


def _as_bytes(text: str) -> bytes:
    """Agents put a file's bytes into JSON as they are, whatever their encoding."""
    return text.encode("latin-1")


def _as_name(text: str) -> str:
    return _as_bytes(text).decode(errors="surrogateescape")


@contextmanager
def _from_agent(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MALFORMED:
        raise ConnectionError(f"{attempt.host} gave an answer that is not an agent's") from None
