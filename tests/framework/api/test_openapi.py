import subprocess
import sys
from uuid import uuid4

import pytest

from framework.client import Client, JobSpec
from framework.store.codec import instance_id
from tests.fixtures.api import Person

# It keeps most of what it makes, and would spend much of its time looking for garbage.
SCHEMATHESIS = """
import gc, runpy
gc.set_threshold(200_000, 20, 100)
runpy.run_module("schemathesis.cli", run_name="__main__")
"""


def test_the_schema_says_that_every_route_but_health_needs_a_token(api):
    schema = api.http.get("/openapi.json").json()
    assert schema["security"] == [{"bearer": []}, {"basic": []}]
    paths = schema["paths"]
    assert [path for path in paths if paths[path].get("get", {}).get("security") == []] == [
        "/health"
    ]
    assert "HTTPValidationError" not in schema["components"]["schemas"]


def test_a_wrong_route_is_named(api):
    for path, status in (("/v1/job", 404), ("/v1/pools", 405)):
        answer = api.http.delete(path)
        assert answer.status_code == status
        assert answer.json()["error"].startswith(f"there is no route DELETE {path}; ")


def test_the_schema_says_that_every_error_is_json(api):
    for path, operations in api.http.get("/openapi.json").json()["paths"].items():
        for operation in operations.values():
            assert list(operation["responses"]["4XX"]["content"]) == ["application/json"], path


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(server, tmp_path):
    alice, group = Person(server), str(uuid4())
    ended = alice.ended_job("echo hi; false", group={"id": group})
    # Generated commands must be stored but never run, and no request can undo a setting.
    server.args += ["--set=offers.headroom.cpus=1000"]
    server.restart()
    operator = Client(server.url, server.token)
    [smallest] = operator.submit([JobSpec(command="true", cpus=0.001, mem=0.001)]).ids
    server.until(lambda: operator.why(smallest).ruled_out)
    instance = instance_id(operator.job(ended).attempts[0].task_id)
    (tmp_path / "schemathesis.toml").write_text(f"""
        generation.max-examples = 6
        generation.database = "none"
        [dictionaries]
        jobs.values = ["{ended}", "{smallest}", "{group}", "{instance}"]
        paths.values = ["stdout", "", "/sandboxes/{instance}/stdout", "/sandboxes/{instance}/.."]
        pools.values = ["default"]
        waits.values = [0, 0.01]
        [parameters]
        "body.timeout" = {{ dictionary = "waits", probability = 1.0 }}
        job_id = {{ dictionary = "jobs", probability = 0.7 }}
        group_id = {{ dictionary = "jobs", probability = 0.7 }}
        path = {{ dictionary = "paths", probability = 0.5 }}
        pool = {{ dictionary = "pools", probability = 0.7 }}
        "path.uuid" = {{ dictionary = "jobs", probability = 0.7 }}
        "body.ids[*]" = {{ dictionary = "jobs", probability = 0.9 }}
        "body.jobs[*].pool" = {{ dictionary = "pools", probability = 0.9 }}
        [[operations]]
        include-name = ["POST /v1/jobs", "POST /jobs"]
        generation.max-examples = 40
    """)

    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    run = subprocess.run(
        [
            *(sys.executable, "-c", SCHEMATHESIS, "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {server.token}", "--checks", checks),
            *("--phases=fuzzing", "--seed=1"),
            *("--suppress-health-check=all", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stdout + run.stderr
    jobs = list(operator.jobs())
    assert len(jobs) > 10, "too few generated jobs got as far as the store"
    assert [job.id for job in jobs if job.attempts] == [ended]
    assert "Traceback" not in server.log
