import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from framework.cli.generating import generate
from placement.errors import InputError
from placement.model.resources import total
from simulations.traces.hosts import read_hosts
from simulations.traces.jobs import read_jobs

EXAMPLES = Path(__file__).parents[3] / "examples"


def generated(folder, *options):
    result = CliRunner().invoke(
        generate, ["--out", folder, "--json", *options], catch_exceptions=False
    )
    return {kind: Path(path) for kind, path in json.loads(result.stdout).items()}


def test_the_examples_are_what_the_defaults_generate(tmp_path):
    for path in generated(tmp_path).values():
        assert path.read_text() == (EXAMPLES / path.name).read_text()


def test_another_seed_gives_other_jobs(tmp_path):
    jobs = generated(tmp_path, "--seed", "1")["jobs"]
    assert jobs.read_text() != (EXAMPLES / "jobs.csv").read_text()


@pytest.mark.parametrize(("hosts", "gpu_share"), [("1", "0"), ("20", "0.2"), ("3", "1")])
def test_every_job_fits_a_host_and_the_load_is_as_asked(tmp_path, hosts, gpu_share):
    files = generated(
        tmp_path, "--jobs=300", "--load=0.7", "--hosts", hosts, "--gpu-share", gpu_share
    )
    rows, sizes = read_jobs(files["jobs"]).jobs, [h.resources for h in read_hosts(files["hosts"])]
    assert (len(rows), len(sizes)) == (300, int(hosts))
    assert all(any(size.covers(row.job.resources) for size in sizes) for row in rows)
    assert any(row.job.resources.gpus for row in rows) == (gpu_share != "0")
    loads = [
        sum(row.runtime * row.job.resources[index] for row in rows) / supply / rows[-1].submit
        for index, supply in enumerate(total(sizes))
        if supply
    ]
    assert max(loads) == pytest.approx(0.7, rel=0.001)


def test_existing_files_are_replaced_only_by_force(tmp_path):
    (tmp_path / "hosts.csv").write_text("mine")
    with pytest.raises(InputError, match="it exists; give --force"):
        generated(tmp_path, "--jobs=1")
    assert (tmp_path / "hosts.csv").read_text() == "mine"
    assert len(read_hosts(generated(tmp_path, "--jobs=1", "--force")["hosts"])) == 12
