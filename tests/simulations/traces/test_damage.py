"""However a file is damaged, it reads as something sound or is refused in one line."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.resources import Resources
from simulations.traces.hosts import read_hosts
from simulations.traces.jobs import read_jobs
from tests.simulations.traces import test_hosts, test_job_table, test_logs

JOBS = {
    "csv": test_job_table.VARIANTS["units"],
    "semicolons": test_job_table.VARIANTS["grouped the German way"],
    "dates": test_job_table.VARIANTS["month first"],
    "lists": "job,submit,runtime,cpus,mem,env,after,scalars,constraints\na,0,1,1,1,A=1,b,x=1,r>1\n",
    "jsonl": test_job_table.VARIANTS["json lines"],
    "swf": test_logs.SWF,
    "sacct": test_logs.SACCT,
    "cook": json.dumps(test_logs.COOK),
}
HOSTS = {
    "csv": "host,cpus,mem,ports,rack\na,8,1G,1-10,r1\n",
    "cook": json.dumps(test_hosts.COOK),
    "mesos": json.dumps({"slaves": [test_hosts.AGENT]}),
}
SCRAPS = [
    *',;|"\n-.:[]{}=# \t0²\u0663',
    "",
    "nan",
    "1e999",
    "9" * 30,
    "null",
    "\\ud800",
    "[]",
    "{}",
]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(SCRAPS)), min_size=1, max_size=3
)


def damaged(content, changes):
    for where, length, scrap in changes:
        at = int(where * len(content))
        content = content[:at] + scrap + content[at + length :]
    return content


def outcome(read, path):
    try:
        return read(path)
    except InputError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)
        return []


@pytest.mark.parametrize("kind", JOBS)
@settings(max_examples=80)
@given(changes=edits)
def test_damaged_jobs(saved, kind, changes):
    def read(path):
        return read_jobs(path, split_to=Resources.of(10**6, 10**9)).jobs

    for job, submit, runtime, _ in outcome(read, saved(damaged(JOBS[kind], changes))):
        assert min(*job.resources[:5], submit, runtime) >= 0
        assert math.isfinite(submit + runtime)
        assert job.max_runtime is None or job.max_runtime >= runtime


@pytest.mark.parametrize("kind", HOSTS)
@settings(max_examples=80)
@given(changes=edits)
def test_damaged_hosts(saved, kind, changes):
    for host in outcome(read_hosts, saved(damaged(HOSTS[kind], changes))):
        assert min(host.resources[:5]) >= 0
