"""Gives a task its files and secrets, and stores its outputs before the engine hears of its end.

So a job that has ended has its outputs, and a next attempt finds them. Nothing here need outlive
the server: a cluster repeats what was not acknowledged, and every step can be taken again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import tenacity

from framework.clusters.driver import CallFailedError, Cluster
from framework.clusters.transfers import Source
from framework.service.links import Links
from framework.store import secrets
from framework.store.errors import StoreError
from framework.store.files.archives import Stream
from framework.store.files.depot import Depot
from framework.store.store import Store
from placement.actions import Call, Kill, Launch, Task
from placement.errors import InputError
from placement.events import Event, LaunchFailed, Subscribed, TaskUpdated
from placement.model.jobs import Job
from placement.model.lifecycle import Fault, TaskState
from placement.model.records import Attempt, JobRecord

_log = logging.getLogger(__name__)

_FILLS_AT_ONCE = 16
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
_NOT_OVER = (TaskState.STAGING, TaskState.STARTING, TaskState.UNREACHABLE)
_ENDED_IN_PLACE = (TaskState.FINISHED, TaskState.FAILED, TaskState.KILLED)


@dataclass(slots=True)
class _Errand:
    launched: bool = False
    """By this server."""
    links: list[str] = field(default_factory=list)
    filling: asyncio.Task[None] | None = None
    keeping: asyncio.Task[None] | None = None
    unsupplied: tuple[Fault, str] | None = None
    """Why its command could not be started."""
    unkept: tuple[Fault, str] | None = None


class Courier:
    """A driver that passes everything on."""

    def __init__(
        self,
        cluster: Cluster,
        store: Store,
        depot: Depot,
        links: Links,
        record_of: Callable[[str], JobRecord | None],
    ) -> None:
        self._driver = cluster.driver
        self._transfers = cluster.transfers
        self._store = store
        self._depot = depot
        self._links = links
        self._record_of = record_of
        self._errands: dict[str, _Errand] = {}
        self._work: set[asyncio.Task[None]] = set()
        self._fills = asyncio.Semaphore(_FILLS_AT_ONCE)
        self.sandboxes = cluster.driver.sandboxes

    async def run(self, framework_id: str | None, deliver: Callable[[Event], None]) -> None:
        try:
            await self._driver.run(framework_id, partial(self._screen, deliver))
        finally:
            for work in self._work:
                work.cancel()
            await asyncio.gather(*self._work, return_exceptions=True)
            for task_id in list(self._errands):
                self._forget(task_id)

    async def send(self, call: Call) -> None:
        if isinstance(call, Launch) and any(_has_supplies(task.job) for task in call.tasks):
            call = replace(call, tasks=tuple([await self._supplied(each) for each in call.tasks]))
        elif isinstance(call, Kill) and self._transfers.outputs_go_with_task:
            found = self._live(call.task_id)
            if found and found[0].outputs:
                seconds = call.grace_seconds + self._depot.settings.patience
                call = replace(call, grace_seconds=seconds)
        await self._driver.send(call)

    def resubscribe(self) -> None:
        self._driver.resubscribe()

    async def _supplied(self, task: Task) -> Task:
        job = task.job
        if not _has_supplies(job):
            return task
        values = {}
        if job.secrets:
            try:
                async with self._store.time_limit():
                    values = await self._store.read(secrets.values, job.user, job.secrets)
            except StoreError as error:
                raise CallFailedError(str(error), outcome_unknown=False) from None
        errand = self._errands[task.id] = _Errand(launched=True)
        if missing := [name for name in job.secrets if name not in values]:
            errand.unsupplied = Fault.INVALID, f"its secret {missing[0]} has been deleted"
            return task._replace(job=job._replace(command="exit 1", upload="", outputs=()))

        def publish(source: Source) -> str:
            errand.links.append(self._links.publish(source))
            return errand.links[-1]

        async def inputs() -> Stream:
            try:
                return await self._depot.inputs(job, task.member)
            except OSError as error:
                errand.unsupplied = _unsupplied(error)
                raise

        return self._transfers.supply(task, tuple(values.items()), inputs, publish)

    def _screen(self, deliver: Callable[[Event], None], event: Event) -> None:
        found = self._live(event.task_id) if isinstance(event, TaskUpdated) else None
        if isinstance(event, TaskUpdated) and found and _has_supplies(found[0]):
            self._follow(deliver, event, *found)
        else:
            deliver(event)
        if isinstance(event, Subscribed | LaunchFailed):
            for task_id in [each for each in self._errands if not self._live(each)]:
                self._forget(task_id)

    def _follow(
        self, deliver: Callable[[Event], None], update: TaskUpdated, job: Job, attempt: Attempt
    ) -> None:
        errand = self._errands.setdefault(update.task_id, _Errand())
        if update.state is TaskState.RUNNING:
            if job.has_files and not (errand.filling or errand.unsupplied):
                errand.filling = self._start(self._fill(job, attempt, errand))
        elif update.state is TaskState.KILLING:
            if self._transfers.outputs_go_with_task:
                self._begin_keeping(job, attempt, errand, self._depot.settings.patience)
        elif update.state not in _NOT_OVER:
            if attempt.started_at or update.exit_code is not None:
                # No job waits for a host that has gone.
                patience = self._depot.settings.patience * (update.state in _ENDED_IN_PLACE)
                self._begin_keeping(job, attempt, errand, patience)
            self._start(self._tell_end(deliver, update, errand))
            return
        deliver(update)

    async def _fill(self, job: Job, attempt: Attempt, errand: _Errand) -> None:
        is_waiting = errand.launched

        async def fill() -> None:
            nonlocal is_waiting
            async with self._fills:
                if is_waiting := await self._transfers.awaits_inputs(attempt):
                    inputs = await self._depot.inputs(job, attempt.member)
                    await self._transfers.fill(attempt, inputs)

        while not errand.unsupplied:
            try:
                await _keep_trying(fill, job, self._depot.settings.patience)
                return
            except (InputError, OSError) as error:
                if is_waiting:  # If not, it may have been at work since before this server.
                    errand.unsupplied = _unsupplied(error)
                else:
                    await asyncio.sleep(_LONGEST_PAUSE)
        await self._kill(attempt)

    async def _kill(self, attempt: Attempt) -> None:
        while True:
            with suppress(CallFailedError):
                return await self._driver.send(Kill(attempt.task_id, attempt.agent_id, 1))
            await asyncio.sleep(_LONGEST_PAUSE)

    def _begin_keeping(self, job: Job, attempt: Attempt, errand: _Errand, patience: float) -> None:
        if job.outputs and not errand.keeping:
            errand.keeping = self._start(self._keep(job, attempt, errand, patience))

    async def _keep(self, job: Job, attempt: Attempt, errand: _Errand, patience: float) -> None:
        async def keep() -> None:
            if not await self._depot.has_output(job, attempt):
                archive = await self._transfers.pack(job, attempt)
                await self._depot.keep_output(job, attempt, archive)

        try:
            await _keep_trying(keep, job, patience)
        except (InputError, OSError) as error:
            fault = Fault.CLUSTER if isinstance(error, FileNotFoundError) else Fault.JOB
            errand.unkept = fault, f"its outputs could not be kept: {error}"
            _log.warning("task %s: %s", attempt.task_id, errand.unkept[1], extra={"job": job.id})
        try:
            await _keep_trying(partial(self._transfers.release, attempt), job, patience)
        except ConnectionError:
            await self._kill(attempt)

    async def _tell_end(
        self, deliver: Callable[[Event], None], update: TaskUpdated, errand: _Errand
    ) -> None:
        if errand.filling:
            errand.filling.cancel()
        if errand.keeping:
            await asyncio.wait([errand.keeping])
        deliver(_as_it_went(update, errand))
        if not self._live(update.task_id):
            self._forget(update.task_id)

    def _live(self, task_id: str) -> tuple[Job, Attempt] | None:
        if record := self._record_of(task_id.rpartition(".")[0]):
            for attempt in record.latest if _has_supplies(record.job) else ():
                if attempt.task_id == task_id and attempt.live:
                    return record.job, attempt
        return None

    def _forget(self, task_id: str) -> None:
        errand = self._errands.pop(task_id, None) or _Errand()
        for link in errand.links:
            self._links.take(link)
        if errand.filling:
            errand.filling.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task


def _has_supplies(job: Job) -> bool:
    return job.has_files or bool(job.secrets)


def _unsupplied(error: Exception) -> tuple[Fault, str]:
    fault = Fault.INVALID if isinstance(error, InputError | FileNotFoundError) else Fault.CLUSTER
    return fault, f"its files could not be put in its sandbox: {error}"


def _as_it_went(update: TaskUpdated, errand: _Errand) -> TaskUpdated:
    failed = partial(replace, update, state=TaskState.FAILED, exit_code=None)
    if errand.unsupplied:
        return failed(fault=errand.unsupplied[0], message=errand.unsupplied[1])
    if update.fault is Fault.SETUP and not errand.launched:
        return replace(update, fault=Fault.CLUSTER)  # Its links went with the last server.
    if update.fault is Fault.SETUP and errand.links:
        advice = "for files and secrets, its agent must be able to reach mesos.server_url"
        return replace(update, message=f"{update.message[:800]} ({advice})")
    if errand.unkept and update.state is TaskState.FINISHED:
        return failed(fault=errand.unkept[0], message=errand.unkept[1])
    if errand.unkept and update.exit_code is not None:
        return replace(update, message=f"{update.message}, and {errand.unkept[1]}")
    return update


async def _keep_trying(step: Callable[[], Awaitable[None]], job: Job, patience: float) -> None:
    """Patience counts from the first failure, since one try may take hours."""
    give_up_at = None

    def may_pass(error: BaseException) -> bool:
        nonlocal give_up_at
        give_up_at = give_up_at or time.monotonic() + patience
        if passing := isinstance(error, ConnectionError) and time.monotonic() < give_up_at:
            _log.warning("a copy failed, and will be tried again: %s", error, extra={"job": job.id})
        return passing

    wait = tenacity.wait_exponential(_FIRST_PAUSE, _LONGEST_PAUSE)
    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(may_pass), wait=wait
    ):
        with attempt:
            await step()
