"""The ends that a kubelet on loopback cannot be made to report."""

import pytest

from placement.model.lifecycle import Fault
from placement.wire.kubernetes.outcomes import Snag, read_ending, read_trouble
from tests.fixtures.kubelet import RUNNING, exited, status_of

DELETING = {"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}
DISRUPTED = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "Preempted"}]}
FAILED = {"phase": "Failed"}
BAD_INIT = {"initContainerStatuses": [{"name": "i", "state": {"terminated": {"exitCode": 2}}}]}


def pulling(message):
    return status_of("Pending", waiting={"reason": "ErrImagePull", "message": message})


def evicted(message):
    return exited(137) | {"reason": "Evicted", "message": message}


@pytest.mark.parametrize(
    ("status", "fault", "code"),
    [
        (exited(0) | DISRUPTED | FAILED, Fault.JOB, 0),
        (exited(1) | DISRUPTED, Fault.JOB, 1),
        (exited(143) | DISRUPTED, Fault.EVICTED, 143),
        (exited(137, reason="OOMKilled") | DISRUPTED, Fault.JOB, 137),
        (evicted("The node was low on resource: ephemeral-storage."), Fault.CLUSTER, 137),
        (evicted("The node was low on resource: memory."), Fault.EVICTED, 137),
        (evicted("Pod ephemeral local storage usage exceeds the total limit"), Fault.JOB, 137),
        (
            evicted('Container task exceeded its local ephemeral storage limit "1Mi"'),
            Fault.JOB,
            137,
        ),
        (exited(143) | {"reason": "Terminated"}, Fault.EVICTED, 143),
        (exited(128, reason="StartError"), Fault.SETUP, None),
        (exited(255, reason="Unknown"), Fault.HOST, None),
        (exited(137, reason="ContainerStatusUnknown"), Fault.HOST, None),
        (FAILED | {"reason": "NodeAffinity"}, Fault.EVICTED, None),
        (FAILED | {"reason": "UnexpectedAdmissionError"}, Fault.HOST, None),
        (FAILED | BAD_INIT, Fault.SETUP, None),
    ],
)
def test_an_end_is_put_down_to_whoever_caused_it(status, fault, code):
    ending = read_ending({"metadata": {}, "status": status})
    assert (ending.fault, ending.exit_code) == (fault, code)


@pytest.mark.parametrize(("code", "fault"), [(0, Fault.JOB), (3, Fault.JOB), (143, Fault.EVICTED)])
def test_deleting_a_pod_does_not_undo_a_command_that_had_ended(code, fault):
    assert read_ending({"metadata": DELETING, "status": exited(code)}).fault is fault


@pytest.mark.parametrize(
    ("metadata", "status", "snag"),
    [
        ({}, RUNNING, None),
        ({}, status_of("Pending", waiting={"reason": "ContainerCreating"}), Snag.STARTING),
        ({}, status_of("Pending", waiting={"reason": "ImagePullBackOff"}), Snag.STARTING),
        ({}, pulling("dial tcp 127.0.0.1:5000: connect: connection refused"), Snag.STARTING),
        ({}, pulling('failed to resolve reference "a:b": a:b: not found'), Snag.FAILING_TO_START),
        ({}, pulling("pull access denied, repository does not exist"), Snag.FAILING_TO_START),
        ({}, status_of("Pending", waiting={"reason": "InvalidImageName"}), Snag.UNABLE_TO_START),
        (DELETING, RUNNING, Snag.DELETED),
        (DELETING | {"deletionGracePeriodSeconds": 0}, RUNNING, Snag.DELETED_BY_FORCE),
    ],
)
def test_a_state_that_must_not_last_is_told_from_one_that_may(metadata, status, snag):
    trouble = read_trouble({"metadata": metadata, "status": status})
    assert (trouble and trouble.snag) is snag
