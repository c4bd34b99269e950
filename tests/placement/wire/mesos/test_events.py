import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.events import AgentLost, TaskUpdated
from placement.model.lifecycle import Fault, TaskState
from placement.model.offers import Part, carve
from placement.model.resources import NOTHING, Resources
from placement.wire.mesos.events import read_event
from placement.wire.mesos.resources import write_parts
from placement.wire.mesos.trace import write_event

NEW_FORMAT = {"reservations": [{"type": "DYNAMIC", "role": "batch", "principal": "ops"}]}
OLD_FORMAT = {"role": "batch", "reservation": {"principal": "ops"}}


def scalar(name, value, **fields):
    return {"name": name, "type": "SCALAR", "scalar": {"value": value}, **fields}


def ranges(name, *spans):
    spans = [{"begin": begin, "end": end} for begin, end in spans]
    return {"name": name, "type": "RANGES", "ranges": {"range": spans}}


def offer(*resources, id="O1", **fields):
    ids = {"id": {"value": id}, "agent_id": {"value": "S1"}}
    return {**ids, "hostname": "h", "resources": [*resources], **fields}


def offers(*items):
    return {"type": "OFFERS", "offers": {"offers": [*items]}}


def read_offer(*resources, **fields):
    return read_event(offers(offer(*resources, **fields))).events[0].offers[0]


def update(**fields):
    return {"type": "UPDATE", "update": {"status": {"task_id": {"value": "j.1"}, **fields}}}


@pytest.mark.parametrize("reserved", [NEW_FORMAT, OLD_FORMAT])
def test_repeated_names_add_up_and_a_task_names_each_part(reserved):
    """Row 1."""
    found = read_offer(
        scalar("cpus", 1), scalar("cpus", 2, **reserved), scalar("cpus", 2, role="*")
    )
    assert [part.resources.cpus for part in found.parts] == [3000, 2000]
    taken, _ = carve(found.parts, Resources.of(4))
    role = {"allocation_info": {"role": "batch"}}
    assert write_parts(taken, "batch") == [
        scalar("cpus", 2, **reserved, **role),
        scalar("cpus", 2, **role),
    ]


def test_ports_named_scalars_and_set_items_are_counted():
    (part,) = read_offer(
        scalar("cpus", 8 / 3),
        ranges("ports", (20, 21), ("10", "10")),
        scalar("licenses", 2),
        {"name": "scratch", "type": "SET", "set": {"item": ["a", "b=c"]}},
    ).parts
    scalars = (("licenses", 2000), ("scratch=a", 1000), ("scratch=b=c", 1000))
    assert part == Part(Resources(2667, ports=3, scalars=scalars), ((10, 10), (20, 21)))
    assert read_offer(*write_parts([part], "*")).parts == (part,)


@pytest.mark.parametrize(
    "resource",
    [
        scalar("cpus", 1, revocable={}),
        scalar("disk", 1, disk={"persistence": {"id": "v"}}),
        scalar("disk", 1, disk={"source": {"type": "MOUNT"}}),
        scalar("disk", 1, provider_id={"value": "csi"}),
        scalar("a=b", 1),
        ranges("ephemeral_ports", (1, 9)),
    ],
)
def test_what_a_plain_task_must_not_use_is_left_out(resource):
    assert read_offer(resource).parts == (Part(NOTHING),)


def test_attributes_of_every_kind_and_maintenance_are_read():
    attributes = [
        {"name": "rack", "type": "TEXT", "text": {"value": "r1"}},
        scalar("rack", 2.0),
        scalar("serial", 123456789.5),
        ranges("vlans", (1, 2), (5, 5)),
    ]
    found = read_offer(attributes=attributes, unavailability={"start": {"nanoseconds": 5 * 10**9}})
    assert found.attributes == (
        ("rack", "r1"),
        ("rack", "2"),
        ("serial", "123456789.5"),
        ("vlans", "[1-2, 5-5]"),
    )
    assert (found.unavailable_at, found.unavailable_until) == (5, math.inf)


