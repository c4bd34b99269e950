import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from framework.client import ApiError, JobSpec, QuotaSpec, ShareSpec
from placement.settings import Settings
from tests.fixtures.api import Person
from tests.fixtures.server import ROOT, Server, wait_until


def test_a_running_job_shows_in_its_host_its_pool_and_its_owners_usage(operator, alice):
    job = alice.running_job(cpus=0.5, mem=100)
    [host] = operator.hosts()
    assert (host.size["cpus"], host.size["mem"]) == (4, 4096)
    assert [task.resources["cpus"] for task in host.tasks if task.job_id == job] == [0.5]
    [usage] = operator.usage(alice.name)
    assert (usage.tasks, usage.used["cpus"], usage.used["mem"]) == (1, 0.5, 100)
    assert operator.pools()[0].used["cpus"] >= 0.5
    assert any(cycle.head == job and cycle.placed for cycle in operator.cycles())


def test_a_paused_pool_queues_jobs_by_priority_until_it_is_resumed(operator, alice):
    operator.pause()
    try:
        low, high = alice.job(priority=1), alice.job(priority=2)
        assert [job.id for job in operator.queue()] == [high, low]
        operator.set_priority(low, 3)
        assert [job.id for job in operator.queue(limit=1)] == [low]
        assert [(kind.jobs, kind.resources["mem"]) for kind in operator.demand()] == [(2, 32)]
    finally:
        operator.resume()
    assert set(operator.wait([low, high], timeout=90).values()) == {"succeeded"}


def test_demand_leaves_out_jobs_that_more_hosts_would_not_start(operator, alice, bob):
    operator.set_quota(alice.name, QuotaSpec(count=3))
    alice.running_job()
    for _ in range(5):
        alice.waiting_job(mem=41)
    bob.job(mem=43, after=[bob.waiting_job(mem=42)])
    assert {kind.resources["mem"]: kind.jobs for kind in operator.demand()} == {41: 2, 42: 1}


def test_draining_moves_a_task_off_and_uncordoning_lets_it_back(operator, alice):
    job, host = alice.running_job(), operator.hosts()[0].name
    operator.cordon(host, drain=True)
    try:
        wait_until(lambda: operator.job(job).attempts[0].outcome)
        assert operator.job(job).attempts[0].stop.cause == "drain"
        assert operator.hosts()[0].status in ("cordoned", "draining")
    finally:
        operator.uncordon(host)
    wait_until(lambda: len(operator.job(job).attempts) == 2)


def test_a_misspelt_host_or_pool_is_refused_with_the_nearest_name(operator):
    host = operator.hosts()[0].name
    with pytest.raises(ApiError, match=f"no host {host}x; did you mean {host}"):
        operator.cordon(f"{host}x")
    with pytest.raises(ApiError, match="no pool defualt; did you mean default"):
        operator.pause("defualt")
    with pytest.raises(ApiError, match="pool: no host is in pool defualt; did you mean default"):
        operator.submit([JobSpec(command="true", pool="defualt")])


def test_shares_and_quotas_are_set_listed_and_reset(operator, alice):
    operator.set_share(alice.name, ShareSpec(cpus=3))
    operator.set_quota(alice.name, QuotaSpec(cpus=1))
    assert [one.share.cpus for one in operator.shares() if one.user == alice.name] == [3]
    with pytest.raises(ApiError) as refusal:
        alice.job(cpus=2)
    assert (refusal.value.status, refusal.value.field) == (422, "quota")
    operator.set_share(alice.name, None)
    operator.set_quota(alice.name, None)
    assert operator.quotas(alice.name)[0].quota.cpus is None
    assert alice.name not in {one.user for one in operator.shares()}


def test_extenders_get_the_hosts_as_a_node_list(api, operator):
    nodes = api.http.get("/v1/nodes").json()["items"]
    assert [node["metadata"]["name"] for node in nodes] == [operator.hosts()[0].name]


def test_metrics_count_what_happened_and_hold_no_users_text(api, alice):
    def scrape():
        text = api.http.get("/metrics").text
        assert "my own words" not in text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return {(sample.name, *sample.labels.values()): sample.value for sample in samples}

    before = scrape()
    alice.ended_job("false", name="my own words")
    alice.running_job(cpus=0.25)
    after = scrape()
    for grows in (("offerpack_offers_total", "accepted"), ("offerpack_cycle_seconds_count",)):
        assert after[grows] > before[grows]
    failed = "offerpack_jobs_ended_total", "default", "failed"
    launched = "offerpack_wait_seconds_count", "default"
    assert [after[each] - before[each] for each in (failed, launched)] == [1, 2]
    assert after["offerpack_user_resources", "default", "cpus", alice.name] == 0.25
    assert after["offerpack_window", "default"] == 1000
    assert after["offerpack_hint_errors_total",] == 0
    assert after["offerpack_offers_total", "rescinded"] == 0
    assert ("offerpack_preemptions_total", "rebalance") in after


