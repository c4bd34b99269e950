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
    server = request.getfixturevalue("start_server")(
        "--master", cluster.url, "--set=mesos.user_images=true"
    )
    return server.url, "alice", Person(server, "alice").token


def command_line(home, user, token, **clusters):
    """Runs `cs`, and gives all that it printed."""
    auth = {"type": "basic", "basic": {"user": user, "pass": token}}
    named = [{"name": name, "url": url} for name, url in clusters.items()]
    (home / ".cs.json").write_text(json.dumps({"clusters": named, "http": {"auth": auth}}))

    def cs(*args, stdin="", status=0):
        run = subprocess.run(
            [Path(sys.executable).with_name("cs"), *args],
            input=stdin,
            cwd=home,
            env=os.environ | {"USER": user, "HOME": str(home), "CS_ADMIN": "true"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert run.returncode == status, run.stdout + run.stderr
        return run.stdout + run.stderr

    return cs


def test_cs_submits_watches_reads_and_kills(account, tmp_path):
    url, user, token = account
    cs = command_line(tmp_path, user, token, here=url)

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
    pools = json.loads(cs("usage", "--json"))["clusters"]["here"]["pools"]
    assert pools["default"]["usage"]["cpus"] == 1
    assert first in cs("jobs", "--exclude-custom-executor", "--running", "--waiting")
    cs("kill", first)
    assert show(first)["state"] == "failed"
    cs("kill", group)
    cs("wait", "--interval", "1", group)
    assert "naps" in cs("show", group)
    assert second in cs("jobs", "--failed")
    assert done in cs("jobs", "--success", "--name", "cou*")
    assert int(cs("admin", "instances", "--success")) >= 1

    assert "checkpoint: is not supported" in cs("submit", "--checkpoint", "true", status=1)


def test_job_client_submits_queries_and_kills(account, request):
    image = "debian:12" if request.node.callspec.params["account"] == "mesos" else None
    url, user, token = account
    client = JobClient(url, auth=(user, token))

    def ended(uuid):
        return wait_until(lambda: (job := client.query(uuid)).status is Status.COMPLETED and job)

    told = 'test "$A $COOK_INSTANCE_NUM ${#COOK_INSTANCE_UUID}" = "1 0 36"'
    good = client.submit(command=told, env={"A": "1"}, labels={"team": "x"}, priority=7)
    bad, slow = client.submit_all(
        [
            {"command": "exit 3", "max-retries": 2},
            {"command": "sleep 300", "max-runtime": timedelta(seconds=1)},
        ]
    )
    stuck = client.submit(
        command="true",
        constraints=[["rack", "EQUALS", "nowhere"]],
        container=image and DockerContainer(image),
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
    assert [(each.exit_code, each.reason_code) for each in job.instances] == [(3, 99003)] * 2
    assert [instance.reason_code for instance in ended(slow).instances] == [2003]
    job = client.query(stuck)
    assert (job.status, job.disk.request) == (Status.WAITING, 10)
    assert (job.container and job.container.image) == image
    client.kill(stuck)
    assert [job.state for job in client.query_all([stuck, good])] == [State.FAILED, State.SUCCESS]
    with pytest.raises(requests.HTTPError, match="409"):
        client.submit(command="true", uuid=good)
    with pytest.raises(requests.HTTPError, match="401"):
        JobClient(url, auth=(user, "wrong")).query(good)


@pytest.mark.slow
def test_cs_copies_a_users_limits_from_one_cluster_to_another(api, alice, server, tmp_path):
    api.http.put(f"/v1/quotas/{alice.name}", json={"cpus": 3})
    # `cs` has one password for all of its clusters.
    server.stop()
    (server.state / "token").write_text(api.token)
    server.start()
    cs = command_line(tmp_path, alice.name, api.token, old=api.url, new=server.url)
    copy = ("admin", "limits", "copy", "--user", alice.name, "--from", "old", "--to", "new")
    printed = cs(*copy, stdin="y\n")
    assert "Copied share" in printed
    [copied] = server.http.get("/v1/quotas", params={"user": alice.name}).json()
    assert copied["quota"] == {"count": None, "cpus": 3, "mem": None, "gpus": None}


@pytest.mark.slow
def test_the_clients_read_a_gang_on_parts_of_gpus_as_one_job(start_server, tmp_path):
    server = start_server("--set=embedded.gpus=1")
    gang = {"user": "ann", "gang": 3, "gpus": 0.25, "cpus": 0.5}
    [uuid] = server.submit(gang | {"command": "echo rank $OFFERPACK_RANK; sleep 300"})
    client = JobClient(server.url, auth=("ann", server.token))
    server.until(
        lambda: [each["state"] for each in server.jobs()[0]["attempts"]] == ["running"] * 3
    )
    job = client.query(uuid)
    assert (job.cpus, job.gpus, len(job.instances)) == (1.5, 1, 3)

    cs = command_line(tmp_path, "ann", server.token, here=server.url)
    assert cs("cat", str(job.instances[2].task_id), "stdout") == "rank 2\n"
    usage = json.loads(cs("usage", "--json"))["clusters"]["here"]["pools"]["default"]["usage"]
    assert (usage["cpus"], usage["gpus"], usage["jobs"]) == (1.5, 0.75, 1)
    client.kill(uuid)
    wait_until(lambda: all(each.end_time for each in client.query(uuid).instances))
    assert (client.query(uuid).max_retries, client.query(uuid).retries_remaining) == (1, 0)
