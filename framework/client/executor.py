"""Runs functions as jobs."""

import concurrent.futures
import itertools
import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar
from uuid import uuid4

from framework.api.schemas.requests import GroupSpec, JobSpec
from framework.client import exiting, worker
from framework.client.calls import call_archive, name_of, result_of, worker_command
from framework.client.client import Client
from framework.client.connection import ApiError, UnreachableError
from placement.errors import InputError
from placement.model.lifecycle import JOB_ENDS, JobState

_log = logging.getLogger(__name__)

_LAST_SUBMISSION_SECONDS = 5

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")


class JobFuture(concurrent.futures.Future[_Result]):
    """It stays pending until its job ends, so that `cancel` works on a running job too."""

    def __init__(self, job_id: str) -> None:
        super().__init__()
        self.job_id = job_id
        self.job_state: JobState | None = None
        """As last seen."""

    def running(self) -> bool:
        return self.job_state is JobState.RUNNING and not self.done()


class Executor(concurrent.futures.Executor):
    """Each call is one job, and all are in one group."""

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        python: str | None = None,
        patience: float = 300,
        **job: Any,
    ) -> None:
        """`job` holds fields of `JobSpec`, such as `cpus`. `python` is the hosts' interpreter.

        If the server is away for `patience` seconds, the futures fail.
        """
        if max_workers is not None and max_workers < 1:
            raise ValueError("max_workers must be at least 1")
        for field in job.keys() & {"id", "command", "script", "group", "upload"}:
            raise TypeError(f"an Executor chooses its jobs' {field} itself")
        self.group = f"calls-{uuid4().hex[:12]}"
        """The id of the group."""
        group = GroupSpec(id=self.group, max_running=max_workers or 0)
        command = worker_command(python, has_chdir=bool(job.get("chdir")))
        spec = JobSpec(command=command, group=group, **job)
        self._template = spec.model_copy(update={"outputs": (*spec.outputs, worker.OUTCOME)})
        self._connect = partial(Client, url, token)
        self._patience = patience
        self._client = self._connect(patience)
        self._sending = threading.RLock()
        """Guards the client, and so keeps the jobs in the order of their ids."""
        self._changing = threading.Lock()
        """Guards the rest. It is never held over a request."""
        self._numbers = itertools.count()
        self._next_id = self._new_id()
        self._futures: dict[str, JobFuture[Any]] = {}
        self._watcher: threading.Thread | None = None
        self._closed = False
        self._has_strays = False
        """Whether some job may run on with no future to follow it."""
        exiting.register(self)

    def submit(
        self,
        fn: Callable[_Arguments, _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> JobFuture[_Result]:
        """The job is stored by the time that this returns."""
        template = self._template
        call = call_archive(fn, args, kwargs)
        with self._sending:
            if self._closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            upload = self._client.upload_archive(call, template.user)
            future: JobFuture[_Result] = JobFuture(self._next_id)
            fields = {"id": future.job_id, "name": template.name or name_of(fn), "upload": upload}
            with self._changing:
                self._futures[future.job_id] = future
                self._next_id = self._new_id()
            try:
                self._client.submit([template.model_copy(update=fields)])
            except BaseException as error:
                with self._changing:
                    self._futures.pop(future.job_id, None)
                    if isinstance(error, ApiError) and error.status != 503:  # It is surely unused.
                        self._next_id = future.job_id
                    else:
                        self._has_strays = True
                raise
            self._start_watching()
        future.add_done_callback(lambda _: self._kill_if_cancelled(future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._sending:
            self._closed = True
        if cancel_futures:
            self._cancel_unstarted()
        if wait:
            if watcher := self._watcher:
                watcher.join()
            if self._has_strays:
                self.kill_jobs()
            exiting.unregister(self)
            self._client.close()

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        """Waits for the jobs. Ctrl-C or `sys.exit`, before or meanwhile, kills them."""
        if kind and not issubclass(kind, Exception):
            self._abandon()
        try:
            self.shutdown()
        except (KeyboardInterrupt, SystemExit):
            self._abandon()
            raise

    def kill_jobs(self) -> None:
        """Take no more calls, and kill all jobs, even one whose submission was interrupted."""
        self._closed = True
        if self._sending.acquire(timeout=_LAST_SUBMISSION_SECONDS):
            self._sending.release()
        if not (self._futures or self._has_strays):
            return
        try:
            with self._connect() as client:
                owner = self._template.user or client.whoami().user
                client.kill_matching(user=owner, group=self.group)
            self._has_strays = False
        except (ApiError, InputError, UnreachableError) as error:
            _log.warning("the jobs of group %s could not be killed: %s", self.group, error)

    def _new_id(self) -> str:
        """Another user who could guess it could take it first, and have their output unpickled."""
        return f"{self.group}-{next(self._numbers)}-{secrets.token_hex(8)}"

    def _cancel_unstarted(self) -> None:
        """A job that was backfilled or preempted is `waiting` too, but its call has begun."""
        with self._changing:
            futures = list(self._futures.values())
        if not futures:
            return
        with self._sending:
            waiting = self._client.jobs(group=self.group, states=[JobState.WAITING])
            unstarted = {job.id for job in waiting if not job.attempts}
        # The last first, so that none starts in the room that another leaves.
        for future in reversed(futures):
            if future.job_id in unstarted:
                future.cancel()

    def _abandon(self) -> None:
        with self._changing:
            futures, self._futures = self._futures, {}
            self._has_strays |= bool(futures)
        for future in futures.values():
            future.cancel()
        self.kill_jobs()

    def _kill_if_cancelled(self, future: JobFuture[Any]) -> None:
        if not future.cancelled():
            return
        future.set_running_or_notify_cancel()  # Only this wakes `wait` and `as_completed`.
        with self._changing:
            watched = self._futures.pop(future.job_id, None)
        if watched:
            with self._sending:
                self._client.kill([future.job_id])

    def _start_watching(self) -> None:
        with self._changing:
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name=self.group, daemon=True)
                self._watcher.start()

    def _watch(self) -> None:
        """Settles futures until none is left."""
        try:
            with self._connect(self._patience) as client:
                while seen := self._seen():
                    for job_id, state in client.changes(seen).items():
                        self._update(client, job_id, state)
        except Exception as error:
            with self._changing:
                orphans, self._futures, self._watcher = self._futures, {}, None
                self._has_strays = True
            for future in orphans.values():
                with suppress(concurrent.futures.InvalidStateError):  # It was cancelled.
                    future.set_exception(error)

    def _seen(self) -> dict[str, JobState | None]:
        with self._changing:
            if not self._futures:
                self._watcher = None
                return {}
            seen = {job_id: future.job_state for job_id, future in self._futures.items()}
            # Watching for the next job too lets its submission end the wait.
            return seen | {self._next_id: None}

    def _update(self, client: Client, job_id: str, state: JobState | None) -> None:
        future = self._futures.get(job_id)
        if future is None:
            return
        future.job_state = state
        if state is None or state in JOB_ENDS:
            with suppress(concurrent.futures.InvalidStateError):  # It was cancelled.
                try:
                    result = result_of(client, job_id)
                except BaseException as error:
                    future.set_exception(error)
                else:
                    future.set_result(result)
            with self._changing:
                self._futures.pop(job_id, None)
