"""Cook's published clients, unmodified, against the embedded host and against real Mesos."""

import json
import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import pytest
import requests
from cookclient import JobClient
from cookclient.containers import DockerContainer
from cookclient.jobs import Disk, State, Status

from tests.fixtures.api import Person
from tests.fixtures.server import wait_until


@pytest.fixture(
    params=[
        pytest.param("embedded", marks=pytest.mark.slow),
        pytest.param("mesos", marks=pytest.mark.mesos),
    ]
)
def account(request):
    """A server's URL, a user and a token. The embedded host takes only the operator's."""
    if request.param == "embedded":
        server = request.getfixturevalue("api")
        return server.url, request.getfixturevalue("alice").name, server.token
    cluster = request.getfixturevalue("mesos")("cpus:4;mem:4096@rack:r1")
    server = request.getfixturevalue("start_server")("--master", cluster.url)
    return server.url, "alice", Person(server, "alice").token


def test_cs_submits_watches_reads_and_kills(account, tmp_path):
    url, user, token = account
    auth = {"type": "basic", "basic": {"user": user, "pass": token}}
    config = {"clusters": [{"name": "here", "url": url}], "http": {"auth": auth}}
    (tmp_path / ".cs.json").write_text(json.dumps(config))

    def cs(*args, stdin="", status=0):
        run = subprocess.run(
            [Path(sys.executable).with_name("cs"), *args],
            input=stdin,
            cwd=tmp_path,
            env=os.environ | {"USER": user, "HOME": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert run.returncode == status, run.stdout + run.stderr
        return run.stdout + run.stderr

    def show(uuid):
        return json.loads(cs("show", "--json", uuid))["clusters"]["here"]["jobs"][0]

    command = "seq 3000; echo $WHO $COOK_JOB_UUID > note"
    done = cs("--silent", "submit", "--env", "WHO=me", "--name", "count", command).strip()
    cs("wait", "--interval", "1", done)
    job = show(done)
    assert (job["state"], job["user"], job["env"]) == ("success", user, {"WHO": "me"})
    instance = job["instances"][0]["task_id"]
    assert instance in cs("show", done)
    assert done in cs("show", instance)
    assert {"note", "stdout", "stderr"} <= set(cs("ls", done).split())
    assert "note" in cs("ls", "-l", instance, "note")
    assert cs("cat", done, "note") == f"me {done}\n"
    assert "\n1500\n1501\n" in cs("tail", "--lines", "2000", done)

    group = str(uuid4())
    options = ("--group", group, "--group-name", "naps", "--cpus", "0.5")
    first, second = cs("--silent", "submit", *options, stdin="sleep 300\nsleep 301\n").split()
    wait_until(lambda: len(cs("jobs", "--running", "-1").split()) == 2)
    assert f"naps ({group})" in cs("usage")
    assert json.loads(cs("usage", "--json"))["clusters"]["here"]["usage"]["cpus"] == 1
    assert first in cs("jobs", "--exclude-custom-executor", "--running", "--waiting")
    cs("kill", first)
    assert show(first)["state"] == "failed"
    cs("kill", group)
    cs("wait", "--interval", "1", group)
    assert "naps" in cs("show", group)
    assert second in cs("jobs", "--failed")
    assert done in cs("jobs", "--success", "--name", "cou*")

    assert "checkpoint: is not supported" in cs("submit", "--checkpoint", "true", status=1)


def test_job_client_submits_queries_and_kills(account):
    url, user, token = account
    client = JobClient(url, auth=(user, token))

    def ended(uuid):
        return wait_until(lambda: (job := client.query(uuid)).status is Status.COMPLETED and job)

    good = client.submit(command='test "$A" = 1', env={"A": "1"}, labels={"team": "x"}, priority=7)
    bad, slow = client.submit_all(
        [
            {"command": "exit 3", "max-retries": 2},
            {"command": "sleep 300", "max-runtime": timedelta(seconds=1)},
        ]
    )
    stuck = client.submit(
        command="true",
        constraints=[["rack", "EQUALS", "nowhere"]],
        container=DockerContainer("debian:12"),
        disk=Disk(request=10.0),
        disable_mea_culpa_retries=True,
    )

    job = ended(good)
    assert (job.state, job.user, job.priority, job.labels) == (
        State.SUCCESS,
        user,
        7,
        {"team": "x"},
    )
    assert (job.max_runtime, job.application.name) == (timedelta(days=1), "cook-python-client")
    job = ended(bad)
    assert (job.state, job.retries_remaining) == (State.FAILED, 0)
    assert [instance.exit_code for instance in job.instances] == [3, 3]
    assert ended(slow).state is State.FAILED
    job = client.query(stuck)
    assert (job.status, job.container.image, job.disk.request) == (Status.WAITING, "debian:12", 10)
    client.kill(stuck)
    assert [job.state for job in client.query_all([stuck, good])] == [State.FAILED, State.SUCCESS]
    with pytest.raises(requests.HTTPError, match="409"):
        client.submit(command="true", uuid=good)
    with pytest.raises(requests.HTTPError, match="401"):
        JobClient(url, auth=(user, "wrong")).query(good)
