"""Tasks as folders, so that a restarted server finds them just as the last one left them.

    tasks/ID/        what to run, its files, its control pipe and outcome; gone once acknowledged
    sandboxes/ID/    the task's working directory
    heartbeat        touched while a server runs

A task's supervisor is the only reader of its pipe, so the pipe has a reader while it lives.
"""

import asyncio
import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from framework.clusters.embedded import supervisor
from framework.clusters.embedded.accounts import UnixAccount
from framework.store.files.archives import LOGS
from placement.actions import Task
from placement.model.lifecycle import Fault, TaskState
from placement.model.offers import Part
from placement.model.ports import single_ports
from placement.model.resources import MILLI, NOTHING, Resources, total
from placement.wire.mesos.calls import backstop_seconds
from placement.wire.mesos.command import kept, process_environment
from placement.wire.mesos.fields import MALFORMED, Json

TASKS = "tasks"
SANDBOXES = "sandboxes"
HEARTBEAT = "heartbeat"
INPUTS = "inputs.tar"
POLL_SECONDS = 0.05

_CONTROL = "control"
_MEMORY_MARGIN = 2
_PYTHON = (sys.executable, "-I", "-S", "-Xutf8", "-Wignore")
_HERE = Path(__file__).absolute().parent
# The rest of the server's environment may hold tokens and passwords.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")
_NEEDED_BY_PYTHON = ("LD_LIBRARY_PATH",)


class Status(NamedTuple):
    state: TaskState
    message: str
    exit_code: int | None = None
    fault: Fault = Fault.JOB


