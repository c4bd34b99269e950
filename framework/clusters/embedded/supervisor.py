"""A program that runs one task and writes down how it ended, whether or not a server is alive.

It is started in the sandbox, as `supervisor.py TASK_FOLDER`, with the task's control pipe as its
input. It imports only the standard library, to start quickly. No process id is ever stored, so a
recycled one can never be signalled.

As `supervisor.py TASK_FOLDER SANDBOX LEASH COMMAND...` it runs a command beside that task instead.
"""

import json
import math
import os
import select
import signal
import sys
import time
from contextlib import suppress

SPEC = "task.json"
STARTED = "started"
UNFETCHED = "unfetched"
OUTCOME = "outcome.json"

_SHELL = "/bin/sh"
# Leads the task's process group. Its input closes if we die, and then it takes the group along.
_DEAD_MANS_SWITCH = "read _; kill -s KILL 0"
_SET_CHILD_SUBREAPER = 36
_HEARTBEAT_CHECK_SECONDS = 1


class _Task:
    def __init__(self, group: int, pid: int, heartbeat: str, patience: float) -> None:
        self._group = group
        self._pid = pid
        self._heartbeat = heartbeat
        self._patience = patience
        self._last_beat = 0.0, time.monotonic()
        self._deadline = math.inf
        self._stopped_by: str | None = None
        self._status: int | None = None

    def supervise(
        self, wakeup: int, default_grace: float, backstop: float | None, memory: int | None
    ) -> dict[str, object]:
        if backstop is not None:
            self._deadline = time.monotonic() + backstop
        while not self._is_over():
            pause = max(0, min(self._deadline - time.monotonic(), _HEARTBEAT_CHECK_SECONDS))
            for ready in select.select([0, wakeup], [], [], pause)[0]:
                data = os.read(ready, 65536)
                for grace in data.split() if ready == 0 else ():
                    self._stop("request", float(grace))
            if self._is_abandoned():
                self._stop("abandonment", default_grace)
            if memory and _uses_over(memory):
                self._stop("memory", 0)
        if self._status is None and self._stopped_by is None:
            self._stopped_by = "limit"
        _signal_group(self._group, signal.SIGKILL)
        if self._status is None:
            with suppress(PermissionError):
                os.kill(self._pid, signal.SIGKILL)
            self._wait(self._pid, 0)
        _leave_nothing({self._group})
        return {"status": self._status, "stopped_by": self._stopped_by}

    def _is_over(self) -> bool:
        """As on Mesos, a task lasts only as long as its first process."""
        self._reap()
        return self._status is not None or time.monotonic() >= self._deadline

    def _reap(self) -> None:
        """All but the group's leader: while that is not reaped, its id cannot be recycled."""
        ended = {self._pid} if self._status is None else set()
        for pid in ended | _children() - {self._group}:
            self._wait(pid, os.WNOHANG)

    def _wait(self, pid: int, flags: int) -> None:
        reaped, status = os.waitpid(pid, flags)
        if reaped == self._pid and self._status is None:
            self._status = os.waitstatus_to_exitcode(status)

    def _stop(self, cause: str, grace: float) -> None:
        self._reap()
        if self._stopped_by is None and self._status is None:
            self._stopped_by, self._deadline = cause, math.inf
            for group in {self._group, *_descendants_groups()}:
                _signal_group(group, signal.SIGTERM)
        self._deadline = min(self._deadline, time.monotonic() + grace)

    def _is_abandoned(self) -> bool:
        try:
            beat = os.stat(self._heartbeat).st_mtime
        except FileNotFoundError:
            return True
        if beat != self._last_beat[0]:
            self._last_beat = beat, time.monotonic()
        return time.monotonic() - self._last_beat[1] > self._patience


def _leave_nothing(doomed: set[int]) -> None:
    """Whatever left a process group becomes our child as its parents die."""
    while doomed:
        for pid in doomed:
            with suppress(PermissionError):
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        doomed = _children()


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _children(pid: int | None = None) -> set[int]:
    """Empty on a system that is not Linux, where only the process group is followed."""
    threads = f"/proc/{pid or 'self'}/task"
    found: set[int] = set()
    with suppress(OSError):
        for thread in os.listdir(threads):
            with suppress(OSError), open(f"{threads}/{thread}/children") as file:
                found.update(map(int, file.read().split()))
    return found


