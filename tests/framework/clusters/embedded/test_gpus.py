import os

import pytest

from framework.clusters.embedded.gpus import find_gpus
from placement.events import AgentsReported
from placement.model.resources import Resources
from tests.fixtures.event_loop import eventually
from tests.fixtures.stores import job


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """A stand-in for the program, on a machine with three gpus."""
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\nprintf '0, GPU-aa1\\n1, GPU-aa2\\n2, GPU-bb\\n'")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return program


@pytest.mark.parametrize(
    ("visible", "found"),
    [("2, 0", [0, 2]), ("GPU-b,1", [1, 2]), ("", []), ("1,-1,2", [1]), ("GPU-aa", [])],
)
def test_only_the_gpus_that_the_server_may_use_are_found(nvidia_smi, monkeypatch, visible, found):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert find_gpus() == found


def test_a_broken_driver_means_no_gpus_and_a_warning(nvidia_smi, caplog):
    nvidia_smi.write_text("#!/bin/sh\nexit 9")
    assert find_gpus() == []
    assert "embedded.gpus" in caplog.text


@pytest.mark.parametrize(("setting", "count"), [(None, 3), (1, 1), (0, 0)])
def test_gpus_are_offered_one_scalar_each_unless_the_setting_says_how_many(
    nvidia_smi, probe, setting, count
):
    host = probe(gpus=setting)
    (machine,) = host.take(AgentsReported).agents.values()
    assert machine.resources.gpus == 0
    assert machine.resources.scalars == tuple((f"gpu{n}", 1000) for n in range(count))
    assert host.offer().parts[0].resources == machine.resources


@pytest.mark.anyio
async def test_each_task_is_told_its_own_devices(rig):
    await rig.start(embedded={"cpus": 4, "mem": 1024, "gpus": 4})
    sizes = {"pair": 2, "most": 0.6, "other": 0.6}
    for name, gpus in sizes.items():
        command = f"echo $CUDA_VISIBLE_DEVICES >{rig.folder}/{name}.told; {rig.gated(name)}"
        need = Resources.of(1, 32, gpus=gpus)
        await rig.jobs.submit([job(name, command)._replace(resources=need)])
    await eventually(lambda: all(map(rig.runs, sizes)))
    told = [(rig.folder / f"{name}.told").read_text().strip().split(",") for name in sizes]
    assert [len(devices) for devices in told] == [2, 1, 1]
    assert {number for devices in told for number in devices} == set("0123")


@pytest.mark.anyio
@pytest.mark.parametrize(("gpus", "told"), [(0, "[] unset"), (1, "[0] PCI_BUS_ID")])
async def test_a_task_sees_only_its_gpus_numbered_as_nvidia_smi_does(rig, gpus, told):
    await rig.start(embedded={"cpus": 4, "mem": 1024, "gpus": 2})
    command = f'echo "[$CUDA_VISIBLE_DEVICES] ${{CUDA_DEVICE_ORDER-unset}}" >{rig.folder}/told'
    wishful = job("j", command, env=(("CUDA_VISIBLE_DEVICES", "0,1"),))
    await rig.jobs.submit([wishful._replace(resources=Resources.of(1, 32, gpus=gpus))])
    await rig.reaches("j", "succeeded")
    assert (rig.folder / "told").read_text().strip() == told