def test_the_manual_lists_exactly_the_metrics(api):
    table = (ROOT / "docs/api.md").read_text().partition("| Metric |")[2]
    listed = [re.findall(r"`(\w+)`", row.split("|")[1]) for row in re.findall(r"(?m)^\|.*", table)]
    served = re.findall(r"# TYPE offerpack_(\w+)", api.http.get("/metrics").text)
    assert sorted(name for row in listed for name in row) == sorted(served)


def test_each_change_and_each_preemption_is_logged_with_who_caused_it(api, operator, alice):
    job, before = alice.running_job(), len(api.log)
    operator.set_quota(alice.name, QuotaSpec(count=3))
    operator.set_quota(alice.name, QuotaSpec(cpus=2))
    operator.set_quota(alice.name, None, "default")
    operator.pause()
    try:
        operator.cordon("localhost", drain=True, reason="new kernel")
        wait_until(lambda: operator.job(job).attempts[0].outcome)
    finally:
        operator.uncordon("localhost")
        operator.resume()
    alice.http.delete(f"/v1/jobs/{job}").raise_for_status()
    assert alice.http.put("/v1/pools/default/pause").status_code == 403
    alice.http.delete(f"/v1/tokens/{alice.token_id}").raise_for_status()

    lines = [json.loads(line) for line in api.log[before:].splitlines()]
    *by_operator, kill, revocation = (line for line in lines if "user" in line)
    who = f"the operator (as {operator.whoami().user}) "
    assert [line["message"].removeprefix(who) for line in by_operator] == [
        f"set the quota of {alice.name} to count 3",
        f"set the quota of {alice.name} to cpus 2, dropping count 3",
        f"reset the quota of {alice.name} in pool default",
        "paused pool default",
        "drained host localhost: new kernel",
        "uncordoned host localhost",
        "resumed pool default",
    ]
    assert re.fullmatch(f"{alice.name} killed .*{job}.*", kill["message"])
    assert revocation["message"] == f"{alice.name} revoked token {alice.token_id} of {alice.name}"
    preemptions = [line["message"] for line in lines if line.get("job") == job]
    assert preemptions.count(f"preempted job {job} of {alice.name} on localhost (drain)") == 1


@pytest.mark.parametrize("kind", ["shares", "quotas"])
def test_a_replacement_answers_with_what_it_drops(api, alice, kind):
    path = f"/v1/{kind}/{alice.name}"
    assert api.http.put(path, json={"mem": 64}).json() == {"dropped": {}}
    reply = api.http.put(path, json={"cpus": 3})
    assert (reply.status_code, reply.json()) == (200, {"dropped": {"mem": 64}})


@pytest.mark.slow
def test_only_the_operator_sees_extenders_and_a_default_limit_keeps_to_the_maximum(tmp_path):
    config = tmp_path / "offerpack.toml"
    config.write_text(
        'runtime = {default = 90, max = 60}\n[[extenders]]\nurl_prefix = "http://127.0.0.1/s3cret"'
    )
    with Server(tmp_path / "state", f"--config={config}") as server:
        user = Person(server)
        assert "s3cret" in server.http.get("/v1/settings").text
        assert "s3cret" not in user.http.get("/v1/settings").raise_for_status().text
        wait_until(lambda: user.http.get("/v1/pools").json())
        assert user.http.get("/v1/pools").json()[0]["default_runtime"] == 60
        user.leave()


def test_the_settings_in_force_can_be_loaded_and_have_the_live_quotas(operator, alice):
    operator.set_quota(alice.name, QuotaSpec(count=3))
    settings = Settings.model_validate(operator.settings()).for_pool("default")
    assert (settings.cycle.interval, settings.quotas[alice.name].count) == (0.05, 3)


def test_a_preempted_gang_has_one_line_in_the_log(api, operator, alice):
    gang = alice.job("sleep 300", gang=3)
    wait_until(lambda: operator.job(gang).state == "running")
    operator.cordon("localhost", drain=True)
    try:
        wait_until(lambda: all(attempt.outcome for attempt in operator.job(gang).attempts))
    finally:
        operator.uncordon("localhost")
    assert api.log.count(f"preempted job {gang}") == 1
