"""What every driver does alike. Running the same tests on Mesos keeps the embedded host true."""

import tarfile
from contextlib import suppress
from dataclasses import replace

import pytest

from framework.clusters.driver import CallFailedError
from placement.actions import Decline, Fence, Kill, Reconcile, Revive, Suppress, Task
from placement.errors import InputError
from placement.events import Disconnected, OffersReceived, Subscribed, TaskUpdated
from placement.model.jobs import Job, Uri
from placement.model.lifecycle import TaskState
from placement.model.offers import Part
from placement.model.resources import Resources
from placement.wire.kubernetes.quantities import with_a_pod
from tests.fixtures.drivers import SMALL
from tests.fixtures.server import wait_until

WHOLE = Resources.of(4, 4096, 10000, ports=100)


def as_booked(probe, need):
    """On Kubernetes a task also takes one of its node's pods."""
    return with_a_pod(need) if probe.whole.scalar("pods") else need


def test_a_host_is_reported_whole_and_offered_less_what_runs(connect_to_any):
    probe = connect_to_any()
    assert probe.whole == WHOLE or probe.whole.scalar("pods")
    need = as_booked(probe, Resources.of(1, 128, ports=2))
    probe.start("sleep 600", resources=need)
    assert probe.offer().parts == (Part(probe.whole.minus(need), ((31002, 31099),)),)


def test_a_task_gets_its_ports_and_variables_and_reports_its_exit_code(connect_to_any):
    probe = connect_to_any()
    attempt = probe.start(
        "echo \"$PORT0 $PORT1 $OFFERPACK_JOB_ID $OFFERPACK_TASK_ID $WORD\" '$(WORD) $$'; "
        "echo oops >&2; exit 7",
        resources=Resources.of(1, 128, ports=2),
        env=(("WORD", "héllo $(PORT1) $$"), ("PORT0", "1")),
        labels=(("team", "a"),),
    )
    update = probe.follow("job.1")
    assert (update.state, update.exit_code) == (TaskState.FAILED, 7)
    said = "31000 31001 job job.1 héllo $(PORT1) $$ $(WORD) $$\n"
    streams = (said + "oops\n", "") if probe.whole.scalar("pods") else (said, "oops\n")
    assert (probe.output(attempt), probe.output(attempt, "stderr")) == streams


def test_uris_are_fetched_and_unpacked(connect, tmp_path):
    script = tmp_path / "run.sh"
    script.write_text("#!/bin/sh\ncat data.txt")
    (tmp_path / "data.txt").write_text("unpacked")
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "data.txt", "data.txt")
    probe = connect()
    uris = (Uri(str(script), executable=True), Uri(f"file://{tmp_path}/data.tar.gz"))
    attempt = probe.start("./run.sh", uris=uris)
    assert probe.follow("job.1").state is TaskState.FINISHED
    assert probe.output(attempt) == "unpacked"


def test_a_killed_task_gets_sigterm_and_then_sigkill(connect_to_any):
    probe = connect_to_any()
    attempt = probe.start("trap 'echo term' TERM; echo ready; while :; do sleep 0.05; done 2>&-")
    probe.follow("job.1", TaskState.RUNNING)
    wait_until(lambda: probe.output(attempt))
    probe.send(Kill("job.1", attempt.agent_id, 2))
    update = probe.follow("job.1")
    assert update.state is TaskState.KILLED
    assert update.message.endswith("Killed") or update.exit_code == 137
    assert probe.output(attempt) == "ready\nterm\n"


def test_a_new_scheduler_finds_running_tasks_and_unacknowledged_endings(connect_to_any):
    first = connect_to_any()
    running = first.start("sleep 600", "running")
    first.follow("running.1", TaskState.RUNNING)
    first.start("true", "done")
    first.follow("done.1", TaskState.RUNNING)
    first.take(TaskUpdated, task_id="done.1", state=TaskState.FINISHED)
    first.stop()
    assert isinstance(first.events[-1], Disconnected)

    second = connect_to_any(framework_id=first.framework_id)
    assert second.framework_id == first.framework_id
    second.send(Reconcile((("running.1", running.agent_id), ("never.1", ""))))
    second.take(TaskUpdated, task_id="running.1", state=TaskState.RUNNING, uuid=None)
    second.take(TaskUpdated, task_id="never.1", state=TaskState.UNKNOWN)
    second.send(Reconcile(()))
    second.take(TaskUpdated, task_id="done.1", state=TaskState.FINISHED)
    assert second.offer().parts[0].resources == second.whole.minus(as_booked(second, SMALL))


