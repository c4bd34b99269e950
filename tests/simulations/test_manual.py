"""What the manual's pages on the simulator show is what the code does."""

import re
from pathlib import Path

from simulations.traces.hosts import HOST_COLUMNS, read_hosts
from simulations.traces.job_table import JOB_COLUMNS
from simulations.traces.jobs import read_jobs

ROOT = Path(__file__).parents[2]
FORMATS = (ROOT / "docs/formats.md").read_text(encoding="utf-8")


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def test_every_heading_that_a_reader_knows_is_listed():
    names = {name for c in (*JOB_COLUMNS, *HOST_COLUMNS) for name in (c.name, *c.aliases)}
    assert names - set(re.findall(r"`(\w+)`", FORMATS)) == set()


def test_the_sample_files_are_read(saved):
    jobs, hosts = samples(FORMATS, "csv")
    build, test = read_jobs(saved(jobs)).jobs
    assert (build.job.max_runtime, test.runtime, test.job.after) == (600, 5400, ("build",))
    [same] = read_jobs(saved(*samples(FORMATS, "json"))).jobs
    assert same.job == build.job._replace(max_runtime=None)
    assert [host.values("rack") for host in read_hosts(saved(hosts))] == [("r1",), ("r2",)]


def test_the_library_example_runs(monkeypatch, capsys):
    [example] = samples((ROOT / "docs/simulator.md").read_text(encoding="utf-8"), "python")
    monkeypatch.chdir(ROOT)
    exec(example, {})
    assert float(capsys.readouterr().out) > 0
