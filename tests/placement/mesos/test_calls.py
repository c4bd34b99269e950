"""That a master takes these calls is shown in tests/framework/clusters. Here are the details."""

from placement.actions import Kill, Launch, Reconcile, Task
from placement.mesos.calls import write_call
from placement.model.jobs import Job, Uri
from placement.model.offers import Part
from placement.model.resources import Resources


def test_a_launch_carries_the_job_and_filters_nothing():
    need = Resources.of(0.1, 32, ports=1)
    env = (("A", "1"), ("OFFERPACK_JOB_ID", "forged"))
    job = Job("j", need, "alice", "true", env=env, uris=(Uri("f.tgz", cache=True),))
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
    variables = {item["name"]: item["value"] for item in command["environment"]["variables"]}
    assert variables == {
        "A": "1",
        "OFFERPACK_JOB_ID": "j",
        "OFFERPACK_TASK_ID": "j.2",
        "PORT0": "80",
    }


def test_an_agent_is_named_only_where_it_is_known():
    assert write_call(Reconcile((("a", "S1"), ("b", ""))), "F")["reconcile"]["tasks"] == [
        {"task_id": {"value": "a"}, "agent_id": {"value": "S1"}},
        {"task_id": {"value": "b"}},
    ]
    assert "agent_id" not in write_call(Kill("b", "", 1), "F")["kill"]
