from uuid import uuid4

import pytest

from tests.fixtures.server import wait_until


def counts(cook, job):
    shown = cook.get(f"/jobs/{job}").json()
    assert cook.get("/retry", params={"job": job}).json() == shown["max_retries"]
    return shown["max_retries"], shown["retries_remaining"]


def statuses(cook, job):
    return [instance["status"] for instance in cook.get(f"/jobs/{job}").json()["instances"]]


def test_a_killed_instance_is_retried_and_a_failed_job_can_be_given_more(
    api, cook, operator, alice
):
    job = alice.running_job(max_attempts=2)

    def kill_latest(count):
        wait_until(lambda: len(operator.job(job).attempts) == count)
        instance = cook.get(f"/jobs/{job}").json()["instances"][-1]["task_id"]
        assert cook.delete("/rawscheduler", params={"instance": instance}).status_code == 204

    assert cook.put("/retry", json={"jobs": [job], "retries": 5}).status_code == 409
    kill_latest(1)
    assert f"killed task {operator.job(job).attempts[0].task_id}" in api.log
    kill_latest(2)
    assert operator.wait([job], timeout=90) == {job: "failed"}
    assert cook.put("/retry", json={"jobs": [job], "retries": 1}).status_code == 400
    assert cook.put("/retry", json={"jobs": [job], "retries": 2}).status_code == 409
    answer = cook.put("/retry", json={"jobs": [job], "increment": 3})
    assert (answer.status_code, answer.json(), counts(cook, job)) == (201, 5, (5, 3))


def test_killing_a_running_job_spends_an_attempt(cook, alice):
    job = alice.running_job(max_attempts=5)

    def kill(tries):
        wait_until(lambda: statuses(cook, job) == ["failed"] * (tries - 1) + ["running"])
        cook.delete("/rawscheduler", params={"job": job})
        wait_until(lambda: statuses(cook, job) == ["failed"] * tries)

    kill(1)
    assert counts(cook, job) == (5, 4)
    assert cook.put("/retry", json={"job": job, "retries": 1}).status_code == 409
    answer = cook.post("/retry", json={"job": job, "retries": 2})
    assert (answer.status_code, answer.json(), counts(cook, job)) == (201, 2, (2, 1))
    kill(2)
    assert counts(cook, job) == (2, 0)
    assert cook.put("/retry", params={"job": job}, json={"increment": 2}).json() == 4
    assert counts(cook, job) == (4, 2)


def test_a_group_is_retried_whole_or_not_at_all_and_only_where_it_failed(cook, operator, alice):
    group = {"id": str(uuid4())}
    good = alice.ended_job("true", group=group)

    def retry(**fields):
        return cook.put("/retry", json={"groups": [group["id"]], "retries": 2, **fields})

    assert (retry().status_code, retry().json()) == (200, 0)
    once, twice = (alice.job("false", group=group, max_attempts=count) for count in (1, 2))
    operator.wait([once, twice], timeout=90)
    refused = retry()
    assert (refused.status_code, twice in refused.text, once in refused.text) == (409, True, False)
    assert good in retry(retries=3, failed_only=False).text
    assert counts(cook, once) == (1, 0)
    assert retry(retries=3).status_code == 201
    assert [counts(cook, job)[0] for job in (good, once, twice)] == [1, 3, 3]


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ({}, {"retries": 2}),
        ({}, {"job": "a"}),
        ({}, {"job": "a", "retries": 2, "increment": 1}),
        ({}, {"job": "a", "jobs": ["b"], "retries": 2}),
        ({"job": "a"}, {"jobs": ["b"], "retries": 2}),
    ],
)
def test_a_retry_that_says_too_little_or_too_much_is_refused(cook, query, body):
    for method in ("PUT", "POST"):
        assert cook.request(method, "/retry", params=query, json=body).status_code == 400
