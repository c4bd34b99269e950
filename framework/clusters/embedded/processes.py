"""A command beside a task: in its sandbox, with its variables and under its account."""

import asyncio
import os
import subprocess
import termios
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from framework.clusters.embedded.tasks import POLL_SECONDS, LocalTask
from placement.errors import InputError
from placement.model.records import Attempt

_PLAIN = ("/bin/sh", "-c", 'exec "$@"', "offerpack")
# The leader of a session makes a terminal its own by opening it.
_ON_A_TERMINAL = ("/bin/sh", "-c", 'export TERM="${TERM:-xterm}"; exec "$@" <>"$0" >&0 2>&0')
_CHUNK_BYTES = 2**16


@asynccontextmanager
async def execute(
    root: Path, attempt: Attempt, command: Sequence[str], terminal: bool
) -> AsyncIterator["_Process"]:
    task = LocalTask(root, attempt.task_id)
    with ExitStack() as held:
        try:
            process = _Process(task, command, terminal, held)
        except FileNotFoundError:
            raise InputError("its task has just ended") from None
        except OSError as error:
            raise InputError(f"cannot start the command: {error.strerror}") from None
        watching = asyncio.create_task(process.end_with_task())
        try:
            yield process
        finally:
            watching.cancel()
            await process.end()


class _Process:
    def __init__(
        self, task: LocalTask, command: Sequence[str], terminal: bool, held: ExitStack
    ) -> None:
        account = task.account()
        self._task, self._terminal = task, terminal
        if terminal:
            ours, theirs = os.openpty()
            held.callback(os.close, ours)
            held.callback(os.close, theirs)
            if account:
                os.fchown(theirs, account.uid, -1)
            command = [*_ON_A_TERMINAL, os.ttyname(theirs), *command]
        wiring = subprocess.DEVNULL if terminal else subprocess.PIPE
        leash, handle = os.pipe()
        held.callback(os.close, leash)
        self._leash = held.enter_context(os.fdopen(handle, "wb"))
        self._child = held.enter_context(
            task.start_beside(command if terminal else [*_PLAIN, *command], leash, wiring)
        )
        pipes = self._child.stdin, self._child.stdout, self._child.stderr
        self._input, *outputs = [pipe.fileno() for pipe in pipes if pipe] or [ours, ours]
        self._outputs = dict(enumerate(outputs, 1))
        for each in (self._input, *outputs):
            os.set_blocking(each, False)
        self.status = 0

    async def write(self, data: bytes) -> None:
        pipe, loop = self._child.stdin, asyncio.get_running_loop()
        if pipe and not data:
            pipe.close()
        with suppress(OSError):  # It reads no more.
            while data and not (pipe and pipe.closed):
                await _until_ready([self._input], loop.add_writer, loop.remove_writer)
                with suppress(BlockingIOError):
                    data = data[os.write(self._input, data) :]

    async def resize(self, columns: int, rows: int) -> None:
        if self._terminal:
            termios.tcsetwinsize(self._input, (rows, columns))

    async def output(self) -> AsyncIterator[tuple[int, bytes]]:
        loop = asyncio.get_running_loop()
        while True:
            has_ended, was_quiet = self._child.poll() is not None, True
            for channel, pipe in list(self._outputs.items()):
                with suppress(BlockingIOError):
                    if data := os.read(pipe, _CHUNK_BYTES):
                        was_quiet = False
                        yield channel, data
                    else:
                        del self._outputs[channel]
            if has_ended and was_quiet:
                await self.end()
                return
            await _until_ready([*self._outputs.values()], loop.add_reader, loop.remove_reader)

    async def end_with_task(self) -> None:
        while self._task.is_alive():
            await asyncio.sleep(10 * POLL_SECONDS)
        self._leash.close()

    async def end(self) -> None:
        self._leash.close()
        while (status := self._child.poll()) is None:
            await asyncio.sleep(POLL_SECONDS)
        self.status = status if status >= 0 else 128 - status


async def _until_ready(
    pipes: Sequence[int],
    watch: Callable[[int, Callable[[], None]], None],
    unwatch: Callable[[int], bool],
) -> None:
    """Or for a moment, after which the caller looks whether the command has ended."""
    ready = asyncio.Event()
    for pipe in pipes:
        watch(pipe, ready.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await ready.wait()
    finally:
        for pipe in pipes:
            unwatch(pipe)
