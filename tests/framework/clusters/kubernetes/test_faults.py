"""What goes wrong with pods, nodes and the API server, and what the driver then says."""

import asyncio
import time
from dataclasses import replace

import pytest
from aiohttp import web

from placement.actions import Acknowledge, Kill, Reconcile, Task
from placement.events import Disconnected, Subscribed, TasksRefused, TaskUpdated
from placement.model.jobs import Job
from placement.model.lifecycle import Fault, TaskState
from placement.model.resources import total
from tests.fixtures.drivers import SMALL
from tests.fixtures.kubelet import RUNNING, exited, status_of
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.kubernetes


@pytest.fixture
def node(namespace):
    return namespace.add_node()


def start_running(probe, namespace, name="job", **details):
    attempt = probe.start("sleep 600", name, **details)
    namespace.set_status(attempt.task_id, RUNNING)
    probe.follow(attempt.task_id, TaskState.RUNNING)
    return attempt


def creates_a_pod(request):
    is_real = "dryRun" not in request.query
    return request.method == "POST" and request.path.endswith("/pods") and is_real


def test_a_pod_keeps_its_result_until_that_is_acknowledged(namespace, node, probe_in):
    first = probe_in(namespace)
    start_running(first, namespace)
    namespace.set_status("job.1", exited(3))
    first.take(TaskUpdated, state=TaskState.FAILED)
    first.stop()
    namespace.delete("job.1")

    second = probe_in(namespace, first.framework_id)
    update = second.take(TaskUpdated, state=TaskState.FAILED)
    assert (update.exit_code, update.fault) == (3, Fault.JOB)
    assert namespace.pod_of("job.1")["metadata"]["finalizers"] == ["offerpack/result"]
    second.send(Acknowledge("job.1", node, update.uuid))
    wait_until(lambda: not namespace.pods())


@pytest.mark.parametrize("how", ["deleted", "evicted", "deleted by force", "stripped"])
def test_a_pod_that_someone_ends_is_not_the_jobs_fault(namespace, node, probe_in, how):
    probe = probe_in(namespace, stuck_after=0.2)
    start_running(probe, namespace)
    name = namespace.pod_of("job.1")["metadata"]["name"]
    if how == "evicted":
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        namespace.api.call("POST", f"{namespace.path}/{name}/eviction", eviction)
    elif how == "stripped":
        namespace.api.call("PATCH", f"{namespace.path}/{name}", {"metadata": {"finalizers": None}})
        namespace.delete("job.1", gracePeriodSeconds=0)
    else:
        namespace.delete("job.1", gracePeriodSeconds=0 if "force" in how else 30)
    if how in ("deleted", "evicted"):
        probe.follow("job.1", TaskState.KILLING)
        namespace.set_status("job.1", exited(143))
    update = probe.follow("job.1")
    assert update.fault is Fault.EVICTED
    assert ("evicted" if how == "evicted" else "deleted") in update.message
    wait_until(lambda: not namespace.pods())


def test_a_task_is_unreachable_while_its_node_is_silent_and_gone_with_it(namespace, node, probe_in):
    probe = probe_in(namespace, stuck_after=0.2)
    start_running(probe, namespace)
    namespace.set_ready(node, "Unknown")
    probe.take(TaskUpdated, state=TaskState.UNREACHABLE)
    namespace.set_ready(node, "True")
    probe.take(TaskUpdated, state=TaskState.RUNNING)
    namespace.api.call("DELETE", f"/api/v1/nodes/{node}")
    probe.take(TaskUpdated, state=TaskState.UNREACHABLE)
    update = probe.follow("job.1")
    assert (update.state, update.fault) == (TaskState.GONE, Fault.CLUSTER)
    wait_until(lambda: not namespace.pods())


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (
            status_of("Pending", waiting={"reason": "ErrImagePull", "message": "not found"}),
            "its image cannot be pulled (ErrImagePull): not found",
        ),
        ({"phase": "Pending"}, "its pod did not start within kubernetes.start_timeout"),
    ],
)
def test_a_pod_that_does_not_start_is_deleted_before_it_is_given_up(
    namespace, node, probe_in, status, said
):
    probe = probe_in(namespace, stuck_after=0.2, start_timeout=0.5 if "within" in said else 600)
    probe.start("true")
    namespace.set_status("job.1", status)
    update = probe.take(TaskUpdated, state=TaskState.FAILED)
    assert (update.fault, update.message) == (Fault.SETUP, said)
    assert "deletionTimestamp" in namespace.pod_of("job.1")["metadata"]


