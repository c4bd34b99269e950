import time
from uuid import UUID, uuid4

from tests.fixtures.api import NOWHERE


def spec(owner, **fields):
    return {"command": "true", "user": owner.name, "constraints": [NOWHERE], **fields}


def listed(person, **query):
    page = person.http.get("/v1/jobs", params={"user": person.name, **query}).json()
    return [job["id"] for job in page["jobs"]]


def test_a_job_needs_only_a_command_and_gets_a_uuid(api, operator):
    answer = api.http.post("/v1/jobs", json={"jobs": [{"command": "true"}]})
    assert answer.status_code == 201
    [job_id] = answer.json()["ids"]
    assert UUID(job_id).version == 4
    assert operator.wait([job_id], timeout=90) == {job_id: "succeeded"}
    [attempt] = operator.job(job_id).attempts
    assert (attempt.outcome, attempt.backfilled, attempt.exit_code) == ("finished", False, 0)
    assert attempt.host == operator.hosts()[0].name


def test_every_field_comes_back_as_it_was_sent(api, alice):
    first = alice.waiting_job()
    sent = {
        "id": f"{alice.name}.all",
        "user": alice.name,
        "command": "echo é",
        "script": "#!/bin/sh\ntrue",
        "chdir": "/data",
        "name": "everything",
        "cpus": 0.25,
        "mem": 1.5,
        "disk": 10,
        "gpus": 1,
        "ports": 2,
        "resources": {"licence": 0.5},
        "priority": -3,
        "pool": "default",
        "max_runtime": 90,
        "max_attempts": 4,
        "free_retries": False,
        "backfill": False,
        "exclusive": True,
        "constraints": [
            {"attribute": "rack", "operator": "in", "values": ["a", "b"], "soft": True}
        ],
        "group": {
            "id": alice.name,
            "rule": "balanced",
            "attribute": "rack",
            "minimum": 2,
            "soft": True,
            "name": "pair",
            "max_running": 3,
        },
        "after": [first],
        "after_any": [first],
        "expected_runtime": 60,
        "start_by": time.time() + 3600,
        "env": {"A": "1=2"},
        "uris": [{"value": "/data.tgz", "executable": False, "extract": False, "cache": True}],
        "labels": {"team": "x"},
    }
    answer = api.http.post("/v1/jobs", json={"jobs": [sent]})
    assert answer.status_code == 201, answer.text
    shown = alice.http.get(f"/v1/jobs/{sent['id']}").json()
    assert {name: shown[name] for name in sent} == sent
    assert (shown["state"], shown["awaiting"]) == ("waiting", [first])


def test_a_batch_with_one_bad_job_stores_nothing(api, alice):
    for bad in ({"cpus": -1}, {"after": ["no-such-job"]}):
        answer = api.http.post("/v1/jobs", json={"jobs": [spec(alice), spec(alice, **bad)]})
        assert answer.status_code == 422
    assert listed(alice) == []


def test_sending_a_batch_again_is_harmless_but_changing_it_is_refused(api, alice, bob):
    job = spec(
        alice, constraints=[], after=[bob.waiting_job()], id=alice.name, env={"A": "1", "B": "2"}
    )
    first = api.http.post("/v1/jobs", json={"jobs": [job]})
    alice.http.put(f"/v1/jobs/{alice.name}/priority", json={"priority": 7})
    again = api.http.post("/v1/jobs", json={"jobs": [job | {"env": {"B": "2", "A": "1"}}]})
    changed = api.http.post("/v1/jobs", json={"jobs": [spec(alice), job | {"cpus": 2}]})
    assert (first.status_code, first.json()) == (201, {"ids": [alice.name], "created": 1})
    assert (again.status_code, again.json()) == (200, {"ids": [alice.name], "created": 0})
    assert changed.status_code == 409
    assert listed(alice) == [alice.name]


def test_pages_give_each_job_once_though_more_arrive(api, alice):
    ids = api.http.post("/v1/jobs", json={"jobs": [spec(alice)] * 7}).json()["ids"]
    seen, query = [], {"user": alice.name, "limit": 3}
    while True:
        page = alice.http.get("/v1/jobs", params=query).json()
        seen += [job["id"] for job in page["jobs"]]
        if page["next"] is None:
            break
        query["cursor"] = page["next"]
        alice.waiting_job()
    assert seen == ids[::-1]