class LocalTask:
    def __init__(self, root: Path, task_id: str) -> None:
        self.id = task_id
        self.held = Part(NOTHING)
        self._root = root
        self._folder = root / TASKS / task_id
        self._sandbox = root / SANDBOXES / task_id
        self._child: subprocess.Popen[bytes] | None = None

    def start(
        self, task: Task, grace_seconds: float, patience_seconds: float, account: UnixAccount | None
    ) -> None:
        """Raises `OSError`, and then nothing runs."""
        self.held = Part(total(part.resources for part in task.parts), single_ports(task.ports))
        _remove(self._sandbox)  # Of a job long pruned, with the same id.
        self._sandbox.mkdir(0o700, parents=True)
        self._folder.mkdir(parents=True)
        limits = {
            "grace": grace_seconds,
            "patience": patience_seconds,
            "backstop": backstop_seconds(task.job, grace_seconds),
            "memory": account and _MEMORY_MARGIN * task.job.resources.mem * 2**20 // MILLI,
        }
        spec = self._spec(task, account) | limits
        supervisor.write_whole(str(self._folder / supervisor.SPEC), spec)
        os.mkfifo(self._folder / _CONTROL)
        with ExitStack() as files:
            # Opened here, so that no moment passes in which a live task looks dead.
            control = files.enter_context((self._folder / _CONTROL).open("r+b", buffering=0))
            stdout, stderr = (files.enter_context((self._sandbox / it).open("ab")) for it in LOGS)
            self._child = subprocess.Popen(
                [*_PYTHON, _HERE / "supervisor.py", self._folder],
                stdin=control,
                stdout=stdout,
                stderr=stderr,
                cwd=self._sandbox,
                env=_from_our_environment(_NEEDED_BY_PYTHON),
                start_new_session=True,
            )

    def recall(self) -> None:
        """Read what it holds. A crash may have come before that was written, and it started."""
        with suppress(FileNotFoundError, *MALFORMED):
            (*amounts, scalars), ports, _ = self._read(supervisor.SPEC)["held"]
            resources = Resources._make([*amounts, tuple(map(tuple, scalars))])
            self.held = Part(resources, tuple(map(tuple, ports)))

    def start_beside(
        self, command: Sequence[str], leash: int, wiring: int
    ) -> subprocess.Popen[bytes]:
        """All that it starts is killed once the pipe `leash` closes, as when the server dies."""
        where = self._folder, self._sandbox
        return subprocess.Popen(
            [*_PYTHON, _HERE / "supervisor.py", *where, str(leash), *command],
            bufsize=0,
            stdin=wiring,
            stdout=wiring,
            stderr=wiring,
            pass_fds=[leash],
            env=_from_our_environment(_NEEDED_BY_PYTHON),
            start_new_session=True,
        )

    def account(self) -> UnixAccount | None:
        """Raises `FileNotFoundError` once it is forgotten."""
        account = self._read(supervisor.SPEC).get("account")
        return UnixAccount(**account) if account else None

    @property
    def has_started(self) -> bool:
        return (self._folder / supervisor.STARTED).exists()

    def is_alive(self) -> bool:
        return self._child.poll() is None if self._child else self._tell("")

    def kill(self, grace_seconds: float) -> None:
        self._tell(f"{grace_seconds}\n")

    def ending(self) -> Status:
        """Once it is no longer alive."""
        try:
            return _ending(self._read(supervisor.OUTCOME))
        except (FileNotFoundError, *MALFORMED):
            if self.has_started:
                message = "its supervisor was killed, or the machine restarted"
                return Status(TaskState.GONE, message, fault=Fault.CLUSTER)
            message = "the launch was cut short before the command started"
            return Status(TaskState.DROPPED, message, fault=Fault.CLUSTER)

    def forget(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            os.utime(self._sandbox)  # Its age counts from now.

    def _spec(self, task: Task, account: UnixAccount | None) -> Json:
        ours = {"PATH": os.defpath, **_from_our_environment(_INHERITED + _NEEDED_BY_PYTHON)}
        files = [str(self._folder / name) for name in (supervisor.SPEC, supervisor.UNFETCHED)]
        fetcher = {"argv": [*_PYTHON, str(_HERE / "fetcher.py"), *files], "environment": ours}
        return {
            "fetcher": fetcher if task.job.uris or task.job.has_files or account else None,
            "account": account and account._asdict(),
            "inputs": str(self._folder / INPUTS) if task.job.has_files else None,
            "argv": kept(task.job.command),
            "environment": {
                **ours,
                **(account.variables if account else {}),
                **process_environment(task),
                "MESOS_SANDBOX": str(self._sandbox.resolve()),
            },
            "uris": [asdict(uri) for uri in task.job.uris],
            "held": self.held,
            "heartbeat": str(self._root / HEARTBEAT),
        }

    def _read(self, name: str) -> Json:
        document: Json = json.loads((self._folder / name).read_bytes())
        return document

    def _tell(self, line: str) -> bool:
        """Whether a supervisor was there to hear it."""
        try:
            pipe = os.open(self._folder / _CONTROL, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            # Any other error, such as too many open files, says nothing about the task.
            return error.errno not in (errno.ENXIO, errno.ENOENT)
        with suppress(OSError):
            os.write(pipe, line.encode())
        os.close(pipe)
        return True


def find_tasks(root: Path) -> list[LocalTask]:
    tasks = [LocalTask(root, folder.name) for folder in sorted((root / TASKS).glob("*/"))]
    for task in tasks:
        task.recall()
    return tasks


async def stop_all(root: Path) -> None:
    tasks = find_tasks(root)
    while tasks := [task for task in tasks if task.is_alive()]:
        for task in tasks:
            task.kill(0)
        await asyncio.sleep(POLL_SECONDS)


def prune_sandboxes(root: Path, keep_seconds: float) -> None:
    for sandbox in (root / SANDBOXES).glob("*"):
        with suppress(OSError):
            is_old = time.time() - sandbox.stat().st_mtime > keep_seconds
            if is_old and not (root / TASKS / sandbox.name).exists():
                _remove(sandbox)


def _remove(sandbox: Path) -> None:
    """Also folders that the task made read-only, as Go's module cache is."""
    shutil.rmtree(sandbox, ignore_errors=True)
    stuck = [sandbox] if os.geteuid() else []  # Root needs no mode, and could be led astray.
    for folder in stuck:
        with suppress(OSError):
            if stat.S_ISDIR(folder.lstat().st_mode):
                folder.chmod(stat.S_IRWXU)
                stuck += folder.iterdir()
    shutil.rmtree(sandbox, ignore_errors=True)


def _from_our_environment(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _ending(outcome: Json) -> Status:
    if "error" in outcome:
        return Status(TaskState.FAILED, f"Failed to launch command: {outcome['error']}")
    if "unfetched" in outcome:
        return Status(TaskState.FAILED, outcome["unfetched"], fault=Fault.SETUP)
    status = outcome["status"]
    if outcome["stopped_by"] == "limit":
        return Status(TaskState.FAILED, "killed for running past its limit", fault=Fault.LIMIT)
    if outcome["stopped_by"] == "memory":
        message = "it ran out of memory: it used over twice what it had asked for"
        return Status(TaskState.FAILED, message)
    if outcome["stopped_by"] == "abandonment":
        message = "stopped, since no server ran for embedded.failover_timeout"
        return Status(TaskState.GONE, message, fault=Fault.CLUSTER)
    state = TaskState.FAILED if status else TaskState.FINISHED
    fault = Fault.JOB
    if outcome["stopped_by"]:
        state, fault = TaskState.KILLED, Fault.CLUSTER
    if status < 0:
        message = f"Command terminated with signal {signal.strsignal(-status)}"
        return Status(state, message, None, fault)
    return Status(state, f"Command exited with status {status}", status, fault)