def test_a_pod_waits_for_a_registry_that_is_away(namespace, node, probe_in):
    probe = probe_in(namespace, stuck_after=0.1, start_timeout=2)
    began = time.monotonic()
    probe.start("true")
    away = {"reason": "ErrImagePull", "message": "connection refused"}
    namespace.set_status("job.1", status_of("Pending", waiting=away))
    assert "connection refused" in probe.take(TaskUpdated, state=TaskState.FAILED).message
    assert time.monotonic() - began >= 2


def test_a_task_ends_with_its_container_though_a_sidecar_runs_on(namespace, node, probe_in):
    probe = probe_in(namespace, stuck_after=0.2)
    start_running(probe, namespace)
    namespace.set_status("job.1", exited(0) | {"phase": "Running"})
    assert probe.follow("job.1").state is TaskState.FINISHED


def test_a_quota_refuses_only_the_pods_that_exceed_it(namespace, node, probe_in):
    namespace.set_quota("pods", 1)
    probe = probe_in(namespace)
    probe.send(probe.accept(probe.offer(), *(Job(name, SMALL, command="true") for name in "ab")))
    refusal, staging = probe.take(TasksRefused), probe.take(TaskUpdated)
    assert refusal.reason.startswith("exceeded quota")
    assert {*refusal.task_ids, staging.task_id} == {"a.1", "b.1"}


def test_a_pod_that_can_never_be_created_is_the_jobs_fault(namespace, node, probe_in):
    most = {"limits": [{"type": "Container", "max": {"cpu": "100m"}}]}
    ranges = f"/api/v1/namespaces/{namespace.name}/limitranges"
    namespace.api.call("POST", ranges, {"metadata": {"name": "r"}, "spec": most})
    probe = probe_in(namespace)
    probe.start("true")
    update = probe.follow("job.1")
    assert update.fault is Fault.INVALID
    assert "maximum cpu usage per Container is 100m" in update.message


def test_calls_that_are_throttled_are_made_again(namespace, node, faulty_proxy, probe_in):
    refused = []

    async def throttle_every_other(request, _):
        refused.append(not refused or not refused[-1])
        return web.Response(status=429, headers={"Retry-After": "0"}) if refused[-1] else None

    probe = probe_in(namespace)
    probe.take(Subscribed)
    faulty_proxy.fault = throttle_every_other
    start_running(probe, namespace)
    probe.send(Kill("job.1", node, 1))
    namespace.set_status("job.1", exited(143))
    probe.follow("job.1")
    wait_until(lambda: not namespace.pods())
    assert sum(refused) >= 4
    assert not probe.seen(TasksRefused)


@pytest.mark.parametrize("arrives", ["at once", "late", "never"])
def test_a_creation_without_an_answer_is_looked_into(
    namespace, node, faulty_proxy, probe_in, arrives
):
    tries, late = [], []

    async def forward_later(forward):
        await asyncio.sleep(0.3)
        await forward()

    async def lose_the_answer(request, forward):
        if not creates_a_pod(request):
            return None
        tries.append(request)
        if arrives == "at once":
            await forward()
        elif arrives == "late" and len(tries) == 3:
            late.append(asyncio.create_task(forward_later(forward)))
        return web.Response(status=504)

    probe = probe_in(namespace, call_timeout=3)
    probe.take(Subscribed)
    faulty_proxy.fault = lose_the_answer
    probe.start("true")
    outcome = probe.take(TasksRefused | TaskUpdated)
    if arrives == "never":
        assert (outcome.task_ids, namespace.pods()) == (("job.1",), [])
        assert total(probe.offer().parts[0].resources for _ in range(2)) == probe.whole
    else:
        assert (outcome.state, len(namespace.pods())) == (TaskState.STAGING, 1)