def test_lists_are_filtered_by_state_name_group_and_time(alice):
    killed = alice.waiting_job(name="train-1")
    between = time.time()
    grouped = alice.waiting_job(name="test-1", group={"id": alice.name})
    alice.http.delete(f"/v1/jobs/{killed}")
    assert listed(alice, state="killed") == [killed]
    assert listed(alice, state=["killed", "waiting"]) == [grouped, killed]
    assert listed(alice, name="tr*") == [killed]
    assert listed(alice, group=alice.name) == [grouped]
    assert (listed(alice, since=between), listed(alice, until=between)) == ([grouped], [killed])
    assert listed(alice, pool="elsewhere") == []


def test_killing_several_jobs_kills_none_if_one_is_unknown(alice):
    job = alice.waiting_job()
    answer = alice.http.post("/v1/jobs/kill", json={"ids": [job, str(uuid4())]})
    assert answer.status_code == 404
    assert listed(alice, state="waiting") == [job]


def test_a_group_is_counted_and_killed_as_one(alice):
    group = {"id": alice.name, "name": "sweep"}
    alice.ended_job(group=group)
    alice.waiting_job(group=group)
    assert alice.http.delete(f"/v1/groups/{alice.name}").status_code == 204
    shown = alice.http.get(f"/v1/groups/{alice.name}").json()
    assert (shown["user"], shown["group"]["name"]) == (alice.name, "sweep")
    assert {state: n for state, n in shown["states"].items() if n} == {"succeeded": 1, "killed": 1}


def test_a_failed_job_runs_again_on_retry_and_a_succeeded_one_does_not(
    api, operator, alice, tmp_path
):
    job = alice.ended_job(f"test -e {tmp_path}/go")
    (tmp_path / "go").touch()
    assert operator.retry([job])[0].state == "waiting"
    assert operator.wait([job], timeout=90) == {job: "succeeded"}
    assert [attempt.outcome for attempt in operator.job(job).attempts] == ["failed", "finished"]
    assert api.http.post("/v1/jobs/retry", json={"ids": [job]}).status_code == 409


def test_a_retry_answers_with_the_jobs_that_it_revives(operator, alice):
    first = alice.waiting_job()
    second = alice.job(after=[first])
    operator.kill([first])
    assert [job.id for job in operator.retry([first])] == [first, second]
    assert [(job.id, job.state) for job in operator.retry([second])] == [(second, "waiting")]


def test_why_answers_for_waiting_and_ended_jobs(operator, alice):
    waiting, failed = operator.why(alice.waiting_job()), operator.why(alice.ended_job("exit 3"))
    assert "rack" in waiting.model_dump_json()
    assert (waiting.state, failed.state) == ("waiting", "failed")
    assert "3" in failed.summary


def test_files_are_listed_and_read_in_ranges(operator, alice):
    job = alice.ended_job("printf 0123456789; mkdir out; head -c 2500000 /dev/zero > 'out/a b'")
    assert operator.read(job) == b"0123456789"
    assert operator.read(job, offset=2, length=3) == b"234"
    assert operator.read(job, offset=-2) == b"89"
    assert operator.read(job, offset=99) == b""
    assert operator.read(job, "out/a b") == bytes(2_500_000)
    assert [(file.path, file.size) for file in operator.files(job, "out")] == [("out/a b", 2500000)]
    headers = alice.http.get(f"/v1/jobs/{job}/files/stdout?length=1").headers
    assert (headers["x-file-size"], headers["content-type"]) == ("10", "application/octet-stream")
    for path, status in (("absent", 404), ("stdout?attempt=2", 404), ("out", 400)):
        assert alice.http.get(f"/v1/jobs/{job}/files/{path}").status_code == status


def test_killing_by_filter_refuses_to_guess_and_is_logged(api, operator, alice):
    jobs = [alice.waiting_job() for _ in range(7)]
    for query in ({}, {"user": alice.name, "nmae": "x"}, {"user": alice.name, "search": ""}):
        assert api.http.delete("/v1/jobs", params=query).status_code == 400, query
    assert operator.kill_matching(user=alice.name, states=["failed"]) == []
    assert alice.http.delete("/v1/jobs", params={"user": alice.name}).json() == {"ids": jobs[::-1]}
    assert f"{alice.name} killed 7 jobs: {jobs[-1]}, " in api.log


def test_a_script_needs_a_name(api, alice):
    answer = api.http.post("/v1/jobs", json={"jobs": [spec(alice, command="'a", script="ls")]})
    assert (answer.status_code, answer.json()["field"]) == (422, "jobs[0].script")


def test_a_group_may_be_waited_for_in_the_batch_that_starts_it(api, operator, alice):
    last = spec(alice, after=["group:first"])
    batch = [last, *[spec(alice, group={"id": "first"})] * 2]
    ids = api.http.post("/v1/jobs", json={"jobs": batch}).json()["ids"]
    assert operator.job(ids[0]).awaiting == tuple(ids[1:])
