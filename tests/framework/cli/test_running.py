import re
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


def test_a_gang_is_shown_by_member_and_ends_as_the_first_to_fail(run, offerpack, alice, tmp_path):
    script = (
        "printf 'rank %s' $OFFERPACK_RANK; [ $OFFERPACK_RANK = 0 ] && touch up && sleep 300; "
        "until [ -e up ]; do sleep 0.02; done; exit 6"
    )
    done = run("--id", alice.name, "--gang=2", "--chdir", tmp_path, script)
    assert (done.returncode, done.stdout) == (6, "[0] rank 0\n[1] rank 1\n")
    assert offerpack("logs", "--member=1", alice.name).stdout == "rank 1"
    assert "its last is 1" in offerpack("logs", "--member=2", alice.name).stderr
    assert "no attempt 2" in offerpack("logs", "--attempt=2", alice.name).stderr
    shown = offerpack("show", alice.name).stdout
    assert re.search(r"failed first +member 1 on .*status 6", shown)
    assert [line.split()[:2] for line in shown.splitlines()[-2:]] == [["1", "0"], ["1", "1"]]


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
