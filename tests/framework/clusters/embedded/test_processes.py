"""What the embedded host does with real processes, across crashes too."""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from framework.client import Client
from framework.client.execution import Execution
from framework.clusters.connect import stop_embedded_tasks
from framework.clusters.embedded.tasks import find_tasks
from placement.actions import Acknowledge, Kill, Reconcile
from placement.errors import InputError
from placement.events import AgentsReported, Subscribed, TaskUpdated
from placement.model.jobs import Uri
from placement.model.lifecycle import TaskState
from placement.model.resources import Resources
from tests.fixtures.mesos import processes
from tests.fixtures.server import wait_until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="follows processes through /proc")


class Lock:
    """Held for as long as any process of a task lives, which needs no process id to tell."""

    def __init__(self, folder):
        self.file = folder / "lock"
        self.ready = folder / "ready"
        self.take = f"exec 9>{self.file}; flock 9"

    def wait_until_taken(self):
        wait_until(self.ready.exists)
        assert not self.is_free()

    def is_free(self):
        with self.file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True


@pytest.fixture
def lock(tmp_path):
    if not shutil.which("flock"):
        pytest.skip("needs the flock program")
    return Lock(tmp_path)


def test_the_machine_is_measured_unless_set(probe):
    host = probe(cpus=None, mem=None, disk=None, attributes={"rack": 1})
    (machine,) = host.take(AgentsReported).agents.values()
    assert 1000 <= machine.resources.cpus <= os.cpu_count() * 1000
    assert machine.resources.covers(Resources.of(mem=64, disk=1))
    assert host.offer().attributes == (("rack", "1"),)


def test_a_task_gets_none_of_the_servers_secrets_or_signal_settings(probe, monkeypatch):
    monkeypatch.setenv("OFFERPACK_TOKEN", "hunter2")
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    host = probe()
    attempt = host.start("env; pwd -P; cat; yes | head -1")
    assert host.follow("job.1").exit_code == 0
    *variables, folder, _ = host.output(attempt).splitlines()
    assert {f"PATH={os.environ['PATH']}", f"MESOS_SANDBOX={folder}"} <= set(variables)
    assert "hunter2" not in str(variables)
    assert host.output(attempt, "stderr") == ""


@on_linux
def test_the_supervisor_and_the_fetcher_get_none_of_a_jobs_variables(probe, tmp_path):
    os.mkfifo(source := tmp_path / "source")
    host = probe()
    attempt = host.start("echo $WORD", env=(("WORD", "hunter2"),), uris=(Uri(str(source)),))
    with source.open("w"):  # Which returns once the fetcher is reading it.
        helpers = processes(lambda line, _: str(tmp_path / "embedded") in line)
    assert len(helpers) == 2
    assert "hunter2" not in str(helpers)
    host.follow("job.1")
    assert host.output(attempt) == "hunter2\n"


@on_linux
def test_nothing_outlives_a_finished_task(probe, lock):
    host = probe()
    host.start(f"{lock.take}; sleep 600 & setsid sh -c 'sleep 600 &'")
    assert host.follow("job.1").state is TaskState.FINISHED
    assert lock.is_free()


@on_linux
def test_nothing_that_exec_started_outlives_the_command_its_caller_the_task_or_the_server(
    server, lock
):
    server.submit(*({"id": job_id, "command": "sleep 600"} for job_id in "ab"))
    server.until(
        lambda: (
            [[it["state"] for it in job["attempts"]] for job in server.jobs()] == [["running"]] * 2
        )
    )
    script = f"{lock.take}; setsid sh -c 'sleep 600 & touch {lock.ready}'; read _"
    with Client(server.url, server.token) as client, ExitStack() as caller:
        for job_id, end in [
            ("a", Execution.close_input),
            ("a", lambda _: caller.close()),
            ("a", lambda _: client.kill(["a"])),
            ("b", lambda _: server.kill()),
        ]:
            execution = caller.enter_context(client.execute(job_id, ["sh", "-c", script]))
            lock.wait_until_taken()
            lock.ready.unlink()
            end(execution)
            wait_until(lock.is_free)


@on_linux
def test_every_process_gets_sigterm_and_the_grace_period(probe, lock):
    host = probe()
    careful = f"trap 'sleep 0.3; echo saved; exit' TERM; touch {lock.ready}; sleep 600 & wait"
    attempt = host.start(f'{lock.take}; setsid sh -c "{careful}"; echo never')
    lock.wait_until_taken()
    host.send(Kill("job.1", "", 3600))
    assert host.follow("job.1").state is TaskState.KILLED
    assert host.output(attempt) == "saved\n"
    assert lock.is_free()


def test_a_second_kill_may_shorten_the_grace_period(probe, lock):
    host = probe()
    host.start(f"{lock.take}; trap '' TERM; touch {lock.ready}; sleep 600")
    lock.wait_until_taken()
    host.send(Kill("job.1", "", 3600))
    host.send(Kill("job.1", "", 0))
    assert host.follow("job.1").state is TaskState.KILLED
    assert lock.is_free()


def test_a_task_that_ends_while_no_server_runs_keeps_its_true_outcome(probe, tmp_path):
    first = probe()
    first.start(f"until [ -e {tmp_path}/go ]; do sleep 0.02; done; exit 3")
    first.stop()
    (tmp_path / "go").touch()
    wait_until(lambda: not find_tasks(tmp_path / "embedded")[0].is_alive())
    for _ in range(2):
        host = probe()
        update = host.take(TaskUpdated, state=TaskState.FAILED)
        assert update.exit_code == 3
        host.stop()
    host = probe()
    host.follow("job.1")
    host.send(Reconcile((("job.1", ""),)))
    host.take(TaskUpdated, state=TaskState.UNKNOWN)


