"""Pods that are placed in one cycle, and so have only each other's plans to go by.

What one pod may use among pods that run is tested against kube-scheduler itself.
"""

from collections import Counter

import pytest

from placement.model.pods import PodRules
from placement.wire.kubernetes.others.catalog import Kind
from placement.wire.kubernetes.selection import PREFERRED
from tests.fixtures.cluster import job
from tests.fixtures.pods import HOST, PodCluster, apart, near, pod

WEB = {"app": "web"}


@pytest.fixture
def cluster():
    cluster = PodCluster()
    for name in ("a1", "a2", "b1"):
        cluster.add_node(name, zone=name[0])
    return cluster


def like(count, **spec):
    return [pod(f"p{number}", 0.1, labels=WEB, **spec) for number in range(count)]


@pytest.mark.parametrize(
    ("spec", "placed"),
    [
        ({"affinity": apart(HOST, **WEB)}, 3),
        ({"affinity": apart("zone", **WEB)}, 2),
        ({"container": {"ports": [{"hostPort": 80}]}}, 3),
    ],
)
def test_pods_that_shun_each_other_wait_until_one_has_gone(cluster, spec, placed):
    cluster.queue(*like(4, **spec))
    assert len(set(cluster.live().values())) == len(cluster.live()) == placed
    cluster.finish("p0")
    cluster.wait(15)
    assert len(set(cluster.live().values())) == len(cluster.live()) == placed


def test_a_spread_counts_the_pods_of_the_same_cycle(cluster):
    spread = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": WEB}
    cluster.queue(*like(6, topologySpreadConstraints=[spread]))
    assert Counter(host[0] for host in cluster.live().values()) == {"a": 3, "b": 3}


def test_a_pod_waits_for_the_one_that_it_seeks_and_joins_it(cluster):
    cluster.queue(pod("client", affinity=near(HOST, app="db")))
    assert "its affinity needs a matching pod" in cluster.why("client").summary
    cluster.resident(pod("db", labels={"app": "db"}, nodeName="b1"))
    cluster.wait(15)
    assert cluster.live() == {"client": "b1"}


def test_a_submitted_job_respects_the_anti_affinity_of_others_pods():
    cluster = PodCluster(PodRules("ns", tuple(WEB.items())))
    cluster.add_node("a")
    cluster.resident(loner := pod("loner", affinity=apart(HOST, **WEB), nodeName="a"))
    cluster.submit(job("own"))
    assert not cluster.live()
    cluster.resident(loner, deleted=True)
    cluster.wait(15)
    assert cluster.live() == {"own": "a"}


def test_a_node_gets_no_more_volumes_than_its_driver_can_attach():
    cluster = PodCluster()
    drivers = [{"name": "disks", "allocatable": {"count": 2}}]
    cluster.catalog.set(Kind.CSI_NODE, {"metadata": {"name": "a"}, "spec": {"drivers": drivers}})
    cluster.add_node("a")
    for name in "xyz":
        bound = {"pv.kubernetes.io/bind-completed": "yes"}
        metadata = {"name": name, "namespace": "ns", "annotations": bound}
        cluster.catalog.set(Kind.CLAIM, {"metadata": metadata, "spec": {"volumeName": name}})
        volume = {"metadata": {"name": name}, "spec": {"csi": {"driver": "disks"}}}
        cluster.catalog.set(Kind.VOLUME, volume)
    claims = {"one": "x", "two": "y", "three": "z", "sharer": "x"}.items()
    cluster.queue(
        *(pod(n, volumes=[{"persistentVolumeClaim": {"claimName": c}}]) for n, c in claims)
    )
    assert set(cluster.live()) == {"one", "two", "sharer"}


def test_a_pod_and_a_gang_go_where_they_prefer_but_do_not_wait_for_it():
    cluster, leaving = PodCluster(), {"key": "leaving", "effect": "PreferNoSchedule"}
    cluster.add_node("leaving", 1, taints=[leaving])
    cluster.add_node("plain", 2)
    cluster.add_node("spot", 3, spot="yes")
    spot = {"matchExpressions": [{"key": "spot", "operator": "Exists"}]}
    wish = {"nodeAffinity": {PREFERRED: [{"weight": 10, "preference": spot}]}}
    cluster.queue_gang("gang", *(pod(name, affinity=wish) for name in "ab"))
    assert set(cluster.nodes_of("gang").values()) == {"spot"}
    for name, node in zip("cdef", ("spot", "plain", "plain", "leaving"), strict=True):
        cluster.queue(pod(name, affinity=wish))
        assert cluster.nodes_of(name) == {name: node}
