import pytest

from placement.model.devices import (
    as_devices,
    as_offered,
    charged,
    fit,
    holding,
    numbers,
    refusal,
    with_devices,
)
from placement.model.resources import Resources


def host(*devices, plain=0):
    scalars = {f"gpu{number}": free for number, free in enumerate(devices)}
    return with_devices(Resources.of(8, 1024, gpus=plain, scalars=scalars))


@pytest.mark.parametrize(
    ("free", "gpus", "devices"),
    [
        (host(0.3, 0.3), 0.5, None),
        (host(1, 0.6, 0.5, 0.5), 0.5, (2,)),
        (host(0.9, 1, 0.9, 1, 1), 2, (1, 3)),
        (host(0.9, 0.9), 1, None),
        (host(plain=4), 0.5, None),
        (host(1, 1, plain=2), 2, ()),
        (host(1, 1, plain=1), 2, (0, 1)),
        (host(1, plain=1), 2, None),
        (host(1, 1), 1.5, None),
        (host(1), 0, ()),
    ],
)
def test_a_task_takes_whole_devices_or_the_tightest_that_has_its_part(free, gpus, devices):
    need = Resources.of(1, 128, gpus=gpus)
    held = fit(free, need)
    assert held == (None if devices is None else holding(need, devices))
    if held:
        assert numbers(held) == devices
        assert free.covers(held)


def test_a_free_device_does_not_make_up_for_cpus():
    assert fit(host(1), Resources.of(9, gpus=0.5)) is None


def test_devices_count_as_gpus_for_us_and_not_for_mesos():
    offered = Resources.of(gpus=1, scalars={"gpu0": 0.5, "gpu10": 1, "gpu01": 1, "gpu_mem": 8})
    assert with_devices(offered).gpus == 2500
    assert numbers(offered) == (0, 10)
    assert as_offered(with_devices(offered)) == offered


def test_plain_gpus_are_numbered_after_the_devices_that_a_host_has():
    assert as_devices(Resources.of(1, gpus=1.5, scalars={"gpu1": 1})) == Resources.of(
        1, scalars={"gpu1": 1, "gpu2": 1, "gpu3": 0.5}
    )


def test_a_job_may_not_ask_for_one_and_a_half_gpus_or_for_a_device_by_name():
    assert "not for 1.5" in refusal(Resources.of(gpus=1.5))
    assert "gpu3 names a device" in refusal(Resources.of(scalars={"gpu3": 1}))
    assert [refusal(Resources.of(gpus=gpus)) for gpus in (0, 0.001, 1, 8)] == [None] * 4


@pytest.mark.parametrize(
    ("name", "gpus"),
    [("nvidia.com/mig-3g.20gb", 856), ("nvidia.com/gpu.shared", 2000), ("example.com/fpga", 0)],
)
def test_slices_of_gpus_are_charged_as_gpus(name, gpus):
    assert charged(Resources.of(scalars={name: 2})).gpus == gpus
