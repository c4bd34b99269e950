import json
import shlex
import tomllib

import pytest

from placement.model.resources import Resources
from simulations.traces.hosts import read_hosts
from simulations.traces.jobs import read_jobs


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


def test_a_gang_and_a_capped_sweep_keep_their_shape(offerpack, alice, saved):
    group = {"id": "sweep", "max_running": 2, "soft": True}
    first = alice.ended_job("true", gang=2, gang_same="hostname", gang_soft=True)
    alice.ended_job("true", after_any=[first], group=group, expected_runtime=9)
    gang, swept = (
        row.job for row in read_jobs(saved(offerpack("export", "--user", alice.name).stdout)).jobs
    )
    assert (gang.gang, gang.gang_same, gang.gang_soft) == (2, "hostname", True)
    assert (swept.after_any, swept.expected_runtime) == ((first,), 9)
    assert (swept.group.max_running, swept.group.soft) == (2, True)


def test_what_if_replays_the_server_with_its_live_quota(offerpack, alice, tmp_path, run_main):
    alice.ended_job("true", cpus=1)
    offerpack("quota", alice.name, "--cpus", 0.5)
    done = offerpack("export", "--user", alice.name, "--what-if", tmp_path / "new folder")
    _, *replay = shlex.split(done.stderr.removeprefix("replay it with: "))
    assert tomllib.loads((tmp_path / "new folder/settings.toml").read_text())
    status, printed = run_main(*replay, "--json")
    [reason] = json.loads(printed.out)["unplaceable_reasons"].values()
    assert (status, f"the quota of {alice.name} is 0.5 cpus" in reason) == (0, True)


def test_the_list_of_hosts_is_a_hosts_file(offerpack, operator, saved):
    [host] = read_hosts(saved(offerpack("hosts", "--json").stdout))
    [known] = operator.hosts()
    assert (host.name, host.resources.amounts()) == (known.name, known.size)
