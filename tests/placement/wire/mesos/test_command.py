"""The command as real shells run it."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from placement.actions import Task
from placement.model.jobs import Job, Uri
from placement.model.resources import Resources
from placement.wire.mesos.command import MAX_COMMAND_BYTES, check_size, kept, write_command

SHELLS = {"dash": ["dash"], "bash": ["bash", "--posix"], "busybox": ["busybox", "sh"]}


@pytest.fixture(params=SHELLS)
def shell(request):
    program, *flags = SHELLS[request.param]
    return [shutil.which(program) or pytest.skip(f"needs {program}"), *flags]


def run(shell, command, env, path=os.defpath):
    task = Task("j.2", Job("j", Resources(), command=command, env=env), (), (80,))
    argv = [*shell, "-c", write_command(task)["value"]]
    return subprocess.run(argv, env={"PATH": path}, capture_output=True, text=True)


@pytest.mark.parametrize("path", [os.defpath, "/nowhere"], ids=["with env", "with only a shell"])
def test_variables_arrive_as_typed_whatever_others_are_called(shell, path):
    value = 'it\'s $HOME `id` \\ "é"\n*'
    odd = [(name, "1") for name in ("-i", "a.b", "a b;exit 9", "$(exit)", "1", "UID", "/bin/sh")]
    env = (*odd, ("A", value), ("PATH", "/none"), ("IFS", "j"), ("OFFERPACK_JOB_ID", "forged"))
    shown = 'printf "%s|" "$A" "$PATH" "$OFFERPACK_JOB_ID" "$OFFERPACK_TASK_ID" $PORT0 $#; exit 3'
    result = run(shell, shown, env, path)
    assert (result.returncode, result.stdout) == (3, f"{value}|/none|j|j.2|80|0|")


@pytest.mark.skipif(sys.platform != "linux", reason="the keeper reads /proc")
@pytest.mark.parametrize(
    "start", ["", "env -i", "setsid"], ids=["plainly", "with no variables", "in a new session"]
)
def test_the_keeper_stays_while_a_process_winds_up(shell, start, tmp_path):
    careful = 'trap "sleep 0.1; : >saved; exit" TERM; echo $$; while :; do sleep 0.02; done'
    argv = [*shell, *kept(f"{start} sh -c '{careful}'; exit 1")[1:]]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, process_group=0) as keeper:
        for group in {os.getpgid(int(keeper.stdout.readline())), keeper.pid}:
            os.killpg(group, signal.SIGTERM)
        assert keeper.wait(60) == 128 + signal.SIGTERM
        assert (tmp_path / "saved").exists()


@pytest.mark.parametrize(
    "bulk",
    [
        lambda size: {"command": "x" * size},
        lambda size: {"command": "'" * (size // 7)},
        lambda size: {"command": "é" * (size // 2)},
        lambda size: {"env": (("A", "x" * (size // 2)), ("B", "\n" * (size // 4)))},
        lambda size: {"uris": (Uri("x" * size),)},
        lambda size: {"gang": size // 32},
    ],
    ids=["command", "quotes", "accents", "variables", "URIs", "a gang's hosts"],
)
def test_size_is_counted_as_mesos_passes_it_on(bulk):
    fits, over = (Job("j", Resources(), **bulk(MAX_COMMAND_BYTES - n)) for n in (2000, 0))
    assert check_size(fits) is None
    assert len(json.dumps(write_command(Task("j.1", fits, ())), ensure_ascii=False)) < 2**17
    assert "a task can start with 122,880" in check_size(over)


@pytest.mark.parametrize(
    ("gpus", "ours", "told"),
    [(0, (), "[]"), (1, (), "[all]"), (1, (("CUDA_VISIBLE_DEVICES", "2"),), "[2]PCI_BUS_ID")],
    ids=["no gpu", "one that Mesos assigns", "one that we assign"],
)
def test_a_task_is_shown_only_its_gpus(gpus, ours, told):
    command = 'printf "[$CUDA_VISIBLE_DEVICES]$CUDA_DEVICE_ORDER"'
    job = Job("j", Resources.of(gpus=gpus), command=command, env=(("CUDA_VISIBLE_DEVICES", "all"),))
    script = write_command(Task("j.1", job, (), env=ours))["value"]
    assert subprocess.check_output(script, shell=True, env={}, text=True) == told
