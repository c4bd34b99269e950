import json
import re

from framework.client import QuotaSpec
from tests.fixtures.server import wait_until


def row_of(printed, start):
    [row] = (line for line in printed.stdout.splitlines() if line.startswith(start))
    return " ".join(row.split())


def test_hosts_and_usage_show_what_is_used_of_the_whole(offerpack, operator, alice):
    offerpack("share", alice.name, "--cpus", 2, "--mem", "1G")
    offerpack("quota", alice.name, "--count", 5)
    alice.running_job(cpus=1.5, mem=512)
    assert " / 4 GB " in row_of(offerpack("hosts"), operator.hosts()[0].name)
    usage = row_of(offerpack("usage"), alice.name)
    assert usage == f"{alice.name} default 1 0 1.5 / 2 512 MB / 1 GB - 0.75 count 5"


def test_queue_shows_the_pool_and_then_its_jobs_in_order(offerpack, alice):
    offerpack("pause")
    try:
        job = alice.job()
        printed, [pool] = offerpack("queue"), json.loads(offerpack("queue", "--json").stdout)
    finally:
        offerpack("resume")
    assert printed.stdout.startswith("pool default (paused): window 1000 of 1000; 1 queued")
    assert row_of(printed, "1 ").startswith(f"1 {job} {alice.name} waiting 0.1 cpus, 32 MB")
    assert (pool["paused"], [one["id"] for one in pool["jobs"]]) == (True, [job])


def test_the_hosts_as_json_are_a_hosts_file(offerpack, tmp_path):
    (file := tmp_path / "hosts.json").write_text(offerpack("hosts", "--json").stdout)
    (jobs := tmp_path / "jobs.csv").write_text("id,cpus,mem\nfits,4,4096\nlarger,5,1\n")
    offerpack("place", "--jobs", jobs, "--hosts", file, "--out", tmp_path / "placed.csv")
    placed = (tmp_path / "placed.csv").read_text()
    assert ("fits,localhost" in placed, "larger,localhost" in placed) == (True, False)


def test_queue_and_hosts_show_a_guard_its_jobs_start_and_jobs_held_by_a_quota(
    offerpack, operator, alice, bob
):
    operator.set_quota(alice.name, QuotaSpec(count=1))
    alice.running_job(cpus=1, max_runtime=7200)
    alice.job()
    large = bob.job(cpus=4)
    wait_until(lambda: operator.pools()[0].guards)
    printed = offerpack("queue")
    assert re.search("; 1 queued, .* 1 held by a quota", printed.stdout)
    guarded = f"guarded for job {large} of {bob.name}, until about "
    assert row_of(printed, "localhost: ").startswith(f"localhost: {guarded}")
    assert " in about " in row_of(printed, "1 ")
    assert guarded in row_of(offerpack("hosts"), "localhost")


def test_a_host_has_a_task_for_each_member_of_a_gang(operator, alice):
    gang = alice.job("sleep 300", gang=3)
    wait_until(lambda: operator.job(gang).state == "running")
    assert [task.job_id for task in operator.hosts()[0].tasks].count(gang) == 3
