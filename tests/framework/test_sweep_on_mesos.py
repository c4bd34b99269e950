"""A day's work from the command line, on a real cluster."""

import json
import random
import subprocess

import pytest

from framework.client import Client, Executor
from tests.fixtures.server import OFFERPACK

pytestmark = pytest.mark.mesos

FIT = """#!/bin/sh
sleep 0.5
if [ $OFFERPACK_ARRAY_INDEX = 3 ] && mkdir flaked 2>/dev/null; then exit 9; fi
echo $((OFFERPACK_ARRAY_INDEX * $1)) > part-$OFFERPACK_ARRAY_INDEX
"""


def test_a_capped_sweep_with_a_flaky_task_is_retried_reduced_and_accounted_for(
    mesos, start_server, tmp_path
):
    server = start_server("--master", mesos("cpus:4;mem:4096", "cpus:4;mem:4096").url)
    (tmp_path / "fit.sh").write_text(FIT)

    def offerpack(*args, status=0):
        done = server.cli(*args)
        assert done.returncode == status, done.stderr
        return done.stdout

    def submit(*args):
        return offerpack("submit", "--user=ann", "--chdir", tmp_path, *args).split()

    sweep = submit("--array=0-5%2", "--group=sweep", "--cpus=500m", tmp_path / "fit.sh", 10)
    (tmp_path / "fit.sh").unlink()
    [reduce] = submit("--after=sweep", "cat part-* | paste -sd+ > total")
    [cleanup] = submit("--after-any=sweep", "--mem=1G", "ls -d flaked part-* > left")

    ended = json.loads(offerpack("wait", "--json", *sweep, reduce, cleanup, status=1))
    assert [job for job, state in ended.items() if state != "succeeded"] == [sweep[3], reduce]
    assert len((tmp_path / "left").read_text().split()) == 6
    offerpack("retry", "--group=sweep")
    offerpack("wait", reduce)
    assert (tmp_path / "total").read_text() == "0+10+20+30+40+50\n"

    with Client(server.url, server.token) as client:
        jobs = list(client.jobs())
    tasks = [(job, task) for job in jobs for task in job.attempts]
    fits = [task for job, task in tasks if job.id in sweep]
    at_once = [sum(a.launched_at <= b.launched_at < a.ended_at for a in fits) for b in fits]
    assert (len(fits), max(at_once)) == (7, 2)

    hours = [(job, (t.ended_at - (t.started_at or t.launched_at)) / 3600) for job, t in tasks]
    [row] = json.loads(offerpack("accounting", "--since=1d", "--json"))
    assert (row["user"], row["jobs"], row["attempts"]) == ("ann", 8, 9)
    assert row["cpu_hours"] == pytest.approx(sum(job.cpus * h for job, h in hours))
    assert row["mem_gb_hours"] == pytest.approx(sum(job.mem / 1024 * h for job, h in hours))
    summary = json.loads(offerpack("group", "--json", "sweep"))
    assert summary["cpu_hours"] == pytest.approx(sum(0.5 * h for j, h in hours if j.id in sweep))


def test_run_fetch_gangs_and_functions_work_there_too(mesos, start_server, tmp_path):
    server = start_server("--master", mesos("cpus:2;mem:512", "cpus:2;mem:512").url)
    script = "mkdir out; cd out; echo a > a; ln -s . loop; ln -s /etc /etc/passwd .; exit 3"
    assert server.cli("run", "--id=job", script).returncode == 3
    fetched = server.cli("fetch", "job", "out", "--to", tmp_path)
    assert (fetched.returncode, fetched.stdout) == (0, f"{tmp_path}/out/a\n")
    assert (fetched.stderr.count("was left out"), (tmp_path / "out/a").read_text()) == (3, "a\n")
    gang = server.cli("run", "--id=gang", "--gang=2", "--gang-unique", "echo $OFFERPACK_RANK")
    assert (gang.returncode, sorted(gang.stdout.splitlines())) == (0, ["[0] 0", "[1] 1"])
    assert len(server.http.get("/v1/jobs/gang").json()["hosts"]) == 2
    data = random.Random(1).randbytes(64_000)
    with Executor(url=server.url, token=server.token) as pool:
        assert pool.submit(bytes, data).result() == data


def test_run_outlasts_a_restart_and_the_loss_of_its_host(mesos, start_server, tmp_path):
    cluster = mesos("cpus:1;mem:512", "cpus:1;mem:512")
    server = start_server("--master", cluster.url)
    script = "echo try; mkdir tried 2>&- && sleep 50; exit 4"
    command = [*OFFERPACK, "run", "--id=job", "--chdir", tmp_path, script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=server.env) as run:
        assert run.stdout.readline() == b"try\n"
        server.restart()
        cluster.mark_gone(int(server.jobs()[0]["host"][len("agent")]))
        assert (run.stdout.read(), run.wait(90)) == (b"try\n", 4)
