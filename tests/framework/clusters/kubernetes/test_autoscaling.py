"""A pool that starts with no node, and a stand-in for the Cluster Autoscaler and Karpenter."""

import pytest

from placement.wire.kubernetes.nodes import read_node
from placement.wire.kubernetes.outcomes import has_ended
from placement.wire.kubernetes.quantities import pod_request
from placement.wire.kubernetes.selection import Selection
from tests.fixtures.pods import pod

pytestmark = pytest.mark.kubernetes


class StandInAutoscaler:
    """It acts on the same conditions as both real ones, for a group of nodes of 4 cpus."""

    def __init__(self, home):
        self.added = 0
        self._home, self._api = home, home.api
        labels = {"test": home.name, "size": "4"}
        self._model = read_node({"metadata": {"name": "new", "labels": labels}})

    def nodes(self):
        found = self._api.call("GET", "/api/v1/nodes", labelSelector=f"test={self._home.name}")
        return [each["metadata"]["name"] for each in found["items"]]

    def scan(self, *, down=False):
        """Returns the number of nodes."""
        pods = [
            each for each in self._api.call("GET", "/api/v1/pods")["items"] if not has_ended(each)
        ]
        free = dict.fromkeys(self.nodes(), 4000)
        for each in pods:
            if node := each["spec"].get("nodeName"):
                free[node] -= pod_request(each).cpus
        # It first tries the pod on the room that is free, whoever that is kept for.
        for cpus in sorted(
            (pod_request(each).cpus for each in filter(self._wants, pods)), reverse=True
        ):
            node = next((node for node in free if free[node] >= cpus), None)
            if node is None:
                self.added += 1
                free[node := self._home.add_node(str(self.added), {"size": "4"})] = 4000
            free[node] -= cpus
        for node in [node for node in free if down and free[node] == 4000]:
            self._api.call("DELETE", f"/api/v1/nodes/{node}")
            del free[node]
        return len(free)

    def _wants(self, item):
        spec, status = item["spec"], item["status"]
        marks = [(c["type"], c["status"], c.get("reason")) for c in status.get("conditions", ())]
        return (
            ("PodScheduled", "False", "Unschedulable") in marks
            and not (spec.get("nodeName") or status.get("nominatedNodeName"))
            and spec.get("priority", 0) >= -10
            and Selection("", spec).allows(self._model)
        )


def test_gangs_take_a_pool_from_nothing_and_back_and_work_that_must_wait_buys_nothing(tenants):
    home, (team, capped) = tenants.home, map(tenants.add, ("team", "capped"))
    quotas = [f"--set=quotas.{user}.cpus=4" for user in (capped, "bob")]
    server, autoscaler = tenants.serve(*quotas, autoscale=True), StandInAutoscaler(home)
    over_quota = tenants.create(pod("greedy", 4.5, namespace=capped))
    assert tenants.until_told(over_quota, "quota")[0] == "Queued"

    marked = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "train"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "3"},
    }
    sizes = {"launcher": 1, "worker-0": 3, "worker-1": 3}
    gang = [tenants.create(pod(n, cpu, namespace=team, **marked)) for n, cpu in sizes.items()]
    server.until(lambda: autoscaler.scan() and all(map(tenants.node_of, gang)))
    assert autoscaler.added == 2
    assert (
        tenants.fresh(gang[0])["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    )

    bobs = {"command": "true", "user": "bob", "cpus": 4}
    size = {"attribute": "size", "values": ["4"]}
    server.submit(
        {
            "id": "own",
            "command": "true",
            "cpus": 4,
            "gang": 2,
            "constraints": [size | {"operator": ">="}],
        },
        {"id": "later", "command": "true", "cpus": 4, "after": ["own"]},
        {"id": "elsewhere", "command": "true", "constraints": [size | {"operator": ">"}]},
        {"id": "bob-1", **bobs},
        {"id": "bob-2", **bobs},
    )
    server.until(lambda: autoscaler.scan() and len(server.jobs("running")) == 3)
    server.http.delete("/v1/jobs/elsewhere").raise_for_status()
    server.until(lambda: autoscaler.scan() and all("nodeName" in p["spec"] for p in home.pods()))
    assert autoscaler.added == 5

    server.http.post("/v1/jobs/kill", json={"ids": ["later", "bob-2"]}).raise_for_status()
    with tenants.kubelet():
        server.until(lambda: len(server.jobs("succeeded")) == 3)
    server.until(lambda: autoscaler.scan(down=True) == 0)
    assert autoscaler.added == 5


def test_placeholders_give_up_the_quota_that_a_job_with_a_node_needs(tenants):
    def count_and_look():
        used = sum(pod_request(each).cpus for each in namespace.pods()) // 1000
        namespace.set_quota("requests.cpu", 8, used)
        return [each for each in namespace.pods() if "nodeName" in each["spec"]]

    server, namespace = tenants.serve(autoscale=True), tenants.home
    namespace.add_node()
    server.submit({"id": "large", "command": "true", "cpus": 8})
    server.until(namespace.pods)
    count_and_look()
    server.submit({"id": "small", "command": "true"})
    server.until(count_and_look)
