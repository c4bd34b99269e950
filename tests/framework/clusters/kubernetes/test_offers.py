"""Nodes and other people's pods, on a real API server, as hosts and offers."""

import math
import time

import pytest

from placement.actions import Kill
from placement.events import (
    AgentLost,
    AgentsReported,
    InverseOfferReceived,
    LaunchFailed,
    OfferRescinded,
)
from placement.model.jobs import Job
from placement.model.lifecycle import TaskState
from tests.fixtures.drivers import SMALL

pytestmark = pytest.mark.kubernetes


def cpus(offer):
    return offer.parts[0].resources.cpus / 1000


def test_a_node_offers_what_all_its_pods_leave(namespace, probe_in):
    node = namespace.add_node(labels={"rack": "r1"}, **{"nvidia.com/gpu": "2", "a.b/fpga": "3"})
    daemon = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
    namespace.add_pod("daemon", "500m", {"ownerReferences": [daemon]}, nodeName=node)
    port = {"ports": [{"containerPort": 80, "hostPort": 29001}]}
    namespace.add_pod("web", "1", container=port, nodeName=node)
    namespace.add_pod("unbound", "1")
    probe = probe_in(namespace)

    host, offer = probe.take(AgentsReported).agents[node], probe.offer()
    common = {"mem": 4096, "disk": 10000, "gpus": 2, "a.b/fpga": 3}
    assert host.resources.amounts() == common | {"cpus": 3.5, "ports": 1000, "pods": 109}
    assert host.values("rack") == ("r1",)
    (part,) = offer.parts
    assert part.resources.amounts() == common | {"cpus": 2.5, "ports": 999, "pods": 108}
    assert part.port_ranges == ((29000, 29000), (29002, 29999))


def test_an_offer_is_rescinded_when_another_pod_takes_its_room(namespace, probe_in):
    node = namespace.add_node()
    probe = probe_in(namespace)
    first = probe.offer()
    namespace.add_pod("other", "3", nodeName=node)
    probe.take(OfferRescinded, offer_id=first.id)
    assert cpus(probe.offer()) == 1

    namespace.api.call("DELETE", f"{namespace.path}/other")
    namespace.add_node("b", cpu="7")
    assert cpus(probe.offer()) == 7, "a pod that is being deleted still holds its room"
    namespace.api.call("PATCH", f"{namespace.path}/other/status", {"status": {"phase": "Failed"}})
    assert cpus(probe.offer()) == 3


def test_room_that_a_scheduler_has_nominated_for_a_pod_is_taken(namespace, probe_in):
    node = namespace.add_node()
    namespace.add_pod("urgent", "3")
    nominated = {"status": {"nominatedNodeName": node}}
    namespace.api.call("PATCH", f"{namespace.path}/urgent/status", nominated)
    probe = probe_in(namespace)
    assert cpus(probe.offer()) == 1
    namespace.api.call("DELETE", f"{namespace.path}/urgent")
    assert cpus(probe.offer()) == 3


def test_only_nodes_that_may_have_our_pods_are_offered(namespace, probe_in, tmp_path):
    template = tmp_path / "pod.yaml"
    template.write_text("spec: {tolerations: [{key: batch, operator: Exists}]}")
    tolerated, plain = (
        namespace.add_node(
            "tolerated", spec={"taints": [{"key": "batch", "effect": "NoSchedule"}]}
        ),
        namespace.add_node("plain"),
    )
    namespace.add_node("tainted", spec={"taints": [{"key": "web", "effect": "NoSchedule"}]})
    namespace.add_node("cordoned", spec={"unschedulable": True})
    namespace.add_node("unselected", labels={"test": namespace.name, "spot": "yes"})
    namespace.set_ready(namespace.add_node("unready"), "False")
    selector = f"test={namespace.name},!spot"
    probe = probe_in(namespace, pod_template=template, node_selector=selector)
    assert probe.take(AgentsReported).agents.keys() == {tolerated, plain}


def test_a_cordoned_node_is_in_maintenance_until_our_tasks_have_left(namespace, stand_in, probe_in):
    def cordon(cordoned):
        namespace.api.call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"unschedulable": cordoned}})
        return probe.take(InverseOfferReceived, agent_id=node).unavailable_until

    node = namespace.add_node()
    probe = probe_in(namespace)
    probe.start("sleep 600")
    probe.follow("job.1", TaskState.RUNNING)
    rest = probe.offer()
    assert cordon(True) == math.inf
    probe.take(OfferRescinded, offer_id=rest.id)
    assert cordon(False) <= time.time()
    assert probe.offer().parts == rest.parts

    cordon(True)
    assert not probe.seen(AgentLost)
    probe.send(Kill("job.1", node, 1))
    probe.take(AgentLost, agent_id=node)


def test_no_more_pods_are_created_than_a_node_may_have(namespace, probe_in):
    namespace.add_node(pods="2")
    probe = probe_in(namespace)
    probe.send(probe.accept(probe.offer(), *(Job(name, SMALL, command="true") for name in "abc")))
    assert probe.take(LaunchFailed).task_ids == ("c.1",)
    assert len(namespace.pods()) == 2
    assert probe.offer().parts[0].resources.scalar("pods") == 0