def test_an_adopted_task_keeps_its_ports_and_can_be_killed(probe):
    first = probe(scalars={"licenses": 3})
    first.start("sleep 600", resources=Resources.of(3, 64, ports=2, scalars={"licenses": 1}))
    first.stop()
    second = probe(cpus=2, scalars={"licenses": 3})
    (part,) = second.offer().parts
    assert part.resources == Resources.of(0, 4032, 10000, ports=98, scalars={"licenses": 2})
    assert part.port_ranges == ((31002, 31099),)
    second.send(Kill("job.1", "", 5))
    assert second.follow("job.1").state is TaskState.KILLED


def test_an_update_is_repeated_until_acknowledged(probe, monkeypatch):
    monkeypatch.setattr("framework.clusters.embedded.agent._REDELIVERY_SECONDS", 0)
    host = probe()
    host.start("true")
    wait_until(lambda: sum(u.state is TaskState.FINISHED for u in host.seen(TaskUpdated)) > 1)
    host.send(Acknowledge("job.1", "", host.seen(TaskUpdated)[0].uuid))
    host.send(Reconcile((("job.1", ""),)))
    count = len(host.seen(TaskUpdated))
    wait_until(lambda: len(host.seen(TaskUpdated)) > count)
    assert host.seen(TaskUpdated)[-1].state is TaskState.FINISHED


def test_a_task_dies_with_its_supervisor(probe, lock, tmp_path):
    host = probe()
    host.start(f"{lock.take}; echo $$ >{tmp_path}/pid; touch {lock.ready}; sleep 600 & wait")
    lock.wait_until_taken()
    os.kill(os.getsid(int((tmp_path / "pid").read_text())), signal.SIGKILL)
    assert host.follow("job.1").state is TaskState.GONE
    wait_until(lock.is_free)


def test_a_launch_cut_short_by_a_crash_is_dropped(probe, tmp_path):
    (tmp_path / "embedded/tasks/job.1").mkdir(parents=True)
    assert probe().follow("job.1").state is TaskState.DROPPED


@pytest.mark.parametrize("end", ["timeout", "deletion", "teardown"])
def test_tasks_do_not_run_on_for_ever_without_a_server(probe, lock, tmp_path, end):
    host = probe(failover_timeout=1.5 if end == "timeout" else 3600)
    host.start(f"{lock.take}; touch {lock.ready}; sleep 600")
    lock.wait_until_taken()
    host.stop()
    if end == "deletion":
        shutil.rmtree(tmp_path / "embedded")
    elif end == "teardown":
        asyncio.run(stop_embedded_tasks(tmp_path))
    wait_until(lock.is_free)
    if end == "timeout":
        assert "no server ran" in probe().follow("job.1").message


@pytest.mark.parametrize(
    ("details", "state", "words"),
    [
        ({"image": "debian"}, TaskState.ERROR, "cannot run container images"),
        ({"name": "../up"}, TaskState.ERROR, "name of a folder"),
        ({"env": (("A", "\0"),)}, TaskState.FAILED, "Failed to launch"),
        ({"env": (("A", "x" * 3_000_000),)}, TaskState.FAILED, "too long"),
        ({"uris": (Uri("/no/such/file"),)}, TaskState.FAILED, "cannot fetch URI 1"),
    ],
)
def test_a_task_that_cannot_start_says_why(probe, details, state, words):
    host = probe()
    update = host.follow(host.start("true", **details).task_id)
    assert update.state is state
    assert words in update.message


def test_only_old_sandboxes_of_ended_tasks_are_pruned(probe, tmp_path):
    first = probe()
    first.start("sleep 600", "live")
    first.stop()
    sandboxes = tmp_path / "embedded/sandboxes"
    for name in ("new.1", "old.1"):
        (sandboxes / name).mkdir()
    for name in ("live.1", "old.1"):
        os.utime(sandboxes / name, (0, 0))
    second = probe()
    second.take(Subscribed)
    wait_until(lambda: not (sandboxes / "old.1").exists())
    second.stop()
    assert {path.name for path in sandboxes.iterdir()} == {"live.1", "new.1"}


def test_a_sandbox_with_read_only_folders_is_pruned():
    script = """if True:
        import os, sys
        from pathlib import Path
        from framework.clusters.embedded.tasks import prune_sandboxes
        if os.getuid() == 0:  # Whom no mode would stop.
            os.chown(sys.argv[1], 65534, 65534)
            os.setuid(65534)
        os.chdir(sys.argv[1])
        os.system("mkdir -m 500 other; mkdir -p sandboxes/a.1/b/c; cd sandboxes/a.1; touch b/c/d;"
                  "ln -s ../../other b/link; chmod 0 b/c; chmod 500 b .")
        prune_sandboxes(Path("."), -1)
    """
    with tempfile.TemporaryDirectory() as root:
        subprocess.run([sys.executable, "-c", script, root], check=True)
        assert not list(Path(root, "sandboxes").iterdir())
        assert Path(root, "other").stat().st_mode & 0o777 == 0o500


def test_a_named_pipe_does_not_hang_a_reader(probe):
    host = probe()
    attempt = host.start("mkfifo pipe")
    host.follow("job.1")
    with pytest.raises(InputError, match="not a plain file"):
        host.output(attempt, "pipe")
