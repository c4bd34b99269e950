"""Random nodes and pods, given to us and to the real kube-scheduler.

Its extender hears of the nodes that passed every filter, and refuses them all. So it binds nothing.
"""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from placement.wire.kubernetes.others.catalog import CUSTOM_KINDS, HeldError, Kind
from placement.wire.kubernetes.others.writes import read_wait
from placement.wire.kubernetes.quantities import pod_request
from placement.wire.kubernetes.selection import REQUIRED
from tests.fixtures.kubernetes import ControlPlane, Namespace
from tests.fixtures.pods import HOST, PodCluster, Tenants, pod
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.kubernetes

ZONE = "topology.kubernetes.io/zone"
APPS = ("web", "db", "cache")
DRIVER = "disks.example.com"


class Chance(random.Random):
    def __init__(self, seed, namespaces, claims):
        super().__init__(seed)
        self.namespaces, self.claims = namespaces, claims

    def some(self, **parts):
        """Each part is its odds, and what makes it."""
        return {name: make() for name, (odds, make) in parts.items() if self.random() < odds}

    def several(self, make):
        return [make() for _ in range(self.choice((1, 1, 2)))]

    def node_labels(self):
        labels = self.some(size=(0.8, lambda: self.choice("248")), disk=(0.5, lambda: "ssd"))
        return labels | ({ZONE: self.choice("abc")} if self.random() < 0.85 else {})

    def taint(self):
        effect = self.choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))
        return {"key": self.choice(("gpu", "spot")), "value": self.choice("xy"), "effect": effect}

    def toleration(self):
        how = self.choice(({"operator": "Exists"}, {"value": self.choice("xy")}))
        effect = self.some(effect=(0.3, lambda: self.choice(("NoSchedule", "NoExecute"))))
        return {"key": self.choice(("gpu", "spot")), **how, **effect}

    def test(self, key, values, *more):
        operator = self.choice(("In", "In", "NotIn", "Exists", "DoesNotExist", *more))
        count = {"In": 2, "NotIn": 1, "Gt": 1, "Lt": 1}.get(operator, 0)
        return {"key": key, "operator": operator, "values": self.sample(values, count)}

    def node_term(self):
        tests = (lambda: self.test(ZONE, "abc"), lambda: self.test("size", "248", "Gt", "Lt"))
        return {"matchExpressions": self.several(lambda: self.choice(tests)())}

    def selector(self):
        by_label = {"matchLabels": {"app": self.choice(APPS)}}
        return self.choice((by_label, by_label, {"matchExpressions": [self.test("app", APPS)]}, {}))

    def pod_term(self):
        return {"topologyKey": self.choice((ZONE, HOST))} | self.some(
            labelSelector=(0.95, self.selector),
            namespaces=(0.2, lambda: [self.choice(self.namespaces)]),
            namespaceSelector=(0.25, lambda: self.choice(({}, {"matchLabels": {"team": "red"}}))),
        )

    def spread(self, key):
        return {"topologyKey": key, "maxSkew": self.choice((1, 1, 2))} | self.some(
            whenUnsatisfiable=(1, lambda: "DoNotSchedule"),
            labelSelector=(0.95, self.selector),
            minDomains=(0.2, lambda: self.choice((2, 4))),
            nodeAffinityPolicy=(0.3, lambda: "Ignore"),
            nodeTaintsPolicy=(0.3, lambda: "Honor"),
        )

    def port(self):
        return {"containerPort": 80, "hostPort": self.choice((80, 81))} | self.some(
            protocol=(0.3, lambda: "UDP"),
            hostIP=(0.4, lambda: self.choice(("10.0.0.1", "10.0.0.2"))),
        )

    def volume(self):
        return {"name": "data", "persistentVolumeClaim": {"claimName": self.choice(self.claims)}}

    def pod(self, name, odds=1.0):
        affinity = self.some(
            nodeAffinity=(
                0.25,
                lambda: {REQUIRED: {"nodeSelectorTerms": self.several(self.node_term)}},
            ),
            podAffinity=(0.2, lambda: {REQUIRED: self.several(self.pod_term)}),
            podAntiAffinity=(0.25 * odds, lambda: {REQUIRED: self.several(self.pod_term)}),
        )
        keys = self.sample((ZONE, HOST), self.choice((1, 1, 2)))
        spec = self.some(
            nodeSelector=(0.15, lambda: {"disk": "ssd"}),
            tolerations=(0.5, lambda: self.several(self.toleration)),
            topologySpreadConstraints=(0.3, lambda: [*map(self.spread, keys)]),
            container=(0.3, lambda: {"ports": [self.port()]}),
            volumes=(0.25 * odds, lambda: [self.volume()]),
        )
        own = {"namespace": self.choice(self.namespaces), "labels": {"app": self.choice(APPS)}}
        cpus = self.choice((0.1, 0.5, 1, 3)) * odds
        return pod(name, f"{cpus:.2f}", affinity=affinity, **own, **spec)


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """A control plane, and the nodes that its scheduler would allow, by the uid of each pod."""
    allowed = {}

    class Extender(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            allowed.setdefault(asked["Pod"]["metadata"]["uid"], set(asked["NodeNames"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"NodeNames": []}')

        def log_message(self, *_):
            pass

    folder = tmp_path_factory.mktemp("kubernetes")
    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as extender:
        threading.Thread(target=extender.serve_forever).start()
        url = f"http://127.0.0.1:{extender.server_port}"
        entry = {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}
        (folder / "more.yaml").write_text(f"extenders: {json.dumps([entry])}\n")
        try:
            with ControlPlane(folder, "--scheduler_config", folder / "more.yaml") as running:
                yield running.api, allowed
        finally:
            extender.shutdown()


def add_volumes(tenants, namespace):
    """Returns the names of the claims. No controller runs, so the test binds them."""
    api, names = tenants.api, []
    there = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a", "b"]}]}
    reach = {"nodeAffinity": {"required": {"nodeSelectorTerms": [there]}}}
    only_c = [{"matchLabelExpressions": [{"key": ZONE, "values": ["c"]}]}]
    for name, mode, labels, volume, storage in (
        ("near", "ReadWriteMany", {}, reach, None),
        ("zoned", "ReadWriteMany", {ZONE: "b__c"}, {}, None),
        ("sole", "ReadWriteOncePod", {}, {}, None),
        ("local", "ReadWriteOnce", {}, reach, {"provisioner": "kubernetes.io/no-provisioner"}),
        ("cloud", "ReadWriteOnce", {}, None, {"provisioner": DRIVER, "allowedTopologies": only_c}),
    ):
        whole = f"{namespace}-{name}"
        spec, metadata = {"accessModes": [mode], "storageClassName": whole}, {"name": name}
        if volume is not None:
            disk = {
                "capacity": {"storage": "1Gi"},
                "csi": {"driver": DRIVER, "volumeHandle": whole},
            }
            made = {"metadata": {"name": whole, "labels": labels}, "spec": spec | disk | volume}
            api.call("POST", Kind.VOLUME, made)
            api.call("PATCH", f"{Kind.VOLUME}/{whole}/status", {"status": {"phase": "Available"}})
        if storage:
            waits = {"metadata": {"name": whole}, "volumeBindingMode": "WaitForFirstConsumer"}
            api.call("POST", Kind.STORAGE_CLASS, waits | storage)
        else:
            spec["volumeName"] = whole
            metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        spec["resources"] = {"requests": {"storage": "1Gi"}}
        claims = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
        api.call("POST", claims, {"metadata": metadata, "spec": spec})
        names.append(name)
    return [*names, "missing"]


@pytest.fixture(params=[1, 2])
def scene(request, oracle, tmp_path, start_server):
    api, allowed = oracle
    home = Namespace(api, tmp_path)
    tenants = Tenants(home, start_server)
    namespaces = [*map(tenants.add, ("red", "blue"))]
    api.call(
        "PATCH", f"{Kind.NAMESPACE}/{namespaces[0]}", {"metadata": {"labels": {"team": "red"}}}
    )
    for namespace in namespaces:
        claims = add_volumes(tenants, namespace)
    chance = Chance(request.param, namespaces, claims)
    nodes = []
    for number in range(12):
        spec = chance.some(
            taints=(0.3, lambda: [chance.taint()]), unschedulable=(0.1, lambda: True)
        )
        labels = {HOST: str(number), **chance.node_labels()}
        nodes.append(home.add_node(str(number), labels, spec))
    for number in range(20):
        resident = chance.pod(f"resident-{number}", odds=0.3)
        tenants.create(resident | {"spec": resident["spec"] | {"nodeName": chance.choice(nodes)}})

    def ask(*pods):
        """The nodes that kube-scheduler would allow each, were it the only one."""
        theirs = {"schedulerName": "default-scheduler"}
        made = [tenants.create(each | {"spec": each["spec"] | theirs}) for each in pods]
        for each in made:
            wait_until(lambda each=each: read_wait(tenants.fresh(each))[0])
            tenants.remove(each)
        return [(each, allowed.get(each["metadata"]["uid"], set())) for each in made]

    yield tenants, chance, ask
    tenants.clear()
    home.empty()


def mirror_of(api):
    """An engine that knows all that the API server does, with the room that is free."""
    cluster, pods = PodCluster(), api.call("GET", "/api/v1/pods")["items"]
    for kind in set(Kind) - set(CUSTOM_KINDS):
        for item in api.call("GET", kind)["items"]:
            cluster.catalog.set(kind, item)
    for item in cluster.catalog.all(Kind.NAMESPACE):
        cluster.survey.set_namespace(item, deleted=False)
    for node in api.call("GET", "/api/v1/nodes")["items"]:
        name = node["metadata"]["name"]
        held = sum(pod_request(each).cpus for each in pods if each["spec"]["nodeName"] == name)
        free = 0 if node["spec"].get("unschedulable") else max(4000 - held, 0)
        node["status"]["allocatable"]["cpu"] = f"{free}m"
        cluster.add_node_of(node)
    for each in pods:
        cluster.resident(each)
    return cluster


def test_we_allow_the_same_nodes_and_bind_only_there(scene):
    tenants, chance, ask = scene
    answers = ask(*(chance.pod(f"probe-{number}") for number in range(150)))
    cluster = mirror_of(tenants.api)
    for item, theirs in answers:
        try:
            ours = cluster.hosts_for(cluster.job_of("probe", item))
        except HeldError:
            ours = set()
        assert ours == theirs, json.dumps(item["spec"])
    assert 15 < sum(not theirs for _, theirs in answers) < 100
    assert len({frozenset(theirs) for _, theirs in answers}) > 25

    # Through the real server now, each pod becoming a neighbour of the next.
    server = tenants.serve()
    for number in range(12):
        item = chance.pod(f"pod-{number}")
        item["spec"].pop("volumes", None)  # No controller is there to bind a claim.
        ((_, theirs),) = ask(item)
        made = tenants.create(item)
        if theirs:
            assert tenants.until_bound(made) in theirs
        else:
            path = f"/v1/jobs/{tenants.job_of(made)['id']}/why"
            why = server.http.get(path).json()
            hosts = [each["status"] for each in server.http.get("/v1/hosts").json()]
            assert sum(each["hosts"] for each in why["ruled_out"]) == hosts.count("ready")
            assert not tenants.node_of(made)
            tenants.remove(made)
