"""A container's first process, under the shells that images have."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from placement.wire.kubernetes.command import (
    ADDRESSES_FILE,
    ADDRESSES_FOLDER,
    FIRST_LINE,
    write_command,
)

SHELLS = {"dash": ["dash"], "bash": ["bash", "--posix"], "busybox": ["busybox", "sh"]}
AS_FIRST_PROCESS = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child"]


@pytest.fixture(params=SHELLS)
def start(request, tmp_path):
    program, *flags = SHELLS[request.param]
    shell = [shutil.which(program) or pytest.skip(f"needs {program}"), *flags]

    def start(command, launcher=(), in_gang=False, **options):
        _, *arguments = (
            each.replace("$$", "$") for each in write_command(command, in_gang=in_gang, **options)
        )
        arguments[1] = arguments[1].replace(f"<{ADDRESSES_FOLDER}/", f"<{tmp_path}/")
        arguments[1] = arguments[1].replace("/bin/sh", " ".join(shell))
        argv = [*launcher, *shell, *arguments]
        # A kubelet ignores no signal, but a test run in the background does.
        argv = ["env", "--default-signal", *argv]
        task = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, start_new_session=True)
        assert task.stdout.readline() == f"{FIRST_LINE}\n"
        return task

    return start


def test_the_commands_status_and_both_streams_come_through(start):
    with start("echo out; echo err >&2; exit 7") as task:
        assert (task.stdout.read(), task.wait()) == ("out\nerr\n", 7)


def test_a_stop_reaches_every_process_and_waits_for_the_last(start):
    if not shutil.which("unshare") or subprocess.run([*AS_FIRST_PROCESS, "true"]).returncode:
        pytest.skip("needs the right to make a process namespace")
    worker = 'trap "sleep 0.2; echo saved; exit 0" TERM; (echo ready; exec sleep 60) & wait'
    with start(f"setsid sh -c '{worker}' && echo next", AS_FIRST_PROCESS) as task:
        assert task.stdout.readline() == "ready\n"
        first = int(Path(f"/proc/{task.pid}/task/{task.pid}/children").read_text())
        os.kill(first, signal.SIGTERM)
        assert (task.stdout.read(), task.wait()) == ("saved\n", 143)


def test_a_member_begins_once_it_has_the_addresses(start, tmp_path):
    file = tmp_path / ADDRESSES_FILE
    file.touch()
    with start("echo $OFFERPACK_HOSTS $MASTER_ADDR $PET_MASTER_ADDR", in_gang=True) as task:
        with pytest.raises(subprocess.TimeoutExpired):
            task.wait(0.2)
        file.write_text("fd00::2,fd00::1")
        assert task.stdout.read() == "fd00::2,fd00::1 fd00::2 fd00::2\n"


@pytest.mark.parametrize(("name", "status"), [("INT", 130), ("QUIT", 131), ("KILL", 137)])
def test_the_command_ignores_no_signal(start, name, status):
    with start(f"ulimit -c 0; exec sh -c 'kill -{name} $$; echo ignored'") as task:
        assert (task.stdout.read(), task.wait()) == ("", status)


@pytest.mark.parametrize("named", [False, True])
def test_a_home_that_cannot_be_written_is_replaced_unless_the_job_named_it(start, named):
    with start("echo $HOME", ["env", "HOME=/missing"], names_home=named) as task:
        assert task.stdout.read() == f"{'/missing' if named else Path.cwd()}\n"
