import csv
import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from framework.cli import simulating

EXAMPLES = Path(__file__).parents[3] / "examples"
JOBS = "job,user,submit,runtime,cpus,mem\na,ann,0,100,3,10\nb,bob,1,100,4,10\nc,cat,2,50,1,10\n"
HOSTS = "host,cpus,mem\nh,4,100\n"


@pytest.fixture
def offerpack(run_in_folder):
    Path("jobs.csv").write_text(JOBS)
    Path("hosts.csv").write_text(HOSTS)
    return run_in_folder


def test_simulate_prints_the_summary_that_it_writes(offerpack):
    printed = offerpack("simulate jobs.csv --hosts hosts.csv --instant --json --out out/run")
    summary = json.loads(printed.out)
    assert summary == json.loads(Path("out/run/summary.json").read_text())
    assert (summary["finished"], summary["mean_wait"]) == (3, 33)
    written = {file.name for file in Path("out/run").iterdir()}
    assert written == {
        "attempts.csv",
        "cycles.csv",
        "report.html",
        "summary.json",
        "unplaceable.csv",
    }


def test_a_wide_job_is_explained_unless_it_is_split(offerpack):
    Path("jobs.csv").write_text(JOBS + "wide,ann,3,10,8,10\n")
    printed = offerpack("simulate jobs.csv --hosts hosts.csv").out
    assert "3 of 4 jobs finished" in printed
    assert "Job wide: " in printed
    assert "5 of 5 jobs finished" in offerpack("simulate jobs.csv --hosts hosts.csv --split").out


def test_a_wide_job_runs_as_a_gang_with_a_row_for_each_member(offerpack):
    Path("jobs.csv").write_text(JOBS + "wide,ann,3,10,8,10\n")
    Path("hosts.csv").write_text(HOSTS + "other,4,100\n")
    assert (
        "4 of 4 jobs finished"
        in offerpack("simulate jobs.csv --hosts hosts.csv --gangs --out o").out
    )
    with open("o/attempts.csv") as file:
        first, second = (row for row in csv.DictReader(file) if row["job"] == "wide")
    assert (first["member"], second["member"], first["attempt"], second["attempt"]) == (*"0111",)
    assert (first["cpus"], first["start"]) == ("4", second["start"])


def test_capacity_advice_follows_the_target_and_a_full_search_says_what_it_tries(offerpack):
    command = "simulate jobs.csv --hosts hosts.csv --instant --set policy=fcfs --set ranking=fifo"
    assert "Capacity: The mean wait of 99 s is within" in offerpack(command).out
    printed = offerpack(f"{command} --target-wait 10s --capacity full --workers 1 --json")
    [advice] = json.loads(printed.out)["capacity"]
    assert (advice["pool"], advice["add_hosts"], advice["like"]) == ("default", 1, "h")
    assert advice["reason"].startswith("Add 1 host like h (4 cpus, 100 MB)")
    assert "capacity: trying policy=fcfs on 2 hosts" in printed.err
    assert "Capacity" not in offerpack(f"{command} --capacity none").out


def test_the_command_that_is_printed_for_a_large_trace_finds_the_number(offerpack, monkeypatch):
    monkeypatch.setattr("simulations.capacity.search.QUICK_SIZE", 3)
    options = "--hosts hosts.csv --instant --target-wait 10s --set policy=fcfs --set ranking=fifo"
    *_, advice, command = offerpack(f"simulate jobs.csv {options}").out.splitlines()
    assert "is over the target of 10 s" in advice
    again = offerpack(command.strip().removeprefix("offerpack ")).out
    assert "Add 1 host like h (4 cpus, 100 MB): the mean wait falls from 99 s" in again


def test_advice_may_add_to_hosts_that_were_added(offerpack):
    Path("jobs.csv").write_text(JOBS + "".join(f"j{n},ann,0,900,4,1\n" for n in range(6)))
    rows = json.loads(offerpack("compare jobs.csv --hosts hosts.csv --add-hosts 2 --json").out)
    assert all(row["capacity"][0]["add_hosts"] for row in rows)


def test_a_slurm_log_keeps_to_its_partitions_and_stands_beside_the_simulation(offerpack):
    rows = (
        f"{n}|small|2024-03-01T12:00:00|2024-03-01T12:{minutes}:00|100|4\n"
        for n, minutes in ((1, "00"), (2, "10"))
    )
    Path("log").write_text("JobID|Partition|Submit|Start|ElapsedRaw|NCPUS\n" + "".join(rows))
    Path("nodes").write_text("NODELIST|PARTITION|CPUS|MEMORY\na|small*|4|9\nb|big|64|9\n")
    summary = json.loads(offerpack("simulate log --hosts nodes --instant --json").out)
    real = summary["recorded"]
    assert (summary["mean_wait"], real["mean_wait"], real["max_wait"]) == (50, 300, 600)
    assert real["mean_bounded_slowdown"] == (1 + 7) / 2
    table = offerpack("compare log --policy fcfs,easy")
    assert table.out.splitlines()[-1].split() == ["recorded", "300.0", "s", "600.0", "s", "4.00"]
    assert "leaves out" in table.err and "one machine" in table.err


