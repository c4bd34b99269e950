import numpy as np

from placement.model.devices import with_devices
from placement.model.resources import Resources, total
from placement.packing.amounts import Amounts

ROWS = [
    with_devices(Resources.of(1, scalars={"gpu10": 0.4, "gpu2": 0.4, "gpu3": 0.4, "fpga": 1})),
    with_devices(Resources.of(1, scalars={"gpu0": 0.45})),
    Resources.of(1, gpus=1),
]


def test_rows_come_back_with_their_devices():
    amounts = Amounts.of(ROWS).copy()
    amounts.grow(9)
    assert [amounts.get(row) for row in range(3)] == ROWS
    assert amounts.total() == total(ROWS)
    assert amounts.total(np.arange(9) == 1) == ROWS[1]


def test_room_for_gpus_is_judged_by_the_device_and_not_by_the_sum():
    amounts = Amounts.of(ROWS)
    assert amounts.room("gpus", 500).tolist() == [400, 450, 0]
    assert amounts.room("gpus", 1000).tolist() == [0, 0, 1000]
