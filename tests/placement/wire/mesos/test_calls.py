"""That a master takes these calls is shown in tests/framework/clusters. Here are the details."""

import subprocess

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


def test_a_jobs_variables_reach_its_command_and_never_the_executor():
    env = (("LD_PRELOAD", ""), ("A", "it's $HOME"), ("OFFERPACK_JOB_ID", "forged"))
    shown = 'echo "$A" $OFFERPACK_JOB_ID $OFFERPACK_TASK_ID $PORT0'
    task = Task("j.2", Job("j", Resources(), "alice", shown, env=env, image="x"), (), (80,))
    accept = write_call(Launch(1, "S1", "*", ("O1",), (task,), 2.5), "F")["accept"]
    command = accept["operations"][0]["launch"]["task_infos"][0]["command"]
    assert "environment" not in command
    assert subprocess.getoutput(command["value"]) == "it's $HOME j j.2 80"


def test_an_agent_is_named_only_where_it_is_known():
    assert write_call(Reconcile((("a", "S1"), ("b", ""))), "F")["reconcile"]["tasks"] == [
        {"task_id": {"value": "a"}, "agent_id": {"value": "S1"}},
        {"task_id": {"value": "b"}},
    ]
    assert "agent_id" not in write_call(Kill("b", "", 1), "F")["kill"]
