"""The examples of the manual's page on the API, run as they are written there."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.fixtures.server import OFFERPACK, ROOT

pytestmark = pytest.mark.slow

SNAKEFILE = """
rule total:
    input: "a.txt", "b.txt"
    output: "total"
    shell: "cat {input} > {output}"

rule part:
    output: "{name}.txt"
    threads: 2
    resources: mem_mb=512
    shell: "echo $OFFERPACK_JOB_ID > {output}"

rule dies:
    output: "never"
    shell: "false"
"""


def example(heading):
    page = (ROOT / "docs/api.md").read_text()
    return re.search(rf"# {heading}\n.*?```\w+\n(.*?)```", page, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("heading", "jobs"), [("The Python client", 1), ("Functions as jobs", 2), ("Dask", 2)]
)
def test_an_example_in_python_runs_and_leaves_nothing_behind(api, operator, heading, jobs):
    if heading == "Dask":
        pytest.importorskip("distributed")
    before = {job.id for job in operator.jobs()}
    command = [sys.executable, "-c", example(heading)]
    done = subprocess.run(command, env=api.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ended = [job.ended_at is not None for job in operator.jobs() if job.id not in before]
    assert ended == [True] * jobs


@pytest.mark.skipif("SNAKEMAKE" not in os.environ, reason="needs Snakemake: set SNAKEMAKE")
def test_snakemake_runs_each_rule_as_a_job_and_hears_of_a_failure(api, operator, tmp_path):
    (tmp_path / "offerpack").mkdir()
    (tmp_path / "offerpack/config.yaml").write_text(example("Snakemake"))
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    program = tmp_path / "bin/offerpack"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.join(OFFERPACK)} "$@"')
    program.chmod(0o755)
    done = subprocess.run(
        [os.environ["SNAKEMAKE"], "--profile=offerpack", "--keep-going", "total", "never"],
        cwd=tmp_path,
        env=api.env | {"PATH": f"{program.parent}:{os.environ['PATH']}", "CI": "true"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Error in rule dies" in done.stderr) == (1, True), done.stderr
    parts = [operator.job(job) for job in (tmp_path / "total").read_text().split()]
    assert [(job.name, job.cpus, job.mem) for job in parts] == [("part", 2, 512)] * 2
