import concurrent.futures
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import pytest

from framework.client import ApiError, Executor, JobFailedError, UnreachableError
from tests.fixtures.api import NOWHERE
from tests.fixtures.server import wait_until


@pytest.fixture
def executor(api, alice):
    return lambda **job: Executor(url=api.url, token=api.token, user=alice.name, cpus=0.1, **job)


class OddError(Exception):
    pass


def invert(number):
    print("noise with no end of line", end="")
    if not number:
        raise OddError("zero")
    return 1 / number


def test_results_and_exceptions_come_back_with_their_tracebacks(executor, operator):
    with executor(env={"A": "b"}) as pool:
        good, bad = pool.submit(invert, number=4), pool.submit(invert, 0)
        variable = pool.submit(os.getenv, "A")
    assert (good.result(0), variable.result(0), type(bad.exception(0))) == (0.25, "b", OddError)
    assert 'in invert\n    raise OddError("zero")' in str(bad.exception().__cause__)
    assert "OddError: zero" in "".join(traceback.format_exception(bad.exception()))
    job = operator.job(bad.job_id)
    assert (job.name, job.state, job.group.id) == ("invert", "failed", pool.group)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(invert, 1)


def test_cancelling_kills_the_job_and_a_long_job_holds_no_other_back(executor, operator):
    with executor() as pool:
        long = pool.submit(time.sleep, 300)
        wait_until(long.running)
        assert pool.submit(abs, -1).result(timeout=25) == 1  # Sooner than one wait runs out.
        assert long.cancel()
        assert concurrent.futures.wait([long], timeout=0).done == {long}
    assert operator.job(long.job_id).state == "killed"


def test_ctrl_c_and_cancel_futures_kill_the_jobs(executor, operator):
    with pytest.raises(KeyboardInterrupt), executor(constraints=[NOWHERE]) as pool:
        first = pool.submit(abs, 1)
        raise KeyboardInterrupt
    pool = executor(constraints=[NOWHERE])
    second = pool.submit(abs, 1)
    pool.shutdown(cancel_futures=True)
    assert set(operator.states([first.job_id, second.job_id]).values()) == {"killed"}


@pytest.mark.slow
def test_a_preempted_call_is_not_cancelled_as_unstarted_and_gives_its_result(server, tmp_path):
    def second_time_lucky(mark):
        if not mark.exists():
            mark.touch()
            time.sleep(300)
        return "done"

    pool = Executor(url=server.url, token=server.token)
    future = pool.submit(second_time_lucky, tmp_path / "begun")
    wait_until(lambda: (tmp_path / "begun").exists() and future.running())
    server.http.put("/v1/hosts/localhost/cordon", json={"drain": True}).raise_for_status()
    wait_until(lambda: not future.running())
    pool.shutdown(wait=False, cancel_futures=True)
    server.http.delete("/v1/hosts/localhost/cordon")
    assert future.result(90) == "done"
    pool.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("last_lines", "status", "state"),
    [
        ("os.kill(os.getpid(), signal.SIGTERM); time.sleep(90)", -signal.SIGTERM, "killed"),
        ("with pool: sys.exit(3)", 3, "killed"),
        ("raise KeyError", 1, "killed"),
        (
            "child = multiprocessing.get_context('fork').Process(target=time.sleep, args=[90]);"
            "child.start(); time.sleep(0.2); child.terminate(); child.join()",
            0,
            "succeeded",
        ),
    ],
    ids=["SIGTERM", "sys.exit", "an exception", "a good end, after a child's SIGTERM"],
)
def test_no_job_outlives_its_caller(api, operator, last_lines, status, state):
    script = f"""if True:
        import multiprocessing, os, signal, sys, time, offerpack
        pool = offerpack.Executor(cpus=0.1)
        print(pool.submit(time.sleep, {1 if state == "succeeded" else 300}).job_id, flush=True)
        {last_lines}
    """
    done = subprocess.run([sys.executable, "-c", script], env=api.env, capture_output=True)
    job = operator.job(done.stdout.decode().strip())
    operator.kill([job.id])
    assert (done.returncode, job.state) == (status, state), done.stderr


def test_another_user_cannot_take_the_id_of_the_next_call(executor, bob):
    with executor() as pool:
        first = pool.submit(abs, -1)
        bob.ended_job(id=first.job_id.replace(f"{pool.group}-0", f"{pool.group}-1"))
        assert pool.submit(abs, -2).result(timeout=90) == 2


def test_a_call_can_start_in_another_folder(executor, tmp_path):
    with executor(chdir=str(tmp_path)) as pool:
        assert pool.submit(os.getcwd).result(90) == str(tmp_path)


def test_what_cannot_be_sent_is_refused_at_once(executor):
    with executor(pool="absent") as pool, pytest.raises(ApiError, match="no host is in pool"):
        pool.submit(abs, 1)
    with pytest.raises(TypeError, match="command"):
        executor(command="ls")
    with pytest.raises(ValueError, match="outputs"):
        executor(outputs="out")


@pytest.mark.slow
def test_every_way_to_end_without_a_result_is_explained(executor):
    def raise_a_lock():
        raise KeyError(threading.Lock())

    with executor() as pool, executor(python="no-such-python") as elsewhere:
        endings = [
            (pool.submit(threading.Lock), TypeError, "cannot pickle"),
            (pool.submit(raise_a_lock), JobFailedError, "cannot be sent back: KeyError"),
            (pool.submit(os._exit, 9), JobFailedError, "status 9"),
            (elsewhere.submit(abs, 1), JobFailedError, "no-such-python: not found"),
        ]
    for future, kind, message in endings:
        with pytest.raises(kind, match=message):
            future.result()


@pytest.mark.slow
def test_a_function_of_the_callers_own_module_needs_no_shared_files(api, tmp_path):
    (tmp_path / "mine.py").write_text("FACTOR = 3\ndef triple(x):\n    return FACTOR * x\n")
    script = """if True:
        import os, mine, offerpack
        os.remove(mine.__file__)
        with offerpack.Executor() as pool:
            print(*pool.map(mine.triple, [1, 2]))
    """
    command = [sys.executable, "-B", "-c", script]
    done = subprocess.run(command, cwd=tmp_path, env=api.env, capture_output=True, text=True)
    assert done.stdout == "3 6\n", done.stderr


@pytest.mark.slow
def test_futures_outlast_a_restart_but_not_a_server_that_stays_away(server, monkeypatch):
    monkeypatch.setenv("OFFERPACK_STATE", str(server.state))
    server.http.put("/v1/pools/default/pause")
    pools = Executor(), Executor(patience=0)
    patient, hasty = (pool.submit(abs, -1) for pool in pools)
    assert server.stop() == 0
    assert isinstance(hasty.exception(90), UnreachableError | ApiError)
    server.start()
    server.http.delete("/v1/pools/default/pause")
    assert patient.result(90) == 1
    for pool in pools:
        pool.shutdown()


@pytest.mark.slow
def test_hundreds_of_small_functions_run_on_the_embedded_host(server):
    with Executor(url=server.url, token=server.token, cpus=0.5) as pool:
        assert list(pool.map(lambda x: x * x, range(200))) == [x * x for x in range(200)]
