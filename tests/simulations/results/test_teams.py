"""Teams in a trace, and how each fared."""

import json

import pytest

from placement import Settings
from simulations.traces.jobs import read_jobs
from simulations.traces.teams import enrolled

HOSTS = "host,cpus,mem,gpus\nh,64,64G,4\n"
JOBS = "job,user,team,submit,runtime,cpus,mem,gpus\n" + "".join(
    [f"s{n},bob,speech,0,10h,1,1,1\n" for n in range(4)]
    + [f"v{n},ann,vision,1h,1h,1,1,1\n" for n in range(4)]
)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "hosts.csv").write_text(HOSTS)
    (tmp_path / "jobs.csv").write_text(JOBS)
    return tmp_path / "jobs.csv", "--hosts", tmp_path / "hosts.csv", "--instant", "--workers=1"


def test_compare_prices_a_guarantee_for_each_team(files, tmp_path, run_main):
    flags = "--set=teams.vision.parent=lab", "--set=teams.lab.weight=1", "--capacity=none"
    vary = "--vary=teams.vision.guarantee.gpus=2,4"
    _, printed = run_main("compare", *files, *flags, vary, "--out", tmp_path)

    half, whole = (run["teams"] for run in json.loads((tmp_path / "comparison.json").read_text()))
    assert [*half] == ["lab", "vision", "speech"]
    assert [each["vision"]["mean_wait"] for each in (half, whole)] == [1800, 0]
    assert [each["speech"]["preemptions"] for each in (half, whole)] == [2, 4]
    assert half["lab"] == half["vision"] | {"parent": ""}
    assert whole["vision"]["utilization"]["gpus"] == pytest.approx(1 / 12, abs=1e-6)
    rows = [" ".join(line.split()) for line in printed.out.splitlines()]
    assert "vision teams.vision.guarantee.gpus=4 4 0.0 s 0.0 s 8.3% 0" in rows
    report = (tmp_path / "report.html").read_text()
    assert all(f"<h2>{title}" in report for title in ("By team", "Waits by team", "Usage by team"))


def test_a_team_that_the_trace_does_not_name_is_pointed_out(files, run_main):
    _, printed = run_main("simulate", *files, "--set=teams.vison.weight=2", "--capacity=none")
    assert "these teams have no job in the trace: vison" in printed.err


def test_a_slurm_logs_accounts_are_teams_and_a_job_with_none_joins_its_owners_first(tmp_path):
    rows = enumerate(["ann|physics", "ann|chem", "ann|", "bob|", "cat|chem"], 1)
    (log := tmp_path / "log.txt").write_text(
        "JobID|User|Account|Submit|Elapsed|NCPUS\n"
        + "".join(f"{n}|{whose}|2024-01-01T00:00:00|00:01:00|1\n" for n, whose in rows)
    )
    trace, settings = enrolled(read_jobs(log), Settings(teams={"chem": {"members": ["dan"]}}))
    assert [row.job.team for row in trace.jobs] == ["physics", "chem", "physics", "", "chem"]
    members = {name: team.members for name, team in settings.teams.items()}
    assert members == {"chem": ("dan", "ann", "cat"), "physics": ("ann",)}
