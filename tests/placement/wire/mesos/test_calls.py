"""That a master takes these calls is shown in tests/framework/clusters. Here are the details."""

import pytest

from placement.actions import Kill, Launch, Reconcile, Task
from placement.model.jobs import Job, Uri
from placement.model.offers import Part
from placement.model.resources import Resources
from placement.wire.mesos.calls import write_call


def test_a_launch_carries_the_job_and_filters_nothing():
    need = Resources.of(0.1, 32, ports=1)
    job = Job("j", need, "alice", "true", uris=(Uri("f.tgz", cache=True),))
    task = Task("j.2", job, (Part(need, ((80, 80),)),), (80,))
    accept = write_call(Launch(1, "S1", "*", ("O1", "O2"), (task,), 2.5), "F")["accept"]
    assert accept["filters"] == {"refuse_seconds": 0}
    (info,) = accept["operations"][0]["launch"]["task_infos"]
    assert info["kill_policy"] == {"grace_period": {"nanoseconds": 2_500_000_000}}
    command = info["command"]
    assert command["user"] == "alice"
    assert command["uris"] == [
        {"value": "f.tgz", "executable": False, "extract": True, "cache": True}
    ]


@pytest.mark.parametrize(
    ("limit", "backstop"), [(60, {"nanoseconds": 62_500_000_000}), (None, None), (1e15, None)]
)
def test_the_agent_is_given_the_limit_with_the_grace_added(limit, backstop):
    task = Task("j.1", Job("j", Resources(), max_runtime=limit), ())
    accept = write_call(Launch(1, "S1", "*", ("O1",), (task,), 2.5), "F")["accept"]
    (info,) = accept["operations"][0]["launch"]["task_infos"]
    assert info.get("max_completion_time") == backstop


def test_an_agent_is_named_only_where_it_is_known():
    assert write_call(Reconcile((("a", "S1"), ("b", ""))), "F")["reconcile"]["tasks"] == [
        {"task_id": {"value": "a"}, "agent_id": {"value": "S1"}},
        {"task_id": {"value": "b"}},
    ]
    assert "agent_id" not in write_call(Kill("b", "", 1), "F")["kill"]
