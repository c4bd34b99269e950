import sys
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

import pytest

from framework.client import QuotaSpec
from framework.cook.submissions import CookJob

DOCKER = {"type": "docker", "docker": {"image": "debian"}}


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
    job |= {"expected-runtime": 1000, "executor": "mesos", "status": "INITIALIZED"}
    answer = submit(cook, job | {"uuid": job["uuid"].upper()})
    assert (answer.status_code, answer.json()) == (201, f"submitted jobs {job['uuid']}")
    ours = operator.job(job["uuid"])
    assert (ours.max_runtime, ours.ports, ours.uris[0].extract) == (1.5, 1, False)
    assert (str(ours.constraints[0]), ours.env["COOK_JOB_MEM_MB"]) == ("rack=nowhere", "32.0")
    assert ours.expected_runtime == 1
    theirs = cook.get(f"/jobs/{job['uuid']}").json()
    assert (theirs["status"], theirs["executor"]) == ("waiting", "mesos")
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


def test_a_group_keeps_its_rule_and_is_joined_only_with_the_override(cook, api):
    uuid = str(uuid4())
    placement = {"type": "balanced", "parameters": {"attribute": "rack", "minimum": 2}}
    group = {"uuid": uuid, "name": "pair", "host-placement": placement}
    stragglers = group | {"straggler-handling": {"type": "quantile-deviation"}}
    first, second = spec(group=uuid), spec(group=uuid)
    assert "straggler" in submit(cook, first, groups=[stragglers]).json()["field"]
    assert submit(cook, first, groups=[group]).json().endswith(f" submitted groups {uuid}")
    assert submit(cook, second).status_code == 400
    assert "another user" in submit(api.http, second, override_group_immutability=True).text
    assert submit(cook, second, override_group_immutability=True).status_code == 201
    [shown] = cook.get("/group", params={"uuid": uuid, "detailed": True}).json()
    assert (shown["host_placement"], shown["waiting"], shown["completed"]) == (placement, 2, 0)
    assert cook.get(f"/jobs/{first['uuid']}").json()["groups"] == [{"uuid": uuid, "name": "pair"}]
    assert cook.get("/rawscheduler", params={"job": first["uuid"]}).json()[0]["groups"] == [uuid]


def test_lists_are_paged_by_the_submit_times_that_they_show(cook, alice):
    jobs = [spec() for _ in range(12)]
    for job in jobs:
        submit(cook, job)
    everything = {"user": alice.name, "state": "waiting", "start": 0}
    times = {job["uuid"]: job["submit_time"] for job in cook.get("/jobs", params=everything).json()}
    assert len(times) == len(jobs)
    for uuid, at in times.items():
        for start, end, listed in ((at, at + 1, True), (0, at, False), (at + 1, 2**43, False)):
            page = cook.get("/jobs", params=everything | {"start": start, "end": end})
            assert (uuid in page.text) == listed


def test_the_older_list_reaches_back_some_hours_from_its_end(cook, alice):
    job = spec()
    submit(cook, job)
    later = cook.get(f"/jobs/{job['uuid']}").json()["submit_time"] + 30 * 3_600_000

    def listed(**more):
        return cook.get("/list", params={"user": alice.name, "state": "waiting", **more})

    assert len(listed().json()) == 1
    assert listed(**{"end-ms": later}).json() == []
    assert len(listed(**{"end-ms": later, "since-hours-ago": 31}).json()) == 1
    assert listed(**{"since-hours-ago": 169}).status_code == 400


def test_a_task_knows_its_instance_which_can_be_looked_up(cook, operator):
    command = "echo $COOK_INSTANCE_NUM $COOK_INSTANCE_UUID; test $COOK_INSTANCE_NUM = 1"
    job = spec(command=command, constraints=[], **{"max-retries": 2})
    submit(cook, job)
    assert operator.wait([job["uuid"]], timeout=90) == {job["uuid"]: "succeeded"}
    failed, finished = cook.get(f"/jobs/{job['uuid']}").json()["instances"]
    for number, instance in enumerate((failed, finished)):
        stdout = {"path": f"{instance['sandbox_directory']}/stdout"}
        printed = cook.get("/files/download", params=stdout).text
        assert printed == f"{number} {instance['task_id']}\n"
    found = cook.get(f"/instances/{failed['task_id']}").json()
    assert (found["job"]["uuid"], found["reason_code"]) == (job["uuid"], 99003)
    assert "reason_code" not in finished
    assert cook.get(f"/instances/{uuid4()}").status_code == 404


def test_usage_and_limits_list_even_a_single_pool_unless_one_is_named(cook, alice):
    alice.running_job(cpus=0.25)
    for route in ("/usage", "/share", "/quota"):
        one = cook.get(route, params={"user": alice.name, "pool": "default"}).json()
        assert cook.get(route, params={"user": alice.name}).json() == one | {
            "pools": {"default": one}
        }
    used = cook.get("/usage").json()["users"][alice.name]["total_usage"]
    assert used == {"cpus": 0.25, "mem": 32, "gpus": 0, "jobs": 1}


