"""Clusters that refuse our pods or add to them, as users of the server see it."""

import json
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from placement.events import TasksRefused, TaskUpdated
from placement.model.jobs import Job
from placement.model.lifecycle import TaskState
from placement.model.resources import Resources
from placement.wire.kubernetes.quantities import pod_request
from tests.fixtures.kubelet import StandInKubelet
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.kubernetes


def job(server, job_id):
    return server.http.get(f"/v1/jobs/{job_id}").json()


def why(server, job_id):
    return server.http.get(f"/v1/jobs/{job_id}/why").json()["summary"]


@contextmanager
def webhook(namespace, answer):
    """`answer(pod)` gives the fields of its response. It uses the API server's own certificate."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            review["response"] = {"uid": request["uid"], "allowed": True} | answer(
                request["object"]
            )
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())
            asked.set()

    api, asked = namespace.api, threading.Event()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(api.folder / "ca.crt", api.folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        hook = {
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
            "rules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["pods"],
                    "operations": ["CREATE"],
                }
            ],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": b64encode((api.folder / "ca.crt").read_bytes()).decode(),
            },
        }
        hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
        pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
        try:
            api.call("POST", hooks, {"metadata": {"name": namespace.name}, "webhooks": [hook]})
            try_pod = partial(api.http.post, namespace.path, json=pod, params={"dryRun": "All"})
            wait_until(lambda: try_pod() and asked.is_set())
            yield
        finally:
            api.call("DELETE", f"{hooks}/{namespace.name}")
            server.shutdown()


def adding(path, value):
    patch = json.dumps([{"op": "add", "path": path, "value": value}])
    return {"patchType": "JSONPatch", "patch": b64encode(patch.encode()).decode()}


def test_jobs_wait_with_the_clusters_words_while_admission_refuses_them(
    namespace, stand_in, start_server
):
    namespace.add_node()
    server = start_server(*namespace.flags())
    frozen = {"allowed": False, "status": {"code": 403, "message": "frozen for the release"}}
    broken = adding("/spec/containers/0/name", "Not a name")
    answers = {"ann": frozen, "cat": frozen | {"status": {"code": 500, "message": "out of order"}}}

    def judge(pod):
        user = pod["metadata"].get("annotations", {}).get("offerpack/user")
        return answers.get(user, answers.get("all", {}))

    with webhook(namespace, judge):
        ids = server.submit(*({"command": "true", "user": user} for user in ["ann"] * 8 + ["cat"]))
        server.submit({"id": "other", "command": "true", "user": "bob"})
        server.until(lambda: job(server, "other")["state"] == "succeeded")
        server.until(lambda: all("frozen for the release" in why(server, one) for one in ids[:-1]))
        server.until(lambda: "out of order" in why(server, ids[-1]))
        answers["all"] = broken
        server.submit({"id": "spoilt", "command": "true", "user": "dan"})
        server.until(lambda: "is invalid" in why(server, "spoilt"))
        answers.clear()
        server.until(lambda: len(server.jobs("succeeded")) == 11)
    assert {len(each["attempts"]) for each in server.jobs()} == {1}


def test_what_admission_holds_against_one_job_is_not_held_against_its_like(
    namespace, stand_in, start_server
):
    def judge(pod):
        return answers.get(pod["metadata"].get("annotations", {}).get("offerpack/name"), {})

    def refusal(words):
        return {"allowed": False, "status": {"code": 403, "message": words}}

    answers = {"broken": adding("/spec/hostname", "Not a name")}
    answers |= {"later": refusal("not yet"), "banned": refusal("never")}
    namespace.add_node()
    server = start_server(*namespace.flags())
    with webhook(namespace, judge):
        server.submit(*({"id": n, "name": n, "command": "true"} for n in [*answers, "good"]))
        server.until(lambda: job(server, "good")["state"] in ("succeeded", "failed"))
        assert [job(server, n)["state"] for n in ("broken", "good")] == ["failed", "succeeded"]
        server.until(lambda: "not yet" in why(server, "later") and "never" in why(server, "banned"))
        del answers["later"]
        server.until(lambda: job(server, "later")["state"] == "succeeded")


def test_a_pod_is_booked_and_placed_as_admitted(namespace, stand_in, start_server):
    def inject(pod):
        if pod["metadata"].get("annotations", {}).get("offerpack/user") == "bob":
            return adding("/spec/runtimeClassName", namespace.name)
        sidecar = {"name": "mesh", "image": "none", "resources": {"requests": {"cpu": "1"}}}
        return adding("/spec/initContainers", [sidecar | {"restartPolicy": "Always"}])

    runtime = {"handler": "box", "scheduling": {"nodeSelector": {"runtime": "box"}}}
    runtime["metadata"] = {"name": namespace.name}
    namespace.api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
    namespace.add_node("a")
    boxed = namespace.add_node("b", {"runtime": "box"})
    namespace.add_node("c")
    server = start_server(*namespace.flags())
    with webhook(namespace, inject):
        plain = server.submit(*[{"command": "sleep 0.3", "user": "ann"}] * 10)
        gang = server.submit({"command": "true", "user": "ann", "gang": 4})
        confined = server.submit(*[{"command": "sleep 0.3", "user": "bob"}] * 6)
        server.until(lambda: len(server.jobs("succeeded")) == 17)
    assert stand_in.turned_away == 0
    assert {len(job(server, each)["attempts"]) for each in plain} == {1}
    assert {job(server, each)["cpus"] for each in plain} == {2}
    assert len(job(server, gang[0])["attempts"]) == 4
    assert {job(server, each)["attempts"][0]["host"] for each in confined} == {boxed}


def test_what_admission_adds_to_every_pod_is_known_from_the_start(
    namespace, start_server, tmp_path
):
    runtime = {"handler": "box", "overhead": {"podFixed": {"cpu": "250m"}}}
    runtime["scheduling"] = {"nodeSelector": {"box": "yes"}, "tolerations": [{"key": "box"}]}
    runtime["metadata"] = {"name": namespace.name}
    namespace.api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
    (tmp_path / "pod.yaml").write_text(f"spec: {{runtimeClassName: {namespace.name}}}")
    namespace.add_node("a")
    taints = [{"key": "box", "effect": "NoSchedule"}]
    boxed = namespace.add_node("b", {"box": "yes"}, {"taints": taints})
    server = start_server(*namespace.flags(pod_template=str(tmp_path / "pod.yaml")))
    server.submit({"id": "job", "command": "true", "cpus": 1})
    pod = namespace.pod_of("job.1")
    assert (pod["spec"]["nodeName"], pod_request(pod).cpus) == (boxed, 1250)
    assert job(server, "job")["cpus"] == 1.25


@pytest.mark.parametrize(
    ("rule", "booked"),
    [
        ({"min": {"cpu": "200m", "memory": "32Mi"}}, 700),
        ({"max": {"cpu": "500m"}}, 600),
        ({"maxLimitRequestRatio": {"memory": "2"}}, 600),
    ],
)
def test_a_limit_range_fails_no_job_for_the_container_that_keeps_its_outputs(
    namespace, probe_in, rule, booked
):
    def launch(job):
        probe.send(probe.accept(probe.offer(), job))

    ranges = f"/api/v1/namespaces/{namespace.name}/limitranges"
    spec = {"limits": [{"type": "Container", **rule}]}
    namespace.api.call("POST", ranges, {"metadata": {"name": "r"}, "spec": spec})
    namespace.add_node()
    probe = probe_in(namespace)
    launch(Job("job", Resources.of(0.5, 128), command="true", outputs=("result",)))
    admitted = probe.take(TasksRefused | TaskUpdated).instead
    launch(admitted)
    assert admitted.resources.cpus == pod_request(namespace.pod_of("job.1")).cpus == booked


def test_what_exceeds_a_quota_waits_and_holds_nobody_up(namespace, start_server):
    def set_quota(cpus):
        namespace.set_quota("requests.cpu", cpus, used=len(namespace.pods()))

    def gang_is_held():
        set_quota(3)  # As the quota's controller would, when the gang's first pods have gone.
        return "room for all 4 members" in why(server, "gang")

    set_quota(3)
    for name in "abc":
        namespace.add_node(name)
    with StandInKubelet(namespace):
        server = start_server(*namespace.flags())
        server.submit({"id": "large", "command": "true", "cpus": 4})
        server.until(lambda: "exceeded quota: q" in why(server, "large"))
        server.submit({"id": "gang", "command": "sleep 600", "gang": 4})
        server.until(lambda: any(each["outcome"] for each in job(server, "gang")["attempts"]))
        server.until(lambda: gang_is_held() and not namespace.pods())
        set_quota(3)
        server.submit({"id": "small", "command": "true"})
        server.until(lambda: job(server, "small")["state"] == "succeeded")
        assert [len(job(server, each)["attempts"]) for each in ("large", "gang")] == [0, 4]
        set_quota(20)
        server.until(lambda: job(server, "large")["state"] == "succeeded")
        server.until(lambda: len(job(server, "gang")["attempts"]) == 8)
        assert namespace.pod_of(job(server, "gang")["attempts"][-1]["task_id"])


def test_a_job_whose_secret_is_refused_waits_with_the_clusters_words(
    namespace, stand_in, start_server
):
    namespace.set_quota("secrets", 0)
    namespace.add_node()
    server = start_server(*namespace.flags())
    server.submit(
        {"id": "plain", "command": "true"}, {"id": "job", "command": "true", "env": {"A": "b"}}
    )
    server.until(lambda: job(server, "plain")["state"] == "succeeded")
    assert not stand_in.started["job"]
    server.until(lambda: "refuses it: exceeded quota: q, requested: secrets" in why(server, "job"))
    namespace.set_quota("secrets", 1)
    server.until(lambda: job(server, "job")["state"] == "succeeded")


def test_a_job_goes_elsewhere_when_admission_objects_to_its_node(namespace, stand_in, start_server):
    def judge(pod):
        refusal = {"allowed": False, "status": {"code": 403, "message": "not there"}}
        return refusal if pod["spec"].get("nodeName") == tightest else {}

    tightest, other = namespace.add_node("a", cpu="1", memory="1Gi"), namespace.add_node("b")
    server = start_server(*namespace.flags())
    with webhook(namespace, judge):
        server.submit({"id": "job", "command": "true"})
        server.until(lambda: job(server, "job")["state"] == "succeeded")
    assert [each["host"] for each in job(server, "job")["attempts"]] == [other]


def test_the_operators_job_is_confined_where_pod_security_is_restricted(namespace, start_probe):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    path = f"/api/v1/namespaces/{namespace.name}"
    namespace.api.call("PATCH", path, {"metadata": {"labels": labels}})
    namespace.add_node()
    probe = start_probe(namespace.target, kubernetes=namespace.settings, mesos={"user": "boss"})
    probe.start("true", user="boss")
    assert probe.take(TaskUpdated).state is TaskState.STAGING
    (container,) = namespace.pod_of("job.1")["spec"]["containers"]
    assert container["securityContext"]["runAsNonRoot"]
