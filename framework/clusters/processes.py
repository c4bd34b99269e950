"""A command that runs beside a task."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from placement.model.records import Attempt


class Process(Protocol):
    async def write(self, data: bytes) -> None:
        """No bytes at all close its input."""

    async def resize(self, columns: int, rows: int) -> None: ...

    def output(self) -> AsyncIterator[tuple[int, bytes]]:
        """Each piece with 1 or 2, for standard output or error. It ends when the command does."""

    @property
    def status(self) -> int:
        """As a shell gives it, once `output` has ended."""


Execute = Callable[[Attempt, Sequence[str], bool], AbstractAsyncContextManager[Process]]
"""Takes the command's words, and whether it gets a terminal.

It and the process raise `ConnectionError`, or `InputError` if the command cannot be run.
"""