def test_compare_runs_every_combination_as_simulate_would(offerpack):
    both = "jobs.csv --hosts hosts.csv --instant --json --set ranking=fifo"
    rows = json.loads(offerpack(f"compare {both} --policy fcfs,greedy --add-hosts 1 --out o").out)
    assert [(row["label"], row["mean_wait"]) for row in rows] == [
        ("policy=fcfs hosts=1", 99),
        ("policy=greedy hosts=1", 33),
        ("policy=fcfs hosts=2", 0),
        ("policy=greedy hosts=2", 0),
    ]
    alone = json.loads(offerpack(f"simulate {both} --set policy=fcfs").out)
    assert rows[0] == {"label": "policy=fcfs hosts=1", **alone}
    assert json.loads(Path("o/comparison.json").read_text()) == rows
    assert Path("o/4-policy=greedy_hosts=2/attempts.csv").exists()


def test_compare_tries_the_five_policies_unless_told_otherwise(offerpack):
    def labels(options):
        lines = offerpack(f"compare jobs.csv --hosts hosts.csv {options}").out.splitlines()
        return [line.split()[0].partition("=")[2] for line in lines[1:]]

    assert labels("") == ["window", "lookahead", "fcfs", "greedy", "easy"]
    assert labels("--vary latency.launch=1,2m") == ["1", "2m"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate jobs.csv", "give --hosts or --offers"),
        ("simulate missing.csv --hosts hosts.csv", "missing.csv"),
        ("simulate jobs.csv --hosts hosts.csv --offers hosts.csv", "one or the other"),
        ("simulate - --hosts -", "standard input"),
        ("simulate jobs.csv --split", "size of a node"),
        ("simulate jobs.csv --hosts hosts.csv --split --gangs", "one or the other"),
        ("simulate jobs.csv --hosts hosts.csv --out jobs.csv/x", "--out jobs.csv/x: Not a dir"),
        ("simulate jobs.csv --hosts hosts.csv --set faults.launch_failure=1", "launch_failure"),
        ("compare jobs.csv --hosts hosts.csv --policy window,fast", "policy=fast: policy: it"),
        ("compare jobs.csv --hosts hosts.csv --vary window.max", "--vary window.max"),
        ("compare jobs.csv --hosts hosts.csv --add-hosts ten", "whole numbers"),
        ("compare jobs.csv --hosts hosts.csv --add-hosts -1", "one host must remain"),
        ("compare jobs.csv --hosts hosts.csv --add-hosts 1 --like x", "no host named x"),
        ("compare jobs.csv --hosts hosts.csv --set plugins=no.such:Class", "cannot load"),
    ],
)
def test_bad_input_gets_one_line(offerpack, command, message):
    printed = offerpack(command, status=2)
    [line] = printed.err.splitlines()
    assert message in line
    assert not printed.out


def test_progress_shows_only_once_a_run_has_taken_a_while(monkeypatch, capsys):
    times = iter([0, 2, 20])
    monkeypatch.setattr(simulating, "monotonic", lambda: next(times))
    progress = simulating._Progress(total=400)
    progress(10)
    progress(100)
    assert capsys.readouterr().err == "25%: 100 of 400 jobs, 60 s to go\n"


def test_a_log_gets_one_line_of_progress_for_each_tenth(monkeypatch, capsys):
    monkeypatch.setattr(simulating, "monotonic", count(step=60).__next__)
    progress = simulating._Progress(total=1000)
    for ended in range(1, 1000):
        progress(ended)
    assert len(capsys.readouterr().err.splitlines()) == 10


def test_a_killed_worker_gets_one_line(offerpack, monkeypatch):
    monkeypatch.setattr("simulations.study.Study.play", lambda *_: os._exit(9))
    printed = offerpack("compare jobs.csv --hosts hosts.csv", status=1)
    assert printed.err.endswith("try fewer --workers\n")


def test_two_processes_write_identical_files_whatever_their_hash_seed(tmp_path):
    for name, lines in (("jobs.csv", 120), ("hosts.csv", 4)):
        (tmp_path / name).write_text("\n".join((EXAMPLES / name).read_text().split()[:lines]))
    for hash_seed in "12":
        command = [sys.executable, "-m", "framework.cli", "simulate", tmp_path / "jobs.csv"]
        command += ["--hosts", tmp_path / "hosts.csv", "--out", tmp_path / hash_seed]
        command += ["--set", "faults.launch_failure=0.1"]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": hash_seed}, check=True)
    first, second = ({f.name: f.read_bytes() for f in (tmp_path / s).iterdir()} for s in "12")
    assert len(first) == 5
    assert first == second
