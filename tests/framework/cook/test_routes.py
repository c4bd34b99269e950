import sys
from uuid import uuid4

import pytest

from framework.client import QuotaSpec
from tests.fixtures.api import http_client
from tests.fixtures.server import wait_until

DOCKER = {"type": "docker", "docker": {"image": "debian"}}


@pytest.fixture
def cook(api, alice):
    with http_client(api, auth=(alice.name, api.token)) as client:
        yield client


def spec(**fields):
    waits = {"constraints": [["rack", "equals", "nowhere"]]}
    required = {"uuid": str(uuid4()), "command": "true", "cpus": 1, "mem": 32, "max-retries": 1}
    return required | waits | fields


def submit(cook, *jobs, **batch):
    return cook.post("/jobs", json={"jobs": jobs, **batch})


def docker(**fields):
    return {"container": DOCKER | {"docker": DOCKER["docker"] | fields}}


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"executor": "cook"}, "executor"),
        ({"checkpoint": {"mode": "auto"}}, "checkpoint"),
        ({"progress-output-file": "p"}, "progress-output-file"),
        ({"progress_regex_string": "p"}, "progress_regex_string"),
        ({"disk": {"request": 1, "limit": 2}}, "disk.limit"),
        ({"disk": {"request": 1, "type": "ssd"}}, "disk.type"),
        ({"container": DOCKER | {"volumes": [{"host-path": "/"}]}}, "container.volumes"),
        (docker(network="BRIDGE"), "container.docker.network"),
        (docker(parameters=[{"key": "user", "value": "root"}]), "container.docker.parameters"),
        (docker(force_pull_image=True), "container.docker.force_pull_image"),
        ({"constraints": [["rack", "LIKE", "r.*"]]}, "constraints[0][1]"),
        ({"datasets": []}, "datasets"),
        ({"uuid": "not-one"}, "uuid"),
        ({"max-runtime": 1e15}, "max-runtime"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(cook, fields, name):
    answer = submit(cook, spec(**fields))
    assert (answer.status_code, answer.json()["field"]) == (400, f"jobs[0].{name}")


def test_a_job_is_translated_both_ways(cook, operator):
    application = {"name": "app", "version": "1", "workload-id": "w"}
    job = spec(max_runtime=1500.0, application=application, uris=[{"value": "/a.tgz"}], ports=1)
    job["expected-runtime"] = 1000
    answer = submit(cook, job | {"uuid": job["uuid"].upper()})
    assert (answer.status_code, answer.json()) == (201, f"submitted jobs {job['uuid']}")
    ours = operator.job(job["uuid"])
    assert (ours.max_runtime, ours.ports, ours.uris[0].extract) == (1.5, 1, False)
    assert (str(ours.constraints[0]), ours.env["COOK_JOB_MEM_MB"]) == ("rack=nowhere", "32.0")
    theirs = cook.get(f"/jobs/{job['uuid']}").json()
    assert (theirs["max_runtime"], theirs["expected_runtime"]) == (1500, 1000)
    assert (theirs["application"], theirs["name"], theirs["env"]) == (application, "cookjob", {})
    [why] = cook.get("/unscheduled_jobs", params={"job": job["uuid"]}).json()
    assert "rack" in str(why["reasons"])


def test_refusals_have_cooks_statuses(cook, operator, alice):
    job = spec()
    assert submit(cook, job, job).status_code == 400
    assert submit(cook, job, pool="nowhere").status_code == 400
    assert [submit(cook, job).status_code for _ in range(2)] == [201, 409]
    operator.set_quota(alice.name, QuotaSpec(cpus=0.5))
    assert submit(cook, spec()).status_code == 422


def test_a_partial_lookup_needs_only_one_known_id(cook):
    known, unknown = spec(), str(uuid4())
    submit(cook, known)
    both = {"job": [known["uuid"], unknown]}
    assert cook.get("/rawscheduler", params=both).status_code == 404
    assert len(cook.get("/rawscheduler", params=both | {"partial": True}).json()) == 1
    assert cook.get("/rawscheduler", params={"job": unknown, "partial": True}).status_code == 404
    assert cook.get("/group", params={"uuid": unknown, "partial": True}).json() == []


def test_a_group_keeps_its_rule_and_is_joined_only_with_the_override(cook):
    uuid = str(uuid4())
    placement = {"type": "balanced", "parameters": {"attribute": "rack", "minimum": 2}}
    group = {"uuid": uuid, "name": "pair", "host-placement": placement}
    stragglers = group | {"straggler-handling": {"type": "quantile-deviation"}}
    first, second = spec(group=uuid), spec(group=uuid)
    assert "straggler" in submit(cook, first, groups=[stragglers]).json()["field"]
    assert submit(cook, first, groups=[group]).json().endswith(f" submitted groups {uuid}")
    assert submit(cook, second).status_code == 400
    assert submit(cook, second, override_group_immutability=True).status_code == 201
    [shown] = cook.get("/group", params={"uuid": uuid, "detailed": True}).json()
    assert (shown["host_placement"], shown["waiting"], shown["completed"]) == (placement, 2, 0)
    assert cook.get(f"/jobs/{first['uuid']}").json()["groups"] == [{"uuid": uuid, "name": "pair"}]
    assert cook.get("/rawscheduler", params={"job": first["uuid"]}).json()[0]["groups"] == [uuid]


def test_a_killed_instance_is_retried_and_a_failed_job_can_be_given_more(cook, operator, alice):
    job = alice.running_job(max_attempts=2)

    def kill_latest(count):
        wait_until(lambda: len(operator.job(job).attempts) == count)
        instance = cook.get(f"/jobs/{job}").json()["instances"][-1]["task_id"]
        assert cook.delete("/rawscheduler", params={"instance": instance}).status_code == 204

    assert cook.put("/retry", json={"jobs": [job], "retries": 5}).status_code == 409
    kill_latest(1)
    kill_latest(2)
    assert operator.wait([job], timeout=90) == {job: "failed"}
    assert cook.put("/retry", json={"jobs": [job], "retries": 2}).status_code == 400
    assert cook.put("/retry", json={"jobs": [job], "increment": 3}).status_code == 201
    shown = cook.get(f"/jobs/{job}").json()
    assert (shown["max_retries"], shown["retries_remaining"]) == (5, 3)


def test_setting_one_amount_of_a_quota_or_share_keeps_the_others(cook, alice):
    change = {"user": alice.name, "reason": "test"}
    for kind in ("share", "quota"):
        for amounts in ({"cpus": 2}, {"mem": 64}):
            assert cook.post(f"/{kind}", json=change | {kind: amounts}).status_code == 201
        shown = cook.get(f"/{kind}", params={"user": alice.name}).json()
        assert (shown["cpus"], shown["mem"]) == (2, 64)
    assert cook.delete("/quota", params=change).status_code == 204
    unlimited = dict.fromkeys(("cpus", "mem", "gpus"), sys.float_info.max) | {"count": 2**31 - 1}
    assert cook.get("/quota", params={"user": alice.name}).json() == unlimited


def test_only_the_operator_impersonates(api, operator, alice, bob):
    job, as_alice = spec(), {"X-Cook-Impersonate": alice.name}
    assert api.http.post("/jobs", json={"jobs": [job]}, headers=as_alice).status_code == 201
    assert operator.job(job["uuid"]).user == alice.name
    answer = bob.http.delete("/rawscheduler", params={"job": job["uuid"]}, headers=as_alice)
    assert answer.status_code == 403