def test_declined_resources_stay_away_until_revived(connect_to_any):
    probe = connect_to_any()
    probe.send(Decline((probe.offer().id,), 0))
    probe.send(Decline((probe.offer().id,), 3600))
    probe.send(Kill("never.1", "", 0))
    probe.take(TaskUpdated, state=TaskState.UNKNOWN)
    assert len(probe.seen(OffersReceived)) == 2
    probe.send(Revive())
    assert probe.offer().parts[0].resources == probe.whole


def test_nothing_is_offered_while_suppressed(connect_to_any):
    probe = connect_to_any()
    wait_until(lambda: probe.seen(OffersReceived))
    probe.send(Suppress())
    probe.start("sleep 0.3")
    probe.follow("job.1")
    assert len(probe.seen(OffersReceived)) == 1
    probe.send(Revive())
    assert probe.offer().parts[0].resources == probe.whole


@pytest.mark.parametrize("void", ["by a new session", "by a fence"])
def test_a_launch_on_a_void_offer_is_known_not_to_have_happened(connect_to_any, void):
    probe = connect_to_any()
    probe.take(Subscribed)
    offer = probe.offer()
    if void == "by a fence":
        probe.send(Fence(0, (offer.id,)))
    else:
        probe.resubscribe()
        probe.take(Disconnected)
        assert probe.take(Subscribed).framework_id == probe.framework_id
    assert probe.offer().parts == offer.parts
    with pytest.raises(CallFailedError) as failure:
        probe.send(probe.accept(offer, Job("late", SMALL, command="true")))
    assert not failure.value.outcome_unknown


def test_a_task_larger_than_its_offer_is_an_error(connect_to_any):
    probe = connect_to_any()
    launch = probe.accept(probe.offer(), Job("fits", SMALL, command="true"))
    big = Task("big.1", Job("big", WHOLE, command="true"), (Part(Resources.of(4, 64)),))
    probe.send(replace(launch, tasks=(*launch.tasks, big)))
    assert probe.follow("big.1").state is TaskState.ERROR
    assert probe.follow("fits.1").state is TaskState.FINISHED


def test_a_handler_that_raises_ends_the_run_and_leaves_the_tasks(connect_to_any):
    """Row 20. It is an OSError, which a careless driver takes for a broken stream."""
    first = connect_to_any()
    for name in "abc":
        first.start("sleep 600", name)
        first.follow(f"{name}.1", TaskState.RUNNING)

    def fail(event):
        if isinstance(event, TaskUpdated):
            raise OSError("a bug")

    first.on_event = fail
    with suppress(CallFailedError):  # The session may be over before the answer is read.
        first.send(Reconcile(()))
    assert str(first.error()) == "a bug"
    second = connect_to_any(framework_id=first.framework_id)
    second.take(Subscribed)
    second.send(Reconcile(()))
    for name in "abc":
        second.take(TaskUpdated, task_id=f"{name}.1", state=TaskState.RUNNING)


def test_sandbox_files_are_read_exactly_and_nothing_outside(connect, tmp_path):
    data = bytes(range(256)) * 1000
    (tmp_path / "data").write_bytes(data)
    probe = connect()
    attempt = probe.start(
        f"mkdir empty 'a b'; cp {tmp_path}/data 'a b/é&%41'; ln -s 'a b/é&%41' inner; "
        f"ln -s {tmp_path}/data outer; ln -s {tmp_path} folder"
    )
    assert probe.follow("job.1").state is TaskState.FINISHED

    def ask(verb, *args, attempt=attempt):
        return probe.run(getattr(probe.driver.sandboxes, verb)(attempt, *args))

    assert ask("read", "a b/é&%41", 5, 200_000) == data[5:200_005]
    assert ask("read", "inner", len(data) - 3, 10) == data[-3:]
    assert ask("read", "inner", len(data) + 1, 10) == b""
    assert ask("size", "inner") == len(data)
    (file,) = ask("browse", "a b/")
    assert (file.path, file.size, file.mode[:3]) == ("a b/é&%41", len(data), "-rw")
    assert {"a b", "stdout", "stderr"} <= {file.path for file in ask("browse", "")}
    assert ask("browse", "empty") == []

    for path in ("outer", "folder/data", "../x", "a b/../../x", str(tmp_path / "data"), "a\0b", ""):
        with pytest.raises(InputError):
            ask("read", path, 0, 10)
        with pytest.raises(InputError):
            ask("size", path)
    for path in ("folder", "..", "stdout"):
        with pytest.raises(InputError):
            ask("browse", path)
    with pytest.raises(InputError):
        ask("read", "stdout", -1, 10)
    with pytest.raises(FileNotFoundError):
        ask("read", "missing", 0, 10)
    with pytest.raises(FileNotFoundError):
        ask("browse", "", attempt=attempt._replace(task_id="never.1"))