def test_statistics_sum_the_instances_of_a_status_name_and_time(cook, operator, alice):
    name = alice.name
    ids = [alice.job(command, name=name, cpus=0.5) for command in ("true", "false", "exit 2")]
    operator.wait(ids, timeout=90)
    instances = [cook.get(f"/jobs/{job}").json()["instances"][0] for job in ids]
    starts = [instance["start_time"] for instance in instances]
    asked = {"status": "failed", "start": min(starts), "end": max(starts) + 1, "name": f"{name}*"}

    def stats(**changes):
        return cook.get("/stats/instances", params=asked | changes)

    report = stats().json()
    ran = sorted((each["end_time"] - each["start_time"]) / 1000 for each in instances[1:])
    overall, near = report["overall"], partial(pytest.approx, abs=0.003)
    assert (overall["count"], overall["mem-seconds"]["total"] / 32) == (2, near(sum(ran)))
    percentiles = overall["run-time-seconds"]["percentiles"]
    assert [percentiles["50"], percentiles["75"]] == near(ran)
    assert report["leaders"]["cpu-seconds"] == {alice.name: near(sum(ran) / 2)}
    reasons = {each["code"]: each["description"] for each in cook.get("/failure_reasons").json()}
    assert report["by-user-and-reason"] == {alice.name: {reasons[99003]: overall}}
    assert stats(status="success").json()["overall"]["count"] == 1
    assert stats(name="other").json()["overall"] == {}
    assert stats(start=min(starts) - 9, end=min(starts)).json()["overall"] == {}
    assert [stats(**bad).status_code for bad in ({"start": 0}, {"status": "done"})] == [400, 400]


def test_the_server_describes_itself_and_limits_that_it_holds_to(cook, api):
    info = cook.get("/info").json()
    assert set(info) == {"authentication-scheme", "commit", "start-time", "version", "leader-url"}
    assert datetime.fromisoformat(info["start-time"]) < datetime.now(UTC)
    assert info["leader-url"] == api.url
    limits = cook.get("/settings").json()["task-constraints"]
    assert limits["timeout-interval-minutes"] == 1
    for field, limit in (("cpus", "cpus"), ("ports", "max-ports"), ("max-retries", "retry-limit")):
        answers = [submit(cook, spec(**{field: limits[limit] + over})) for over in (0, 1)]
        assert [answer.status_code for answer in answers] == [201, 400], field


def test_setting_one_amount_of_a_quota_or_share_keeps_the_others(cook, alice):
    change = {"user": alice.name, "reason": "test"}
    for kind in ("share", "quota"):
        for amounts in ({"cpus": 2}, {"mem": 64}):
            assert cook.post(f"/{kind}", json=change | {kind: amounts}).status_code == 201
        shown = cook.get(f"/{kind}", params={"user": alice.name}).json()
        assert (shown["cpus"], shown["mem"]) == (2, 64)
    lifted = cook.post("/quota", json=change | {"quota": {"cpus": sys.float_info.max}}).json()
    assert (lifted["cpus"], lifted["mem"]) == (sys.float_info.max, 64)
    assert cook.delete("/quota", params=change).status_code == 204
    unlimited = dict.fromkeys(("cpus", "mem", "gpus"), sys.float_info.max) | {"count": 2**31 - 1}
    assert cook.get("/quota", params={"user": alice.name, "pool": "default"}).json() == unlimited


def test_only_the_operator_impersonates(api, operator, alice, bob):
    job, as_alice = spec(), {"X-Cook-Impersonate": alice.name}
    assert api.http.post("/jobs", json={"jobs": [job]}, headers=as_alice).status_code == 201
    assert operator.job(job["uuid"]).user == alice.name
    answer = bob.http.delete("/rawscheduler", params={"job": job["uuid"]}, headers=as_alice)
    assert answer.status_code == 403


@pytest.mark.parametrize("path", ["/list", "/jobs"])
def test_a_name_filter_has_only_the_characters_that_cook_takes(cook, alice, path):
    query = {"user": alice.name, "state": "waiting"}
    answers = [cook.get(path, params=query | {"name": name}) for name in ("a.B_1-*", "a b", "[a]")]
    assert [answer.status_code for answer in answers] == [200, 400, 400]


@pytest.mark.parametrize(("gpus", "added"), [(1, ["gpu-type=nvidia-t4"]), (0, [])])
def test_a_gpu_job_goes_only_to_hosts_with_the_model_that_it_names(cook, operator, gpus, added):
    job = spec(gpus=gpus, env={"COOK_GPU_MODEL": "nvidia-t4"})
    submit(cook, job)
    assert list(map(str, operator.job(job["uuid"]).constraints)) == ["rack=nowhere", *added]


def test_a_label_names_the_jobs_team():
    job = CookJob.model_validate(spec(labels={"offerpack/team": "vision", "team": "theirs"}))
    assert job.to_job("ann", "default", None).team == "vision"
