"""How files and secrets reach a task, and how its outputs come back."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Protocol

from framework.store.files.archives import Stream
from placement.actions import Task
from placement.model.jobs import Job, Pairs
from placement.model.records import Attempt

Source = Callable[[], Awaitable[Stream]]
Publish = Callable[[Source], str]
"""Gives an address of this server from which it can be fetched, once and with no token."""


class Transfers(Protocol):
    """Methods raise `ConnectionError` for what may pass, and `InputError` for what will not."""

    @property
    def outputs_go_with_task(self) -> bool:
        """If so, a task that is over is reported as being killed, until it is released."""
        return False

    def supply(self, task: Task, secrets: Pairs, inputs: Source, publish: Publish) -> Task:
        """The task as it is launched."""
        return task._replace(job=task.job._replace(env=task.job.env + secrets))

    async def awaits_inputs(self, attempt: Attempt) -> bool:
        """Whether this task, which is reported as running, is waiting for `fill`."""

    async def fill(self, attempt: Attempt, inputs: Stream) -> None:
        """Unpack this archive in its sandbox, and then let its command start."""

    async def pack(self, job: Job, attempt: Attempt) -> AsyncIterator[bytes]:
        """An archive of its outputs, once its command has ended.

        Raises `FileNotFoundError` if the sandbox has gone, or never had all of its inputs.
        """

    async def release(self, attempt: Attempt) -> None:
        """Its outputs are no longer needed."""
        return
