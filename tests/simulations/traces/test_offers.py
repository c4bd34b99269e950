import json

import pytest

from placement.errors import InputError
from simulations.traces.offers import read_offer_trace


def trace(*times, padding=""):
    events = ({"time": time, "event": {"type": "HEARTBEAT", "x": padding}} for time in times)
    return "\n".join(map(json.dumps, events))


def test_time_never_runs_backwards(saved):
    assert [time for time, _ in read_offer_trace(saved(trace(5, 4.5, 6)))] == [5, 5, 6]


def test_an_event_may_be_far_longer_than_a_line_of_a_table(saved):
    events = read_offer_trace(saved(trace(1, 2, padding="x" * 3_000_000)))
    assert [len(event["x"]) for _, event in events] == [3_000_000] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it has no events"),
        (trace(1, "soon"), "line 2: time: 'soon' is not a number"),
        (trace(1) + '\n{"type": "HEARTBEAT"}', 'line 2: expected {"time"'),
        (trace(1, 2)[:-9], "line 2: bad JSON"),
    ],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(read_offer_trace(saved(content)))


def test_a_real_recording_is_read_whole(shared):
    path = shared / "data/mesos/offers.jsonl"
    expected = [json.loads(line)["event"] for line in path.read_text().splitlines()]
    assert [event for _, event in read_offer_trace(path)] == expected