@pytest.mark.parametrize(
    ("scheme", "expected"), [("http", "http://[::1]:5051/a"), ("https", "https://h:5051/a")]
)
def test_an_agent_is_reached_by_name_only_for_tls(scheme, expected):
    address = {"hostname": "h", "ip": "::1", "port": 5051}
    assert read_offer(url={"scheme": scheme, "address": address, "path": "/a"}).url == expected


@pytest.mark.parametrize(
    "resource",
    [scalar("cpus", -1), scalar("mem", math.nan), scalar("mem", "4"), ranges("ports", (9, 1)), 7],
)
def test_a_malformed_offer_does_not_cost_the_others(resource):
    reading = read_event(offers(offer(resource, id="bad"), None, offer(id="good")))
    assert [found.id for found in reading.events[0].offers] == ["good"]
    assert (reading.unusable_offers, len(reading.problems)) == (["bad"], 2)


@pytest.mark.parametrize(
    ("state", "message", "code"),
    [
        ("TASK_FAILED", "Command exited with status 3", 3),
        ("TASK_KILLED", "Command terminated with signal Killed", None),
        ("TASK_FINISHED", "", 0),
    ],
)
def test_an_update_needs_only_its_task_and_state(state, message, code):
    (read,) = read_event(update(state=state, message=message)).events
    assert read == TaskUpdated("j.1", TaskState(state), "", None, "", message, code, read.fault)


@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        ("Failed to fetch all URIs for container 'c': exited with status 1", Fault.SETUP),
        (
            "Unexpected HTTP response '401 Unauthorized' when trying to get the manifest",
            Fault.SETUP,
        ),
        ("Failed to perform 'curl' for 'https://registry/v2': exited with status 6", Fault.SETUP),
        ("Failed to get the gid of the user: none", Fault.SETUP),
        ("Failed to create the cgroup: No space left on device", Fault.HOST),
    ],
)
def test_a_failed_launch_has_no_exit_code_and_is_the_hosts_fault_only_if_it_names_no_need(
    cause, fault
):
    message = f"Failed to launch container: {cause}"
    status = update(state="TASK_FAILED", reason="REASON_CONTAINER_LAUNCH_FAILED", message=message)
    (read,) = read_event(status).events
    assert (read.fault, read.exit_code) == (fault, None)


def test_only_a_failure_without_an_executor_loses_the_agent():
    failure = {"agent_id": {"value": "S1"}}
    assert read_event({"type": "FAILURE", "failure": failure}).events == [AgentLost("S1")]
    failure["executor_id"] = {"value": "j.1"}
    assert read_event({"type": "FAILURE", "failure": failure}).events == []


def _places(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


@given(st.data(), st.sampled_from([None, True, "", "x", -1, 10**400, math.inf, [], [[]], {}]))
def test_any_one_wrong_field_is_survived(data, wrong):
    window = {"start": {"nanoseconds": 1}, "duration": {"nanoseconds": 1}}
    full = offer(
        scalar("cpus", 1, role="a"),
        ranges("ports", (1, 2)),
        attributes=[scalar("a", 1)],
        unavailability=window,
    )
    message = data.draw(st.sampled_from([offers(full), update(state="TASK_LOST", uuid="dQ==")]))
    node, key = data.draw(st.sampled_from(list(_places(message))))
    node[key] = wrong
    reading = read_event(message)
    emptied = wrong in ([], {}) or message["type"] not in ("OFFERS", "UPDATE")
    assert reading.events or reading.problems or emptied


def test_a_real_stream_reads_the_same_after_being_written_back(shared):
    lines = (shared / "data/mesos/offers.jsonl").read_text().splitlines()
    readings = [read_event(json.loads(line)["event"]) for line in lines]
    assert not any(reading.problems for reading in readings)
    events = [event for reading in readings for event in reading.events]
    assert len({type(event) for event in events}) == 5
    for event in events:
        (again,) = read_event(write_event(event, "F")).events
        if hasattr(event, "offers"):
            assert again.offers == tuple(found._replace(url="") for found in event.offers)
        else:
            assert again == event
