"""The whole server on real Mesos: how a task's end is brought about, and how it is recorded."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from placement.model.lifecycle import TaskState
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.mesos

FORMAT_1 = Path(__file__).parents[1] / "store/samples/format_1.sql"


def ended(run, job_id):
    return run.server.until(lambda: (job := run.jobs[job_id])["ended_at"] and job)


@pytest.mark.parametrize(("agents", "tries"), [(1, 1), (3, 2)])
def test_what_cannot_be_had_fails_its_job_on_a_second_host_or_the_only_one(
    mesos, site, agents, tries
):
    cluster = mesos(*["cpus:4;mem:4096"] * agents, flags=["--switch_user=true"])
    run = site(cluster.url)
    run.server.until(lambda: len(run.server.http.get("/v1/hosts").json()) == agents)
    faults = {
        "Failed to fetch": {"uris": [{"value": "/no/such/file"}]},
        "image": {"image": "no-such:image"},
        "No such user": {"user": "no-account"},
    }
    run.server.submit(*(run.spec(f"job{n}", **fault) for n, fault in enumerate(faults.values())))
    for number, words in enumerate(faults):
        job = ended(run, f"job{number}")
        assert (job["state"], words in job["reason"]) == ("failed", True)
        assert [attempt["exit_code"] for attempt in job["attempts"]] == [None] * tries
        assert len({attempt["host"] for attempt in job["attempts"]}) == tries
    assert {host["status"] for host in run.server.http.get("/v1/hosts").json()} == {"ready"}


def test_a_job_that_overruns_while_the_server_is_down_fails(mesos, site):
    cluster = mesos()
    run = site(cluster.url, "preemption.grace=0.5")
    run.submit("job", held=True, max_runtime=3)
    run.until_running("job")
    run.server.kill()
    wait_until(lambda: cluster.tasks()[0]["state"] == "TASK_FAILED")
    run.release()
    run.server.start()
    job = ended(run, "job")
    assert (job["state"], "limit" in job["reason"]) == ("failed", True)


def test_a_failure_that_is_first_replayed_keeps_its_exit_code(mesos, proxy, site):
    front = proxy(mesos())
    run = site(front.address)
    spec = run.spec("job", held=True)
    run.server.submit(spec | {"command": f"{spec['command']}; exit 4"})
    run.until_running("job")
    status = {"task_id": {"value": "job.1"}, "state": "TASK_FAILED"}
    replay = {"reason": "REASON_RECONCILIATION", "message": "Reconciliation: Latest task state"}
    front.stream.emit({"type": "UPDATE", "update": {"status": status | replay}})
    run.release()
    job = ended(run, "job")
    assert (job["reason"], run.attempts("job", "exit_code")) == (
        "Command exited with status 4",
        [4],
    )


def test_a_master_that_answers_each_kill_with_running_is_not_flooded(mesos, proxy, site):
    front = proxy(mesos())
    run = site(front.address)
    status = {"task_id": {"value": "stranger.1"}, "state": "TASK_RUNNING"}

    def still_running(exchange=None):
        front.stream.emit({"type": "UPDATE", "update": {"status": status}})
        return exchange and exchange.answer(202)

    front.inject("KILL", still_running, times=10_000)
    still_running()
    run.server.until(lambda: "KILL" in front.requests)
    run.submit("job")  # Long enough for dozens of rounds.
    run.until_all_succeed()
    assert front.requests.count("KILL") <= 3


def test_the_running_tasks_of_a_store_of_format_1_are_adopted(mesos, probe, start_server, tmp_path):
    cluster = mesos()
    earlier = probe(cluster.url)
    attempt = earlier.start(f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo done", "plain")
    earlier.follow("plain.1", TaskState.RUNNING)
    earlier.stop()
    (state := tmp_path / "old").mkdir(mode=0o700)
    place = {"agent_id": attempt.agent_id, "host": attempt.host, "agent_url": attempt.agent_url}
    with closing(sqlite3.connect(state / "offerpack.db")) as db, db:
        db.executescript(FORMAT_1.read_text())
        framework_id = json.dumps(earlier.framework_id)
        db.execute("UPDATE entries SET value = ? WHERE kind = 'framework_id'", [framework_id])
        for field, value in place.items():
            db.execute(
                "UPDATE jobs SET progress = json_set(progress, ?, ?) WHERE id = 'plain'",
                [f"$.attempts[0].{field}", value],
            )

    server = start_server("--master", cluster.url, state=state)
    server.until(lambda: server.jobs("waiting", "running")[0]["attempts"][0]["started_at"])
    (tmp_path / "go").touch()
    server.until(lambda: server.jobs("succeeded"))
    assert [task["id"] for task in cluster.tasks()] == ["plain.1"]
    assert server.cli("logs", "plain").stdout == "done\n"
