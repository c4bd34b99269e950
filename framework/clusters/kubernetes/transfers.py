"""Files go into a pod, and outputs come out of it, through commands that we run there."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import TypeVar

from framework.clusters.kubernetes.api import Api
from framework.clusters.kubernetes.processes import PodProcess, run_in
from framework.clusters.transfers import Transfers
from framework.store.files.archives import Stream
from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.records import Attempt
from placement.wire.kubernetes import files
from placement.wire.kubernetes.command import STOPPED_STATUSES
from placement.wire.kubernetes.names import CONTAINER, KEEPER
from placement.wire.kubernetes.pods import TaskPod

_Result = TypeVar("_Result")

_SILENCE_SECONDS = 120
_SIGNAL_SECONDS = 5
_LAST_WORDS_BYTES = 500


class PodTransfers(Transfers):
    def __init__(self, api: Api, pod_of: Callable[[str], TaskPod | None]) -> None:
        """`pod_of` raises `ConnectionError` between sessions."""
        self._api = api
        self._pod_of = pod_of

    @property
    def outputs_go_with_task(self) -> bool:
        return True

    def execute(
        self, attempt: Attempt, command: Sequence[str], terminal: bool
    ) -> AbstractAsyncContextManager[PodProcess]:
        return self._script(attempt, CONTAINER, 'exec "$@"', *command, terminal=terminal)

    async def awaits_inputs(self, attempt: Attempt) -> bool:
        return not await self._run(attempt, CONTAINER, files.IS_FILLED)

    async def fill(self, attempt: Attempt, inputs: Stream) -> None:
        async with self._script(attempt, CONTAINER, files.UNPACK, str(inputs.size)) as process:
            ending = asyncio.create_task(_outcome(process))
            try:
                async for chunk in inputs.chunks:
                    if ending.done():
                        break
                    with suppress(ConnectionResetError):  # Its end says why.
                        await _soon(process.write(chunk))
                await _soon(ending)
            finally:
                ending.cancel()
                await asyncio.gather(ending, return_exceptions=True)
        await self._run(attempt, CONTAINER, files.START)

    async def pack(self, job: Job, attempt: Attempt) -> AsyncIterator[bytes]:
        if not (pod := self._pod(attempt)):
            raise FileNotFoundError("its pod ended first")
        # A kubelet does not report a container's end while it is stopping another.
        seconds = 0 if pod.outlived else (pod.grace or 0) + _SIGNAL_SECONDS
        if not await self._run(attempt, KEEPER, files.AWAIT_THE_END, seconds):
            raise FileNotFoundError("its command had not begun")
        return self._archive(job, attempt)

    async def release(self, attempt: Attempt) -> None:
        if self._pod(attempt):
            async with self._script(attempt, KEEPER, files.RELEASE) as process:
                with suppress(InputError):  # It may go with its container.
                    await _soon(_outcome(process))

    async def _archive(self, job: Job, attempt: Attempt) -> AsyncIterator[bytes]:
        mark = secrets.token_hex(16)
        trailer, tail, errors = re.compile(rf"{mark} (\d+)\n$".encode()), b"", b""
        async with self._script(attempt, KEEPER, files.PACK, mark, *job.outputs) as process:
            output = process.output()
            while not (end := trailer.search(tail)):
                channel, data = await _soon(anext(output, (0, b"")))
                if channel == 1:
                    tail = (tail + data[-64:])[-64:]
                    yield data
                elif channel:
                    errors = (errors + data)[-_LAST_WORDS_BYTES:]
                else:
                    raise ConnectionError("its pod was stopped meanwhile")
            await process.write(b"\n")
        _check(int(end[1]), errors)

    async def _run(self, attempt: Attempt, container: str, script: str, seconds: int = 0) -> bool:
        """False if the task's command has not been let start."""
        async with self._script(attempt, container, script, str(seconds)) as process:
            return await _soon(_outcome(process), seconds)

    def _script(
        self, attempt: Attempt, container: str, script: str, *words: str, terminal: bool = False
    ) -> AbstractAsyncContextManager[PodProcess]:
        if not (pod := self._pod(attempt)):
            raise ConnectionError("its pod has ended")
        command = ["/bin/sh", "-c", script, "offerpack", *words]
        return run_in(self._api, pod.name, container, command, terminal=terminal)

    def _pod(self, attempt: Attempt) -> TaskPod | None:
        pod = self._pod_of(attempt.task_id)
        return pod if pod and (pod.outlived or not pod.ending) else None


async def _outcome(process: PodProcess) -> bool:
    errors = b""
    async for _, data in process.output():
        errors = (errors + data)[-_LAST_WORDS_BYTES:]
    if process.status != files.NOT_FILLED:
        _check(process.status, errors)
    return not process.status


def _check(status: int, errors: bytes) -> None:
    if status in STOPPED_STATUSES:
        raise ConnectionError("its pod was stopped meanwhile")
    if status:
        words = " ".join(errors.decode(errors="replace").split()) or f"status {status}"
        raise InputError(f"its image's `sh`, `head` or `tar` failed: {words}")


async def _soon(step: Awaitable[_Result], seconds: float = 0) -> _Result:
    try:
        return await asyncio.wait_for(step, seconds + _SILENCE_SECONDS)
    except TimeoutError:
        raise ConnectionError("its pod does not answer") from None
