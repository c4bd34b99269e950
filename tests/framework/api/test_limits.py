import json

import pytest
from pydantic import ValidationError

from framework.client import JobSpec
from framework.cook.submissions import CookJob
from tests.fixtures.api import NOWHERE

JSON = {"Content-Type": "application/json"}


def post(api, body, path="/v1/jobs"):
    content = json.dumps(body) if isinstance(body, dict) else body
    return api.http.post(path, content=content, headers=JSON)


@pytest.mark.parametrize("field", ["cpus", "mem", "disk", "gpus", "ports", "max_runtime"])
def test_an_impossible_amount_is_refused_by_name(api, field):
    for amount in (float("nan"), float("inf"), -1, 1e30, 10**400, "4", True, []):
        answer = post(api, {"jobs": [{"command": "true"}, {"command": "true", field: amount}]})
        assert (answer.status_code, answer.json()["field"]) == (422, f"jobs[1].{field}"), amount


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cpus": 0.0001}, "cpus: should be greater than or equal to 0.001"),
        ({"cpu": 1}, "cpu: there is no such field"),
        ({"command": " "}, "command: is empty"),
        ({"command": "é" * 65_000}, "command: is over 128000 bytes"),
        ({"env": {"A=B": ""}}, "env.A=B: must not be empty, or hold ="),
        ({"env": dict.fromkeys("ABCDEFGHI", "x" * 120_000)}, "env: is over 1000000 bytes"),
        ({"resources": {"cpus": 1}}, "resources: cpus is not a named resource"),
        ({"resources": {"disks=a": 2}}, "resources: disks=a is one item of a set"),
        ({"constraints": [NOWHERE | {"operator": "<"}]}, "constraints[0]: constraint rack<nowhere"),
        ({"user": "0"}, "user: use letters"),
        *(({"id": bad}, "id: ") for bad in ("..", "a/b", "-rf", "a b", "a\n", "", "é", "x" * 129)),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_field_is_named_with_its_cause(api, fields, message):
    answer = post(api, {"jobs": [{"command": "true", **fields}]})
    assert answer.status_code == 422
    assert answer.json()["error"].startswith(f"jobs[0].{message}")


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b"], ids=["nul", "surrogate"])
def test_text_that_no_process_could_take_is_refused_wherever_it_is(api, text):
    for fields in (
        *({name: text} for name in ("command", "name", "image", "id", "user", "pool")),
        *({name: pair} for name in ("env", "labels") for pair in ({text: "a"}, {"a": text})),
        {"resources": {text: 1}},
        {"uris": [{"value": text}]},
        {"after": [text]},
        {"constraints": [{"attribute": text, "values": ["a"]}]},
        {"constraints": [{"attribute": "a", "values": [text]}]},
        {"group": {"id": "g", "name": text}},
        {"group": {"id": "g", "attribute": text}},
        {text: 1},
    ):
        assert post(api, {"jobs": [{"command": "true", **fields}]}).status_code == 422, fields
    assert post(api, {"user": "a", "label": text}, "/v1/tokens").status_code == 422


def test_a_whole_number_may_have_a_decimal_point_but_no_fraction(api, operator, alice):
    job = {"command": "true", "user": alice.name, "constraints": [NOWHERE]}
    [job_id] = post(api, {"jobs": [job | {"ports": 2.0, "priority": -3.0}]}).json()["ids"]
    assert (operator.job(job_id).ports, operator.job(job_id).priority) == (2, -3)
    assert post(api, {"jobs": [job | {"ports": 2.5}]}).json()["field"] == "jobs[0].ports"


def test_an_error_does_not_repeat_the_value(api):
    assert "hunter2" not in post(api, {"jobs": [{"command": "a", "env": {"A": "hunter2\0"}}]}).text


def test_a_large_body_is_refused_whether_or_not_it_states_its_length(api):
    megabyte = b" " * 2**20
    assert post(api, megabyte * 3).status_code == 413
    assert post(api, iter([megabyte] * 3)).status_code == 413


@pytest.mark.parametrize("path", ["/v1/jobs", "/jobs"])
def test_a_large_batch_is_refused_before_its_jobs_are_looked_at(api, path):
    answer = post(api, {"jobs": [{}] * 51}, path)
    assert answer.status_code == 413
    assert "at most 50" in answer.json()["error"]


@pytest.mark.parametrize("model", [JobSpec, CookJob])
def test_a_great_many_bad_items_are_not_described_one_by_one(model):
    keys, items = dict.fromkeys(map(str, range(5000)), 0), [0] * 5000
    for job in (
        keys,
        *({name: keys} for name in ("env", "labels", "resources")),
        *({name: items} for name in ("uris", "after", "constraints")),
        {"uris": [keys]},
        {"constraints": [{"attribute": "a", "values": items}]},
    ):
        with pytest.raises(ValidationError) as refusal:
            model.model_validate(job)
        assert refusal.value.error_count() < 10


def test_nesting_is_limited_but_brackets_in_text_are_not(api, alice):
    assert "nested" in post(api, b"[" * 100_000).json()["error"]
    assert "nested" in post(api, b'["\\\\",' * 17 + b"1" + b"]" * 17).json()["error"]
    assert post(api, b"[" * 16 + b"]" * 16).status_code == 422
    name = '\\"' + "[{" * 50 + '"\\'
    assert alice.http.get(f"/v1/jobs/{alice.waiting_job(name=name)}").json()["name"] == name


@pytest.mark.parametrize(
    "body", [b'{"jobs": [', b"\xff\xfe\xfd", "{}".encode("utf-16"), b"9" * 5000], ids=range(4)
)
def test_a_body_that_is_not_json_is_a_bad_request(api, body):
    assert post(api, body).status_code == 400


def test_a_body_must_say_that_it_is_json(api):
    answer = api.http.post("/v1/jobs", data={"jobs": "[]"})
    assert answer.status_code == 415
    assert "Content-Type: application/json" in answer.json()["error"]


def test_one_user_cannot_queue_without_end(api, alice, bob):
    batch = {"jobs": [{"command": "true", "user": alice.name, "constraints": [NOWHERE]}] * 50}
    assert [post(api, batch).status_code for _ in range(3)] == [201, 201, 422]
    assert post(api, batch).json()["field"] == "limit"
    assert bob.waiting_job()


def test_a_body_of_countless_small_values_is_refused_before_it_is_parsed(api):
    for items in (b"{}," * 600_000, b"1," * 1_000_001):
        answer = post(api, b'{"jobs": [{"uris": [%s' % items)
        assert answer.status_code == 413
        assert "over 1000000 values" in answer.json()["error"]
    commas = {"command": "true", "env": dict.fromkeys("ABCDEFGHI", "," * 120_000)}
    assert post(api, {"jobs": [commas]}).status_code == 422


def test_a_large_batch_is_checked_and_stored_as_a_small_one_is(api, operator, alice):
    job = {"command": "x" * 2000, "user": alice.name, "constraints": [NOWHERE]}
    refused = post(api, {"jobs": [job] * 49 + [job | {"cpus": -1}]})
    assert (refused.status_code, refused.json()["field"]) == (422, "jobs[49].cpus")
    ids = post(api, {"jobs": [job] * 50}).json()["ids"]
    assert (len(ids), operator.job(ids[-1]).command) == (50, job["command"])
