import signal
import subprocess

import pytest

from tests.fixtures.server import OFFERPACK, wait_until


@pytest.fixture
def run(offerpack, alice):
    return lambda *args: offerpack("run", "--user", alice.name, "--cpus", "100m", *args)


def test_it_prints_both_streams_and_exits_as_the_command_did(run):
    done = run("echo out; echo err >&2; exit 42")
    assert (done.returncode, done.stdout) == (42, "out\n")
    assert done.stderr.endswith("err\n")
    assert run("true").returncode == 0
    assert run("kill -KILL $$").returncode == 137


def test_it_follows_retries_and_gives_the_last_status(run, tmp_path):
    done = run("--retries=1", "--chdir", tmp_path, "echo try; mkdir tried 2>&- && exit 3; exit 0")
    assert (done.returncode, done.stdout) == (0, "try\ntry\n")
    assert "-- attempt 2" in done.stderr


def test_a_job_with_no_status_of_its_own_gives_1_and_the_reason(run, alice):
    done = run("--after", alice.ended_job("exit 7"), "true")
    assert (done.returncode, "which it waited for, failed" in done.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_output_comes_while_it_runs_and_an_interrupt_kills_the_job(api, operator, alice, number):
    command = [*OFFERPACK, "run", "--id", alice.name, "--user", alice.name, "echo up; sleep 300"]
    # Under a shell's `&`, SIGINT is ignored, and a child would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=api.env) as running:
        signal.signal(signal.SIGINT, before)
        assert running.stdout.readline() == b"up\n"
        running.send_signal(number)
        assert running.wait(90) == 128 + number
    wait_until(lambda: operator.job(alice.name).attempts[0].outcome == "killed")
