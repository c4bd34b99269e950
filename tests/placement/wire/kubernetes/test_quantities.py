import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.model.resources import Resources
from placement.wire.kubernetes.quantities import pod_request, read_amounts, write_amounts


@pytest.mark.parametrize(
    ("name", "text", "field", "thousandths"),
    [
        ("cpu", "2", "cpus", 2000),
        ("cpu", 2, "cpus", 2000),
        ("cpu", "250m", "cpus", 250),
        ("cpu", ".5", "cpus", 500),
        ("cpu", "100u", "cpus", 1),
        ("memory", "2Gi", "mem", 2_048_000),
        ("memory", "1048576", "mem", 1000),
        ("memory", "1G", "mem", 953_675),
        ("memory", "1e9", "mem", 953_675),
        ("ephemeral-storage", "1E", "disk", 953_674_316_406_250),
        ("nvidia.com/gpu", "1k", "gpus", 1_000_000),
    ],
)
def test_quantities_are_read_in_our_units(name, text, field, thousandths):
    assert read_amounts({name: text}) == Resources(**{field: thousandths})


@pytest.mark.parametrize("text", ["", "-1", "1GB", "1 Gi", "1ki", "1e999", "NaN"])
def test_what_is_no_quantity_is_named(text):
    with pytest.raises(ValueError, match=r"^memory: .* is not a quantity"):
        read_amounts({"memory": text})


def test_what_a_node_has_is_rounded_down():
    assert read_amounts({"memory": "1G"}, math.floor).mem == 953_674


@given(*[st.integers(0, 10**12)] * 3, st.integers(0, 99))
def test_a_pod_is_seen_to_hold_just_what_was_booked(cpus, mem, disk, whole):
    scalars = {"a.b/c": whole, "hugepages-2Mi": 2 * whole}
    need = Resources.of(gpus=whole, scalars=scalars)._replace(cpus=cpus, mem=mem, disk=disk)
    assert read_amounts(write_amounts(need)) == need


def container(cpu, **more):
    return {"name": f"c{cpu}", "resources": {"requests": {"cpu": cpu}}, **more}


SIDECAR = container(2, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cpus"),
    [
        ({"containers": [container(1), container(3), {}]}, 4),
        ({"containers": [{"resources": {"limits": {"cpu": 3}}}]}, 3),
        ({"initContainers": [container(5), container(3)]}, 5),
        ({"initContainers": [SIDECAR]}, 3),
        ({"initContainers": [container(4), SIDECAR]}, 4),
        ({"initContainers": [SIDECAR, container(4)]}, 6),
        ({"overhead": {"cpu": 1}, "resources": {"requests": {"cpu": 7}}}, 8),
    ],
)
def test_a_pods_request_is_the_most_that_it_needs_at_once(spec, cpus):
    pod = {"spec": {"containers": [container(1)], **spec}}
    assert pod_request(pod) == Resources.of(cpus, scalars={"pods": 1})


def test_a_container_that_is_shrinking_still_holds_its_old_size():
    status = {"containerStatuses": [container(3, name="c1")]}
    assert pod_request({"spec": {"containers": [container(1)]}, "status": status}).cpus == 3000


@pytest.mark.parametrize(("reason", "cpus"), [("Infeasible", 1000), ("Deferred", 99_000)])
def test_a_container_does_not_hold_a_size_that_it_can_never_have(reason, cpus):
    pending = {"type": "PodResizePending", "status": "True", "reason": reason}
    status = {"containerStatuses": [container(1, name="c99")], "conditions": [pending]}
    assert pod_request({"spec": {"containers": [container(99)]}, "status": status}).cpus == cpus


def test_huge_pages_of_the_whole_pod_override_those_of_its_containers():
    own, whole = ({"resources": {"requests": {"hugepages-2Mi": n}}} for n in ("2Mi", "64Mi"))
    assert pod_request({"spec": {"containers": [own], **whole}}).scalar("hugepages-2Mi") == 64_000
