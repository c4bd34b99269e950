"""How someone else's pod ended."""

import pytest

from placement.model.lifecycle import Fault
from placement.wire.kubernetes.others.endings import read_ending


@pytest.mark.parametrize(
    ("reason", "fault"), [("UnexpectedAdmissionError", Fault.HOST), ("OutOfcpu", Fault.CLUSTER)]
)
def test_only_broken_devices_count_against_a_node_that_turns_a_pod_away(reason, fault):
    assert read_ending({"status": {"phase": "Failed", "reason": reason}}).fault is fault
