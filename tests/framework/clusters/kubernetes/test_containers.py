"""Real containers under a real kubelet, through the driver."""

import hashlib
from dataclasses import replace

import pytest

from placement.actions import Kill
from placement.errors import InputError
from placement.model.jobs import Job
from placement.model.lifecycle import Fault, TaskState
from placement.model.resources import Resources
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.kubelet

TINY = Resources.of(0.1, 32)


def start_all(probe, grace=5, **jobs):
    """Launch them together, as tasks `NAME.1`. Each is a command, or the details of its job."""
    offer = probe.offer()
    details = {name: {"command": j} if isinstance(j, str) else j for name, j in jobs.items()}
    batch = (Job(name, TINY, **each) for name, each in details.items())
    probe.send(probe.accept(offer, *batch, grace=grace))
    return [probe.attempt(name, offer) for name in jobs]


def test_a_log_is_read_exactly_while_it_grows_and_after_its_pod_has_gone(real_node, probe_in):
    probe = probe_in(real_node)
    # Lines longer than the runtime's chunks, any bytes that it keeps, and no last newline.
    command = """
        head -c 200000 /dev/urandom | tr -d '\\r' >data; head -c 40000 /dev/zero >>data
        printf '\\n2020-01-01T00:00:00Z like a stamp\\n\\n' >>data
        cat data; sleep 1; cat data >&2; sleep 1; cat data; cat data data data | md5sum | head -c 32
    """
    attempt = probe.start(command)
    probe.follow("job.1", TaskState.RUNNING)
    files, seen = probe.driver.sandboxes, bytearray()

    def has_all():
        seen.extend(probe.run(files.read(attempt, "stdout", len(seen), 2**20)))
        return hashlib.md5(seen[:-32]).hexdigest().encode() == seen[-32:]

    wait_until(has_all, 30)
    assert probe.follow("job.1").state is TaskState.FINISHED
    wait_until(lambda: not real_node.pods())
    probe.stop()

    later = probe_in(real_node, probe.framework_id)
    files = later.driver.sandboxes
    assert later.run(files.read(attempt, "stdout", 0, 2**20)) == seen
    listed = [(file.path, file.size) for file in later.run(files.browse(attempt, ""))]
    assert listed == [("stderr", 0), ("stdout", len(seen))]
    with pytest.raises(InputError, match="data: on Kubernetes only stdout and stderr can be read"):
        later.run(files.size(attempt, "data"))


def test_a_log_is_whole_though_the_kubelet_rotates_it(real_node, probe_in):
    probe = probe_in(real_node)
    attempt = probe.start("yes $(printf %0999d 0) | head -n 12000; sleep 600", grace=1)
    pod = f"{real_node.path}/{real_node.pod_of('job.1')['metadata']['name']}"
    probe.follow("job.1", TaskState.RUNNING)

    def rotated():
        return not real_node.api.http.get(f"{pod}/log", params={"limitBytes": 1}).content

    wait_until(lambda: not rotated())
    wait_until(rotated)
    probe.send(Kill("job.1", attempt.agent_id, 1))
    probe.follow("job.1")
    wait_until(lambda: not real_node.pods())
    assert probe.run(probe.driver.sandboxes.size(attempt, "stdout")) == 12_000_000


def test_every_process_of_a_killed_task_has_the_grace_period(real_node, probe_in):
    probe = probe_in(real_node)
    worker = "trap 'sleep 1; echo saved; exit 0' TERM; echo ready; sleep 600 & wait"
    attempt = probe.start('cd . && sh -c "$WORKER" && echo next', env=(("WORKER", worker),))
    wait_until(lambda: probe.output(attempt))
    probe.send(Kill("job.1", attempt.agent_id, 60))
    update = probe.follow("job.1")
    assert (update.state, update.exit_code) == (TaskState.KILLED, 143)
    wait_until(lambda: not real_node.pods())
    assert probe.output(attempt) == "ready\nsaved\n"


def test_only_the_operators_job_is_root_and_none_has_a_token(real_node, start_probe):
    probe = start_probe(real_node.target, kubernetes=real_node.settings, mesos={"user": "boss"})
    command = (
        "id -u; touch mine && pwd; ls /var/run/secrets 2>&-; grep NoNewPrivs /proc/self/status"
    )
    attempts = start_all(
        probe, **{user: {"command": command, "user": user} for user in ("ann", "boss")}
    )
    for attempt, uid in zip(attempts, (65534, 0), strict=True):
        assert probe.follow(attempt.task_id).state is TaskState.FINISHED
        assert probe.output(attempt) == f"{uid}\n/sandbox\nNoNewPrivs:\t1\n"


def test_a_users_task_ignores_no_signal_and_has_a_home(real_node, probe_in):
    probe = probe_in(real_node)
    attempt = probe.start("grep SigIgn /proc/self/status; touch ~/mine && echo $HOME", user="ann")
    probe.follow("job.1")
    assert probe.output(attempt) == f"SigIgn:\t{0:016}\n/sandbox\n"


def test_each_way_to_end_is_put_down_to_whoever_caused_it(real_node, probe_in):
    probe = probe_in(real_node)
    polite = "trap 'exit 0' TERM; echo ready; sleep 600 & wait"
    *_, deleted = start_all(
        probe,
        grace=1,
        no_image={"command": "true", "image": "localhost/missing:1"},
        overrun={"command": "sleep 600", "max_runtime": 0.5},
        suicide="kill -9 $$",
        deleted=polite,
    )
    wait_until(lambda: probe.output(deleted))
    real_node.delete("deleted.1")
    faults = {"no_image": Fault.SETUP, "overrun": Fault.LIMIT, "suicide": Fault.JOB}
    faults["deleted"] = Fault.EVICTED
    ends = {name: probe.follow(f"{name}.1") for name in faults}
    assert {name: end.fault for name, end in ends.items()} == faults
    assert "image cannot be pulled" in ends["no_image"].message
    assert "localhost/missing:1" in ends["no_image"].message
    wait_until(lambda: not real_node.pods())


def test_a_pod_that_the_kubelet_turns_away_is_not_the_jobs_fault(real_node, probe_in):
    probe = probe_in(real_node)
    launch = probe.accept(probe.offer(), Job("job", TINY, command="true"))
    (task,) = launch.tasks
    # As when another scheduler has taken the room: its pod needs more than is there.
    greedy = task._replace(job=task.job._replace(resources=Resources.of(10_000, 32)))
    probe.send(replace(launch, tasks=(greedy,)))
    update = probe.follow("job.1")
    assert (update.fault, update.reason) == (Fault.EVICTED, "OutOfcpu")
    wait_until(lambda: not real_node.pods())
