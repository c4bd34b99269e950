"""A function call as a job, and the job's end as the call's result."""

import inspect
import io
import marshal
import os
import shlex
import site
import sys
import sysconfig
import tarfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from framework.client import worker
from framework.client.client import Client
from framework.client.connection import ApiError

_LAST_WORDS_BYTES = 2000
_ANY_TIME = 10**9
_registering = threading.Lock()


class JobFailedError(Exception):
    """The job ended with no result or exception to give: it was killed, say, or out of memory."""


class RemoteTracebackError(Exception):
    """The `__cause__` of an exception that was raised in a job. Its text is the traceback."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def worker_command(python: str | None, *, has_chdir: bool) -> str:
    """By default our own interpreter where the host has it, and otherwise the one on its PATH."""
    ours = shlex.quote(sys.executable)
    program = (
        shlex.quote(python) if python else f'"$([ -x {ours} ] && echo {ours} || echo python3)"'
    )
    # Where these exist on the host, the function's imports work as they do here.
    folders = [os.path.abspath(folder) for folder in sys.path if not _is_installed(folder)]
    file = f'"${"OLDPWD" if has_chdir else "PWD"}/{worker.PROGRAM}"'
    return f"exec {program} {file} {shlex.join([worker.python_version(), *folders])}"


def call_archive(
    function: Callable[..., object], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> io.BytesIO:
    call, archive = io.BytesIO(), io.BytesIO()
    with _sending_the_module_of(function):
        _Pickler(call).dump((function, arguments, keywords))
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, file in ((worker.PROGRAM, io.BytesIO(_worker_source())), (worker.CALL, call)):
            member = tarfile.TarInfo(name)
            member.size, member.mtime = file.seek(0, os.SEEK_END), _ANY_TIME
            file.seek(0)
            tar.addfile(member, file)
    return archive


def name_of(function: Callable[..., object]) -> str:
    function = _unbound(function)
    return str(getattr(function, "__name__", type(function).__name__))[:256]


def result_of(client: Client, job_id: str) -> Any:
    """What the call of this ended job returned. Raises what it raised."""
    outcome = _read(client, job_id, worker.OUTCOME)
    if not outcome:
        job = client.job(job_id)
        stdout, stderr = (
            _read(client, job_id, log, -_LAST_WORDS_BYTES) for log in ("stdout", "stderr")
        )
        text = (stderr or stdout).decode(errors="replace")
        reason = job.reason or "it left no result"
        raise JobFailedError(f"job {job_id} {job.state}: {reason}\n{text}".rstrip())
    trace, _, value = outcome.partition(b"\0")
    if not trace:
        return cloudpickle.loads(value)
    text = trace.decode().rstrip()
    error: BaseException = JobFailedError(
        f"job {job_id} raised what cannot be sent back: {text.splitlines()[-1]}"
    )
    with suppress(Exception):
        error = cloudpickle.loads(value)
    raise error from RemoteTracebackError(f"in job {job_id}:\n{text}")


def _read(client: Client, job_id: str, path: str, offset: int = 0) -> bytes:
    try:
        return client.read(job_id, path, offset=offset)
    except ApiError as error:
        if error.status not in (400, 404):  # Kubernetes refuses a path that was not kept.
            raise
    return b""


@contextmanager
def _sending_the_module_of(function: Callable[..., object]) -> Iterator[None]:
    """A module of the caller's own is not on the host, so it is pickled as `__main__` is."""
    module = inspect.getmodule(_unbound(function))
    with _registering:
        file = getattr(module, "__file__", None)
        registered = cloudpickle.list_registry_pickle_by_value()
        if not (module and file) or _is_installed(file) or module.__name__ in registered:
            yield
            return
        cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            cloudpickle.unregister_pickle_by_value(module)


def _unbound(function: Callable[..., object]) -> Callable[..., object]:
    return function.func if isinstance(function, partial) else function


def _is_installed(path: str) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in _library_folders())


@cache
def _library_folders() -> list[str]:
    return [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]


@cache
def _worker_source() -> bytes:
    return inspect.getsource(worker).encode()
