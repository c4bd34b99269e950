"""Public traces, against independent results where there are any."""

import csv
import gzip
import json
import os
import subprocess
import sys
from collections import defaultdict
from itertools import islice

import pytest

from simulations.traces.hosts import read_hosts

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

KTH = ["swf/KTH-SP2-filtered.swf.gz", "--instant", "--set", "ranking=fifo"]
GOOGLE = ["google-2011/jobs.csv.gz", "--hosts", "google-2011/hosts.csv"]

# A child's peak memory starts at its parent's, so a small process stands between it and pytest.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "framework.cli", *sys.argv[1:], "--json"], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@pytest.fixture
def offerpack(shared):
    def run(*arguments, hash_seed="0"):
        """What it prints, with the process's peak memory added."""
        printed = subprocess.check_output(
            [sys.executable, "-c", MEASURE, *map(str, arguments)],
            cwd=shared / "data",
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            text=True,
        )
        figures, _, megabytes = printed.rstrip().rpartition("\n")
        return json.loads(figures) | {"megabytes": float(megabytes)}

    return run


@pytest.fixture
def simulate(offerpack):
    def run(*arguments, **options):
        summary = offerpack("simulate", *arguments, **options)
        assert (summary["flush_rescues"], summary["refused_tasks"]) == (0, 0)
        return summary

    return run


def rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file))


def assert_no_host_is_over_its_size(attempts, hosts):
    for resource in ("cpus", "mem"):
        steps = defaultdict(list)
        for row in attempts:
            amount = round(float(row[resource]) * 1000)
            steps[row["host"]] += [(float(row["start"]), amount), (float(row["end"]), -amount)]
        for host in hosts:
            used = 0
            for time, step in sorted(steps[host.name]):
                used += step
                assert used <= getattr(host.resources, resource), (host.name, resource, time)


def test_the_google_trace_finishes_within_every_hosts_size(simulate, shared, tmp_path):
    summary = simulate(*GOOGLE, "--set", "faults.launch_failure=0.2", "--out", tmp_path)
    assert summary["jobs"] == summary["finished"] == 38_247
    assert summary["megabytes"] < 500 and summary["launch_failures"] > 1000
    hosts = read_hosts(shared / "data" / GOOGLE[-1])
    assert_no_host_is_over_its_size(rows(tmp_path / "attempts.csv"), hosts)


def test_a_crowded_run_writes_the_same_files_whatever_the_hash_seed(simulate, shared, tmp_path):
    with gzip.open(shared / "data" / GOOGLE[0], "rt") as jobs:
        (tmp_path / "jobs.csv").write_text("".join(islice(jobs, 4000)))
    with (shared / "data" / GOOGLE[-1]).open() as hosts:
        (tmp_path / "hosts.csv").write_text("".join(islice(hosts, 40)))
    files = tmp_path / "jobs.csv", "--hosts", tmp_path / "hosts.csv"
    for seed in "01":
        options = "--set", "faults.launch_failure=0.2", "--out", tmp_path / seed
        assert simulate(*files, *options, hash_seed=seed)["preemptions"]
    for file in (tmp_path / "0").iterdir():
        assert file.read_bytes() == (tmp_path / "1" / file.name).read_bytes(), file.name


def test_fcfs_on_kth_gives_every_job_the_wait_that_pyss_gives(simulate, shared, tmp_path):
    simulate(*KTH, "--set", "policy=fcfs", "--out", tmp_path)
    ours = {
        r["job"]: float(r["start"]) - float(r["submit"]) for r in rows(tmp_path / "attempts.csv")
    }
    reference = rows(shared / "data/swf/KTH-SP2-filtered-waits.csv.gz")
    assert ours == {row["job"]: float(row["fcfs_wait"]) for row in reference}


def test_easy_on_kth_is_textbook_easy(simulate):
    summary = simulate(*KTH, "--set", "policy=easy")
    assert summary["mean_wait"] == pytest.approx(6835, rel=0.01)
    assert summary["mean_bounded_slowdown"] == pytest.approx(92.7, rel=0.02)
    assert summary["wasted_fraction"] == 0


def test_the_default_settings_beat_easy_on_kth(simulate):
    summary = simulate(KTH[0], "--instant")
    assert summary["mean_wait"] <= 0.85 * 6835
    assert summary["mean_bounded_slowdown"] <= 0.58 * 92.7
    assert summary["max_wait"] <= 2.5 * 262_194
    assert summary["wasted_fraction"] <= 0.01


def test_the_kth_log_as_gangs_gives_every_job_its_fcfs_wait(simulate, shared, tmp_path):
    """Its first weeks will do, since under FCFS no job's wait depends on a later one."""
    log, hosts = tmp_path / "log.swf", tmp_path / "hosts.csv"
    with gzip.open(shared / "data" / KTH[0], "rt") as lines:
        log.write_text("".join(islice(lines, 4000)))
    hosts.write_text("host,cpus,mem\n" + "".join(f"h{n},1,1000000\n" for n in range(100)))
    simulate(log, *KTH[1:], "--hosts", hosts, "--gangs", "--set", "policy=fcfs", "--out", tmp_path)
    ours = {
        r["job"]: float(r["start"]) - float(r["submit"]) for r in rows(tmp_path / "attempts.csv")
    }
    reference = rows(shared / "data/swf/KTH-SP2-filtered-waits.csv.gz")[: len(ours)]
    assert len(ours) > 3900
    assert ours == {row["job"]: float(row["fcfs_wait"]) for row in reference}


@pytest.mark.parametrize(
    ("command", "jobs"),
    [
        ("swf/NASA-iPSC-1993-3.1-cln.swf.gz", 18_066),
        ("sacct/slurm2sql-test-data1.csv", 2),
        ("sacct/xdmod-job-arrays.log", 6),
        ("sacct/xdmod-phillips.log.gz", 4024),
        ("cook/example-trace.json --hosts cook/example-hosts.json", 119),
        ("cook/example-trace.json --hosts mesos/agents.json", 119),
        ("cook/example-trace.json --hosts mesos/dcos-go-state.json", 119),
        ("cook/example-trace.json --hosts mesos/dcos-ui-state-summary.json", 119),
        ("cook/example-trace.json --hosts google-2011/hosts-all.csv.gz", 119),
        ("cook/example-trace.json --offers mesos/offers.jsonl", 119),
    ],
)
def test_every_other_trace_runs_with_one_command(simulate, tmp_path, command, jobs):
    summary = simulate(*command.split(), "--out", tmp_path)
    assert (summary["jobs"], summary["unplaceable"]) == (jobs, 0)
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


def test_a_trace_without_times_is_placed_in_one_pass(offerpack):
    files = "--jobs alibaba-2023/jobs.csv --hosts alibaba-2023/hosts.csv"
    figures = offerpack("place", *files.split())
    assert figures["placed"] + figures["unplaced"] == 8152
    assert figures["utilization"]["gpus"] > 0.8