def test_a_new_server_waits_for_pods_that_the_last_one_asked_for(namespace, node, probe_in):
    first = probe_in(namespace)
    _, owner, _ = first.framework_id.split("/")
    first.stop()
    second = probe_in(namespace, first.framework_id, call_timeout=3)
    second.take(Subscribed)
    second.send(Reconcile((("job.1", node), ("never.1", node))))
    late = Task("job.1", Job("job", SMALL, command="true", image="none"), ())
    namespace.api.call(
        "POST", namespace.path, second.driver.template.write_pod(late, owner, node, 1)
    )
    second.take(TaskUpdated, task_id="never.1", state=TaskState.UNKNOWN)
    states = [each.state for each in second.seen(TaskUpdated) if each.task_id == "job.1"]
    assert states == [TaskState.STAGING]


def test_a_watch_that_ends_is_resumed_and_one_that_expired_lists_again(
    namespace, node, faulty_proxy, probe_in
):
    async def expire(request, _):
        if "watch" in request.query and request.path.endswith("/pods"):
            faulty_proxy.fault = None
            await asyncio.to_thread(namespace.set_status, "second.1", exited(0))
            gone = {"kind": "Status", "code": 410, "message": "too old resource version"}
            return web.json_response({"type": "ERROR", "object": gone})
        return None

    probe = probe_in(namespace)
    for name in ("first", "second"):
        start_running(probe, namespace, name)
    faulty_proxy.end_watches()
    namespace.set_status("first.1", exited(0))
    assert probe.follow("first.1").state is TaskState.FINISHED
    assert not probe.seen(Disconnected)

    faulty_proxy.fault = expire
    faulty_proxy.end_watches()
    assert "too old resource version" in probe.take(Disconnected).reason
    assert probe.follow("second.1").state is TaskState.FINISHED
    wait_until(lambda: not namespace.pods())


def test_two_servers_in_one_namespace_leave_each_others_pods_alone(namespace, node, probe_in):
    first = probe_in(namespace)
    start_running(first, namespace)
    second = probe_in(namespace)
    second.take(Subscribed)
    second.send(Reconcile(()))
    second.send(Kill("job.1", node, 0))
    assert second.take(TaskUpdated).state is TaskState.UNKNOWN
    second.start("true")
    second.take(TaskUpdated, state=TaskState.STAGING)
    assert [pod["metadata"].get("deletionTimestamp") for pod in namespace.pods()] == [None, None]


def start_gang(probe):
    """Of two, as tasks `gang.1` and `gang.2`."""
    job = Job("gang", SMALL, command="true", gang=2)
    launch = probe.accept(probe.offer(), job, job)
    first, second = launch.tasks
    probe.send(replace(launch, tasks=(first, second._replace(id="gang.2", member=1))))


def addresses_of(namespace, task_id):
    return namespace.pod_of(task_id)["metadata"]["annotations"].get("offerpack/addresses")


def test_members_are_told_each_others_addresses_and_only_then_run(namespace, node, probe_in):
    first = probe_in(namespace)
    start_gang(first)
    namespace.set_status("gang.2", RUNNING | {"podIP": "10.0.1.2"})
    first.stop()
    second = probe_in(namespace, first.framework_id)
    assert second.take(TaskUpdated, task_id="gang.2").state is TaskState.STAGING
    assert addresses_of(namespace, "gang.2") is None

    namespace.set_status("gang.1", RUNNING | {"podIP": "10.0.9.1"})
    for task_id in ("gang.1", "gang.2"):
        second.take(TaskUpdated, task_id=task_id, state=TaskState.RUNNING)
        assert addresses_of(namespace, task_id) == "10.0.9.1,10.0.1.2"


def test_a_gang_meets_though_the_server_died_having_told_only_one_that_has_ended(
    namespace, node, faulty_proxy, probe_in
):
    async def lose_the_second(request, _):
        lost = request.method == "PATCH" and "/gang-2-" in request.path
        return web.Response(status=503) if lost else None

    faulty_proxy.fault = lose_the_second
    first = probe_in(namespace)
    start_gang(first)
    for number in (1, 2):
        namespace.set_status(f"gang.{number}", RUNNING | {"podIP": f"10.0.0.{number}"})
    wait_until(lambda: addresses_of(namespace, "gang.1"))
    namespace.set_status("gang.1", exited(0))
    first.follow("gang.1")
    first.stop()
    faulty_proxy.fault = None
    probe_in(namespace, first.framework_id)
    assert wait_until(lambda: addresses_of(namespace, "gang.2"), 20) == "10.0.0.1,10.0.0.2"
