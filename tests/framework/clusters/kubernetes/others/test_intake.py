"""Jobs follow their pods, and the objects that have a say in those."""

from framework.clusters.kubernetes.others.intake import Intake
from placement.events import KillRequested
from placement.wire.kubernetes.others.catalog import Kind
from tests.fixtures.pods import PodCluster, pod


def begin_session(cluster, jobs, item):
    """Returns its intake, and the pods that this asks to have deleted."""
    deleted = []
    intake = Intake(cluster.catalog, lambda: cluster.view, jobs, deleted.append)
    item["metadata"]["creationTimestamp"] = "1970-01-01T00:00:00Z"
    intake.set_pod(item, deleted=False)
    intake.resume(cluster.view.workloads())
    return intake, deleted


def tell(cluster, intake):
    intake.look_at_jobs()
    for event in intake.events():
        cluster.send(event)
    cluster.settle()


def test_a_running_pod_outlives_the_deadline_that_its_job_has_put_off():
    cluster = PodCluster()
    cluster.add_node("a")
    intake, _ = begin_session(cluster, {}, pod("p", owner="Job/train"))
    for seconds in (100, 500):
        spec = {"activeDeadlineSeconds": seconds, "parallelism": 1, "backoffLimit": 0}
        metadata = {"name": "train", "namespace": "ns", "uid": "train"}
        cluster.catalog.set(Kind.JOB, {"metadata": metadata, "spec": spec})
        intake.reconsider("ns", bool)
        tell(cluster, intake)
    cluster.wait(490)
    assert not cluster.killed()
    cluster.wait(20)
    assert cluster.killed()


def test_a_killed_pod_is_not_queued_again_when_a_session_ends_before_it_is_deleted():
    cluster, jobs, item = PodCluster(), {}, pod("p")
    intake, _ = begin_session(cluster, jobs, item)
    tell(cluster, intake)
    cluster.send(KillRequested(*jobs, "not wanted"))
    tell(cluster, intake)

    intake, deleted = begin_session(cluster, jobs, item)
    tell(cluster, intake)
    assert (deleted, cluster.view.workloads()) == ([item], [])
    intake.set_pod(item, deleted=True)
    tell(cluster, intake)
    assert not jobs
