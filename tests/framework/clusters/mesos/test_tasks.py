"""What a task is promised by a Mesos agent, and by the embedded host that stands in for one."""

import secrets
import sys

import pytest

from placement.actions import Kill, Reconcile
from placement.events import TaskUpdated
from placement.model.jobs import Job, Uri
from placement.model.lifecycle import Fault, TaskState
from placement.wire.mesos.command import MAX_COMMAND_BYTES, check_size
from tests.fixtures.drivers import SMALL
from tests.fixtures.mesos import processes
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="follows processes through /proc")

TRAIN = """
import signal, time
def checkpoint(*_):
    time.sleep(0.3)
    print("saved")
    exit()
signal.signal(signal.SIGTERM, checkpoint)
print("ready", flush=True)
time.sleep(600)
"""


@pytest.fixture(params=["embedded", pytest.param("mesos", marks=pytest.mark.mesos)])
def host(request, probe, mesos):
    return probe(mesos().url if request.param == "mesos" else None)


def start_and_wait(host, command, **details):
    attempt = host.start(command, **details)
    host.follow(attempt.task_id, TaskState.RUNNING)
    wait_until(lambda: host.output(attempt))
    return attempt


def test_a_jobs_variables_are_only_in_its_own_processes_and_never_in_ps(host):
    secret, mark = secrets.token_hex(), secrets.token_hex()
    start_and_wait(host, f"echo {mark}; sleep 600", env=(("TOKEN", secret),))
    assert processes(lambda line, _: secret in line) == []
    holders = processes(lambda _, environment: secret in environment)
    assert holders
    assert all(mark in line or line.startswith("sleep") for line, _ in holders)


def test_a_program_under_the_shell_can_use_its_grace_period(host):
    attempt = start_and_wait(host, f"cd / && {sys.executable} -c '{TRAIN}'; echo never")
    host.send(Kill("job.1", attempt.agent_id, 3600))
    assert host.follow("job.1").state is TaskState.KILLED
    assert host.output(attempt) == "ready\nsaved\n"


def test_a_task_is_killed_past_its_limit_though_no_server_asks(host):
    host.start("sleep 600", max_runtime=0.1, grace=0.2)
    update = host.follow("job.1")
    assert (update.state, update.fault) == (TaskState.FAILED, Fault.LIMIT)


def test_a_file_that_cannot_be_fetched_is_a_fault_of_setup_with_no_exit_code(host):
    host.start("true", uris=(Uri("/no/such/file"),))
    update = host.follow("job.1")
    assert (update.fault, update.exit_code) == (Fault.SETUP, None)


@pytest.mark.mesos
def test_a_missing_account_or_image_is_a_fault_of_setup(mesos, probe):
    host = probe(mesos(flags=["--switch_user=true"]).url)
    host.start("true", "account", user="no-account")
    host.start("true", "image", user="root", image="no-such:image")
    assert [host.follow(f"{name}.1").fault for name in ("account", "image")] == [Fault.SETUP] * 2


@pytest.mark.mesos
def test_a_replayed_failure_does_not_pass_for_the_real_one(mesos, probe):
    host = probe(mesos().url)
    host.start("exit 4")
    host.follow("job.1", TaskState.RUNNING)
    real = host.take(TaskUpdated, state=TaskState.FAILED)
    host.send(Reconcile((("job.1", ""),)))
    replayed = host.take(TaskUpdated, state=TaskState.FAILED)
    assert (real.fault, real.exit_code, replayed.fault) == (Fault.JOB, 4, Fault.UNTOLD)


@pytest.mark.mesos
def test_an_id_that_an_orphan_still_holds_is_not_the_jobs_fault(mesos, probe):
    host = probe(mesos().url)
    for _ in range(2):
        host.start("sleep 600")
    assert host.take(TaskUpdated, state=TaskState.ERROR).fault is Fault.CLUSTER


def test_the_largest_job_that_is_taken_starts(host):
    env = (("A", "x" * (MAX_COMMAND_BYTES - 1500)),)
    assert check_size(Job("job", SMALL, env=env)) is None
    attempt = host.start("echo ${#A}", env=env)
    assert host.follow("job.1").state is TaskState.FINISHED
    assert int(host.output(attempt)) == len(env[0][1])
