"""A function call as a job, and the job's end as the call's result."""

import base64
import inspect
import io
import marshal
import os
import re
import shlex
import site
import sys
import sysconfig
import threading
import zlib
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
from placement.errors import InputError

MAX_CALL_BYTES = 64 * 2**10  # In base64, with the worker, it must fit what Mesos can start.

_WORKER = "OFFERPACK_WORKER"
_OUTCOME = re.compile(worker.MARKER + rb"([\w+/=]*),([\w+/=]*);")
_OUTCOME_BYTES = 2 * worker.MAX_RESULT_BYTES
_LAST_WORDS_BYTES = 2000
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


def worker_command(python: str | None) -> str:
    """By default our own interpreter where the host has it, and otherwise the one on its PATH."""
    ours = shlex.quote(sys.executable)
    program = (
        shlex.quote(python) if python else f'"$([ -x {ours} ] && echo {ours} || echo python3)"'
    )
    # Where these exist on the host, the function's imports work as they do here.
    folders = [os.path.abspath(folder) for folder in sys.path if not _is_installed(folder)]
    return f'exec {program} -c "${_WORKER}" {shlex.join([worker.python_version(), *folders])}'


def call_variables(
    function: Callable[..., object], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, str]:
    pickled = io.BytesIO()
    with _sending_the_module_of(function):
        _Pickler(pickled).dump((function, arguments, keywords))
    call = zlib.compress(pickled.getvalue())
    if len(call) > MAX_CALL_BYTES:
        raise InputError(
            f"{name_of(function)} and its arguments are {len(call):,} bytes once pickled and "
            f"compressed, and at most {MAX_CALL_BYTES:,} can be sent; pass where the data is"
        )
    return {_WORKER: _worker_source(), worker.CALL: base64.b64encode(call).decode()}


def name_of(function: Callable[..., object]) -> str:
    function = _unbound(function)
    return str(getattr(function, "__name__", type(function).__name__))[:256]


def result_of(client: Client, job_id: str) -> Any:
    """What the call of this ended job returned. Raises what it raised."""
    output = _end_of(client, job_id, "stdout", _OUTCOME_BYTES)
    outcome = _OUTCOME.match(output, max(0, output.rfind(worker.MARKER)))
    if outcome is None:
        job = client.job(job_id)
        last_words = _end_of(client, job_id, "stderr", _LAST_WORDS_BYTES) or output
        text = last_words[-_LAST_WORDS_BYTES:].decode(errors="replace")
        reason = job.reason or "its output holds no result"
        raise JobFailedError(f"job {job_id} {job.state}: {reason}\n{text}".rstrip())
    trace, value = map(base64.b64decode, outcome.groups())
    if not trace:
        return cloudpickle.loads(zlib.decompress(value))
    text = trace.decode().rstrip()
    error: BaseException = JobFailedError(
        f"job {job_id} raised what cannot be sent back: {text.splitlines()[-1]}"
    )
    with suppress(Exception):
        error = cloudpickle.loads(zlib.decompress(value))
    raise error from RemoteTracebackError(f"in job {job_id}:\n{text}")


def _end_of(client: Client, job_id: str, path: str, length: int) -> bytes:
    try:
        return client.read(job_id, path, offset=-length)
    except ApiError as error:
        if error.status != 404:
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
def _worker_source() -> str:
    return inspect.getsource(worker)