def _descendants() -> list[int]:
    family = list(_children())
    for pid in family:
        family += _children(pid)
    return family


def _descendants_groups() -> set[int]:
    groups = set()
    for pid in _descendants():
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    return groups


def _uses_over(limit: int) -> bool:
    """Mapped files do not count. The second measure counts shared pages once, and is slow."""
    family = _descendants()
    return (
        _memory(family, "status", ("RssAnon:", "RssShmem:", "VmSwap:")) > limit
        and _memory(family, "smaps_rollup", ("Pss_Anon:", "Pss_Shmem:", "SwapPss:")) > limit
    )


def _memory(pids: list[int], file: str, fields: tuple[str, ...]) -> int:
    kilobytes = 0
    for pid in pids:
        with suppress(OSError), open(f"/proc/{pid}/{file}", errors="replace") as lines:
            kilobytes += sum(int(line.split()[1]) for line in lines if line.startswith(fields))
    return 1024 * kilobytes


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _wake_on_child_exit() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return reader


def _start_group() -> int:
    reader, _held_for_life = os.pipe()
    deaf_to = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
    for number in deaf_to:
        signal.signal(number, signal.SIG_IGN)
    wiring = [(os.POSIX_SPAWN_DUP2, reader, 0)]
    leader = os.posix_spawn(
        _SHELL, ["sh", "-c", _DEAD_MANS_SWITCH], {}, file_actions=wiring, setpgroup=0
    )
    for number in deaf_to:
        signal.signal(number, signal.SIG_DFL)
    return leader


def _start_command(argv: list[str], environment: dict[str, str], group: int) -> int:
    return os.posix_spawn(
        argv[0],
        argv,
        environment,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setpgroup=group,
        setsigmask=(),
        setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
    )


def write_whole(path: str, document: object) -> None:
    """A reader sees all of it or none."""
    with open(f"{path}.new", "w") as file:
        json.dump(document, file)
    os.replace(f"{path}.new", path)


def main(folder: str) -> None:
    with open(os.path.join(folder, SPEC)) as file:
        spec = json.load(file)
    _adopt_orphans()
    wakeup = _wake_on_child_exit()
    try:
        group = _start_group()
        open(os.path.join(folder, STARTED), "w").close()
        first = spec["fetcher"] or spec
        pid = _start_command(first["argv"], first["environment"], group)
    except (OSError, ValueError) as error:
        outcome: dict[str, object] = {"error": getattr(error, "strerror", None) or str(error)}
    else:
        task = _Task(group, pid, spec["heartbeat"], spec["patience"])
        outcome = task.supervise(wakeup, spec["grace"], spec["backstop"], spec["memory"])
        with suppress(OSError), open(os.path.join(folder, UNFETCHED)) as file:
            outcome = {"unfetched": why} if (why := file.read()) else outcome
    # A full disk must not turn a finished task into a lost one, which would be run again.
    while os.path.isdir(folder):
        with suppress(OSError):
            write_whole(os.path.join(folder, OUTCOME), outcome)
            return
        time.sleep(_HEARTBEAT_CHECK_SECONDS)


def run_beside(folder: str, sandbox: str, leash: str, *argv: str) -> int:
    """Until the command ends, or the pipe `leash` closes. Returns its status as a shell does."""
    import subprocess

    _adopt_orphans()
    wakeup = _wake_on_child_exit()
    try:
        with open(os.path.join(folder, SPEC)) as file:
            spec = json.load(file)
        account = spec.get("account") or {}
        child = subprocess.Popen(
            argv,
            cwd=sandbox,
            env=spec["environment"],
            start_new_session=True,
            user=account.get("uid"),
            group=account.get("gid"),
            extra_groups=account.get("groups"),
        )
    except OSError as error:
        sys.exit(f"offerpack: cannot start the command: {error.strerror}")
    held = os.dup(int(leash))  # The server's number for it may be too high for `select`.
    while held not in select.select([held, wakeup], [], [])[0]:
        os.read(wakeup, 65536)
        # Not reaped yet, so that the id of its group stays its own.
        if os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            break
    _signal_group(child.pid, signal.SIGKILL)
    status = child.wait()
    _leave_nothing(_children())
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    if sys.argv[2:]:
        sys.exit(run_beside(*sys.argv[1:]))
    main(sys.argv[1])
