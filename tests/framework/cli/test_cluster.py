import json

import pytest

from placement.model.resources import Resources
from simulations.traces.jobs import read_jobs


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


@pytest.mark.slow
def test_capacity_counts_the_hosts_that_the_waiting_jobs_need(server):
    server.cli("pause")
    server.cli("submit", "--array", 7, "--cpus", 2, "true")
    assert "Add 3 hosts" in server.cli("capacity").stdout
    server.cli("cordon", "localhost")
    [purchase] = json.loads(server.cli("capacity", "--json").stdout)["default"]["purchases"]
    assert (purchase["hosts"], purchase["places"]) == (4, 7)


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["csv", "json"])
def test_an_export_reads_back_as_a_trace(offerpack, alice, tmp_path, flags):
    prefer = {"attribute": "@x", "operator": "in", "values": ['"a;', "b"], "soft": True}
    first = alice.ended_job("sleep 0.2", ports=1, max_runtime=60, constraints=[prefer])
    second = alice.ended_job("false", name="=1+1", after=[first], group={"id": alice.name})
    alice.waiting_job()
    done = offerpack("export", "--user", alice.name, "--out", tmp_path / "trace", *flags)
    assert done.stderr == "left out, as they have not ended: 1\n"
    trace = read_jobs(tmp_path / "trace")
    one, two = trace.jobs
    assert not trace.notes
    assert (one.job.id, one.submit, one.fails, one.job.max_runtime) == (first, 0, False, 60)
    assert (one.job.resources, one.job.user) == (Resources.of(0.1, 32, ports=1), alice.name)
    assert one.job.constraints[0].values == ('"a;', "b")
    assert 0 < one.runtime < two.submit
    assert (two.job.id, two.fails, two.job.after) == (second, True, (first,))
    assert "=1+1" not in (tmp_path / "trace").read_text()


def test_the_hosts_as_json_are_a_hosts_file(offerpack, tmp_path):
    (file := tmp_path / "hosts.json").write_text(offerpack("hosts", "--json").stdout)
    (jobs := tmp_path / "jobs.csv").write_text("id,cpus,mem\nfits,4,4096\nlarger,5,1\n")
    offerpack("place", "--jobs", jobs, "--hosts", file, "--out", tmp_path / "placed.csv")
    placed = (tmp_path / "placed.csv").read_text()
    assert ("fits,localhost" in placed, "larger,localhost" in placed) == (True, False)
