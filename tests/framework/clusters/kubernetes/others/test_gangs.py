"""Gangs of others' pods, in each form that operators emit."""

import asyncio
import threading
import time

import pytest
from aiohttp import web

from placement.wire.kubernetes.others.catalog import Kind
from placement.wire.kubernetes.others.endings import disruption_of
from tests.fixtures.kube_proxy import FaultyProxy
from tests.fixtures.pods import pod
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.kubernetes

SIZES = {"launcher": 1, "worker-0": 3, "worker-1": 3, "worker-2": 3}
"""Ten of twelve cpus. They fit on three nodes only because the launcher is smaller."""


def install(api, kind):
    _, _, group, version, plural = kind.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": "PodGroup"}}
    spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    api.http.post(definitions, json={"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    wait_until(lambda: api.http.get(kind).is_success)


def add_group(api, kind, namespace, name, **spec):
    install(api, kind)
    version = "/".join(kind.split("/")[2:4])
    metadata = {"name": name, "namespace": namespace}
    return api.create(
        {"apiVersion": version, "kind": "PodGroup", "metadata": metadata, "spec": spec}
    )


def marks(kind, name, size):
    return {
        Kind.POD_GROUP: {"labels": {"scheduling.x-k8s.io/pod-group": name}},
        Kind.VOLCANO_GROUP: {"annotations": {"scheduling.k8s.io/group-name": name}},
        None: {
            "labels": {"kueue.x-k8s.io/pod-group-name": name},
            "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(size)},
        },
    }[kind]


def add_gang(tenants, namespace, kind=None, sizes=SIZES):
    if kind:
        add_group(tenants.api, kind, namespace, "train", minMember=len(sizes))
    marked = marks(kind, "train", len(sizes))
    return [tenants.create(pod(n, cpu, namespace=namespace, **marked)) for n, cpu in sizes.items()]


def bound(tenants, namespace):
    pods = tenants.pods(namespace, fieldSelector="spec.nodeName!=,status.phase!=Succeeded")
    return [each["metadata"]["name"] for each in pods]


@pytest.fixture
def proxy(tenants):
    with FaultyProxy(tenants.api) as proxy:
        tenants.home.write_kubeconfig({"token": tenants.home.token()}, proxy.url)
        yield proxy


def is_binding(request):
    return request.path.endswith("/binding") and "dryRun" not in request.query


def test_competing_gangs_finish_though_the_server_is_killed_between_bindings(tenants, proxy):
    allowed, stalled = [0], threading.Event()

    async def stall(request, forward):
        if is_binding(request):
            allowed[0] -= 1
            if allowed[0] < 0:
                stalled.set()
                await asyncio.Event().wait()

    proxy.fault = stall
    forms = (Kind.POD_GROUP, Kind.VOLCANO_GROUP, None)
    gangs = {
        ns: add_gang(tenants, ns, kind)
        for ns, kind in zip(map(tenants.add, "abc"), forms, strict=True)
    }
    for name in "abc":
        tenants.home.add_node(name)
    allowed[0] = 1
    server = tenants.serve(call_timeout=2)
    for next_crash_after in (3, 0, 9):
        server.until(stalled.is_set)
        server.kill()
        assert sum(len(bound(tenants, ns)) for ns in gangs) < len(SIZES)
        allowed[0] = 9
        stalled.clear()
        server.start()
        (winner,) = server.until(lambda: [ns for ns in gangs if len(bound(tenants, ns)) == 4])
        members = gangs.pop(winner)
        assert not any(bound(tenants, ns) for ns in gangs)
        allowed[0] = next_crash_after
        for each in members:
            tenants.finish(each)
    assert len(server.until(lambda: not server.jobs("waiting", "running") and server.jobs())) == 3
    assert {job["state"] for job in server.jobs()} == {"succeeded"}
    assert "3 x (3 cpus) + 1 x (1 cpu)" in server.cli("show", f"{winner}/launcher").stdout


def half_bound_gang(tenants, proxy, **settings):
    """With the server that was killed after it bound the launcher."""

    async def stall(request, forward):
        if is_binding(request) and "/launcher/" not in request.path:
            await asyncio.Event().wait()

    proxy.fault = stall
    server, ns = tenants.serve(**settings), tenants.add("a")
    tenants.home.add_node()
    launcher, worker = add_gang(tenants, ns, sizes={"launcher": 1, "worker": 3})
    tenants.until_bound(launcher)
    server.kill()
    proxy.fault = None
    return server, launcher, worker


def test_a_gang_is_not_completed_on_a_node_that_was_tainted_before_the_restart(tenants, proxy):
    server, launcher, worker = half_bound_gang(tenants, proxy, call_timeout=2)
    taints = [{"key": "broken", "effect": "NoSchedule"}]
    node = f"/api/v1/nodes/{tenants.node_of(launcher)}"
    tenants.api.call("PATCH", node, {"spec": {"taints": taints}})
    server.start()
    server.until(lambda: disruption_of(tenants.fresh(launcher)) or tenants.node_of(worker))
    assert not tenants.node_of(worker)
    assert "has the taint broken" in disruption_of(tenants.fresh(launcher))["message"]


def test_a_gang_is_completed_even_if_its_one_bound_member_ended_before_the_restart(tenants, proxy):
    server, launcher, worker = half_bound_gang(tenants, proxy)
    tenants.finish(launcher)
    server.start()
    tenants.until_bound(worker)
    tenants.finish(worker)
    server.until(lambda: server.jobs("succeeded"))
    assert [job["gang"] for job in server.jobs()] == [2]


def test_nothing_is_bound_until_the_minimum_is_there_and_the_rest_follow(tenants):
    server, ns = tenants.serve(scheduler_names=[tenants.scheduler, "volcano"]), tenants.add("a")
    tenants.home.add_node()

    def member(name, cpu=1):
        return tenants.create(pod(name, cpu, namespace=ns, **marks(Kind.VOLCANO_GROUP, "ray", 0)))

    workers = [member("worker-0")]
    tenants.until_told(workers[0], "PodGroup ray does not exist")
    group = add_group(tenants.api, Kind.VOLCANO_GROUP, ns, "ray", minMember=3)
    tenants.until_told(workers[0], "waits for 2 more pods")
    path = Kind.VOLCANO_GROUP.path_of(group)
    server.until(lambda: tenants.api.call("GET", path).get("status") == {"phase": "Inqueue"})
    head = member("head", 2)
    workers += [member(f"worker-{number}") for number in (1, 2)]
    server.until(lambda: len(bound(tenants, ns)) == 3)
    assert tenants.job_of(head)["gang"] == 3
    (extra,) = [each for each in workers if not tenants.node_of(each)]
    assert tenants.job_of(extra)["gang"] == 1

    # One member's end is its controller's business, and stops no other.
    tenants.finish(next(filter(tenants.node_of, workers)), "Failed")
    tenants.until_bound(extra)
    assert "deletionTimestamp" not in tenants.fresh(head)["metadata"]


def test_those_that_succeeded_count_only_for_the_group_that_they_ran_in(tenants):
    server, ns, kind = tenants.serve(), tenants.add("a"), Kind.POD_GROUP
    tenants.home.add_node()

    def member(name):
        return tenants.create(pod(name, namespace=ns, **marks(kind, "train", 2)))

    def run(*members):
        for each in members:
            tenants.until_bound(each)
        for each in members:
            tenants.finish(each)

    group = add_group(tenants.api, kind, ns, "train", minMember=2)
    run(member("a"), member("b"))
    run(member("c"))
    second = int(time.time())
    server.until(lambda: time.time() >= second + 1)  # Kubernetes keeps whole seconds.
    tenants.api.call("DELETE", kind.path_of(group))
    add_group(tenants.api, kind, ns, "train", minMember=2)
    tenants.until_told(member("d"), "waits for 1 more pod")


@pytest.mark.parametrize("trial_passes", [False, True])
def test_a_gang_with_a_member_that_cannot_be_bound_holds_no_room(tenants, proxy, trial_passes):
    async def refuse(request, forward):
        if request.path.endswith("/b/binding") and (is_binding(request) or not trial_passes):
            return web.json_response({"message": "policy says no"}, status=403)
        return None

    proxy.fault = refuse
    server, ns = tenants.serve(), tenants.add("a")
    tenants.home.add_node()
    first, second = add_gang(tenants, ns, sizes={"a": 1, "b": 1})
    if trial_passes:
        server.until(lambda: "deletionTimestamp" in tenants.fresh(first)["metadata"])
        assert "policy says no" in disruption_of(tenants.fresh(first))["message"]
    else:
        tenants.until_told(second, "policy says no")
        assert not bound(tenants, ns)
        proxy.fault = None
        assert tenants.until_bound(first) == tenants.until_bound(second)
