"""`offerpack serve --kubernetes`, as its users and its operator have it."""

import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest

from tests.fixtures.kubelet import StandInKubelet
from tests.fixtures.kubernetes import ControlPlane, Namespace
from tests.fixtures.server import ROOT, wait_until


def job(server, job_id):
    return server.http.get(f"/v1/jobs/{job_id}").json()


def until_state(server, job_id, state):
    return server.until(lambda: (found := job(server, job_id))["state"] == state and found)


def until_output(server, job_id):
    def output():
        answer = server.http.get(f"/v1/jobs/{job_id}/files/stdout")
        return answer.is_success and answer.text

    return server.until(output)


def cpus_of(server):
    (host,) = server.until(lambda: server.http.get("/v1/hosts").json())
    return host["size"]["cpus"]


@pytest.fixture(scope="module")
def with_scheduler(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes"), "--scheduler") as running:
        yield running


@pytest.fixture
def shared_namespace(with_scheduler, tmp_path):
    made = Namespace(with_scheduler.api, tmp_path)
    yield made
    made.empty()


@pytest.mark.kubelet
def test_jobs_succeed_fail_and_are_killed_in_real_containers(real_node, start_server):
    server = start_server(*real_node.flags(), "--set=preemption.grace=30")
    small = {"cpus": 0.1, "user": "ann"}
    saving = "trap 'sleep 1; echo saved; exit' TERM; echo ready; sleep 600 & wait"
    server.submit(
        {"id": "good", "command": "echo one; sleep 2; echo two >&2", **small},
        {"id": "bad", "command": "exit 7", **small},
        {"id": "killed", "command": saving, **small},
        {"id": "no-image", "command": "true", "image": "localhost/missing:1", **small},
    )
    assert server.cli("logs", "-f", "good").stdout == "one\ntwo\n"
    until_output(server, "killed")
    server.http.delete("/v1/jobs/killed").raise_for_status()
    until_state(server, "good", "succeeded")
    assert [a["exit_code"] for a in until_state(server, "bad", "failed")["attempts"]] == [7]
    assert "image cannot be pulled" in until_state(server, "no-image", "failed")["reason"]
    wait_until(lambda: not real_node.pods())
    assert until_output(server, "killed") == "ready\nsaved\n"

    shutil.rmtree(server.state / "kubernetes-logs")  # As on a standby that has taken over.
    for flags in ([], ["-f"]):
        assert "this server has no copy of its log" in server.cli("logs", *flags, "good").stderr


@pytest.mark.kubelet
def test_a_newcomer_gets_their_share_by_preemption(real_node, start_server):
    server = start_server(
        *real_node.flags(), "--set=rebalancer.interval=1", "--set=rebalancer.patience=1"
    )
    half = {"cpus": cpus_of(server) / 2}
    long = {"command": "echo ready; sleep 600", "user": "ann", **half}
    ids = server.submit(long, long)
    for job_id in ids:
        until_output(server, job_id)
    server.submit({"id": "new", "command": "true", "user": "bob", **half})
    until_state(server, "new", "succeeded")

    def outcomes():
        return Counter(a["outcome"] for job_id in ids for a in job(server, job_id)["attempts"])

    server.until(lambda: outcomes() == {"preempted": 1, None: 2})


@pytest.mark.kubelet
def test_the_members_of_a_gang_meet_at_rank_0(real_node, start_server):
    server = start_server(*real_node.flags())
    command = """
        if [ $OFFERPACK_RANK = 0 ]; then
            echo "$OFFERPACK_HOSTS $PET_MASTER_ADDR"; timeout 60 nc -l -p $MASTER_PORT -e cat
        else
            until [ "$(echo hi | nc $MASTER_ADDR $MASTER_PORT 2>&1)" = hi ]; do sleep 0.1; done
        fi
    """
    server.submit({"id": "gang", "command": command, "gang": 2, "cpus": 0.1})
    server.until(lambda: len(real_node.pods()) == 2)
    address = wait_until(lambda: real_node.pods()[0]["status"].get("podIP"))
    assert len(until_state(server, "gang", "succeeded")["attempts"]) == 2
    assert server.cli("logs", "gang").stdout == f"[0] {address},{address} {address}\n"


@pytest.mark.kubernetes
def test_what_cannot_be_honoured_is_refused_and_teardown_leaves_nothing(
    namespace, stand_in, start_server
):
    namespace.add_node(pods="2")
    server = start_server(*namespace.flags())
    answer = server.http.post("/v1/jobs", json={"jobs": [{"command": "true", "gpus": 0.5}]})
    assert (answer.status_code, answer.json()["field"]) == (422, "gpus")
    server.submit(*({"id": name, "command": "sleep 600"} for name in "abc"))
    server.until(lambda: len(stand_in.started) == 2)
    assert "pods" in server.cli("why", "c").stdout
    server.stop()

    assert "give its --kubernetes" in server.cli("teardown").stderr
    said = server.cli("teardown", *namespace.flags()).stdout
    assert (said, namespace.pods()) == (f"Removed 2 pods from namespace {namespace.name}.\n", [])


@pytest.mark.kubernetes
def test_draining_and_losing_nodes_costs_no_retry(namespace, stand_in, start_server):
    def until_running(count):
        def attempts():
            return [attempt["outcome"] for attempt in job(server, "job")["attempts"]]

        server.until(lambda: stand_in.started["job"] == count and attempts()[count - 1 :] == [None])
        return job(server, "job")["host"]

    def statuses():
        return {host["name"]: host["status"] for host in server.http.get("/v1/hosts").json()}

    for name in "abc":
        namespace.add_node(name)
    server = start_server(*namespace.flags(stuck_after=0.2))
    server.submit({"id": "job", "command": "sleep 600"})
    first = until_running(1)
    namespace.api.call("PATCH", f"/api/v1/nodes/{first}", {"spec": {"unschedulable": True}})
    server.until(lambda: statuses()[first] == "maintenance")
    namespace.delete("job.1")
    second = until_running(2)
    namespace.api.call("DELETE", f"/api/v1/nodes/{second}")
    third = until_running(3)
    assert statuses() == {first: "closed", third: "ready"}
    assert job(server, "job")["failures"] == 0
    wait_until(lambda: len(namespace.pods()) == 1)


@pytest.mark.kubernetes
def test_a_restart_adopts_running_pods_and_ends_orphans(
    namespace, stand_in, start_server, probe_in
):
    namespace.add_node()
    server = start_server(*namespace.flags(call_timeout=2))
    server.submit({"id": "kept", "command": "sleep 600"})
    server.until(lambda: stand_in.started)
    server.kill()
    owner = namespace.pod_of("kept.1")["metadata"]["labels"]["offerpack/server"]
    earlier = probe_in(namespace, f"{namespace.name}/{owner}", call_timeout=1)
    earlier.start("sleep 600", "orphan")
    wait_until(lambda: len(stand_in.started) == 2)
    earlier.stop()

    server.start()
    wait_until(lambda: len(namespace.pods()) == 1)
    assert "deletionTimestamp" not in namespace.pod_of("kept.1")["metadata"]
    assert [attempt["outcome"] for attempt in job(server, "kept")["attempts"]] == [None]


@pytest.mark.kubernetes
def test_each_job_runs_once_though_both_servers_are_killed(start_server, tmp_path):
    with ControlPlane(tmp_path / "kubernetes") as plane:
        namespace = Namespace(plane.api, tmp_path)
        for name in "abcde":
            namespace.add_node(name)
        with StandInKubelet(namespace) as kubelet:
            server = start_server(*namespace.flags(call_timeout=5))
            ids = server.submit(*[{"command": "sleep 0.3"}] * 200)
            for begun in (1, 30, 60, 90, 120, 150):
                server.until(lambda begun=begun: len(kubelet.started) >= begun)
                victim = plane if begun == 90 else server
                victim.kill()
                victim.start()
            server.until(lambda: len(server.jobs("succeeded")) == 200, 180)
            wait_until(lambda: not namespace.pods())
            assert kubelet.started == dict.fromkeys(ids, 1)
            assert {each["failures"] for each in server.jobs()} == {0}


@pytest.mark.kubernetes
def test_every_job_finishes_while_kube_scheduler_fills_the_same_nodes(
    shared_namespace, start_server
):
    namespace = shared_namespace
    for name in "abc":
        namespace.add_node(name)
    with StandInKubelet(namespace) as kubelet:
        server = start_server(*namespace.flags())
        ids, theirs = [], [f"theirs-{number}" for number in range(60)]
        for number, name in enumerate(theirs):
            namespace.add_pod(name, "1", container={"command": ["sleep 0.3"]})
            if number % 6 == 0:
                ids += server.submit(*[{"command": "sleep 0.3"}] * 6)
        server.until(lambda: len(server.jobs("succeeded")) == 60, 180)
        assert [kubelet.started[job_id] for job_id in ids] == [1] * 60
        assert any(kubelet.started[name] for name in theirs)


@pytest.mark.kubernetes
def test_room_that_kube_scheduler_preempts_for_is_not_filled_again(shared_namespace, start_server):
    namespace = shared_namespace
    urgent = {"metadata": {"name": "urgent"}, "value": 1000}
    namespace.api.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", urgent)
    namespace.add_node()
    with StandInKubelet(namespace) as kubelet:
        server = start_server(*namespace.flags())
        server.submit(*[{"command": "sleep 600"}] * 12)
        server.until(lambda: kubelet.started.total() == 4)
        container = {"command": ["sleep 600"]}
        namespace.add_pod("theirs", "4", container=container, priorityClassName="urgent")
        server.until(lambda: kubelet.started["theirs"])
        assert sum(len(each["attempts"]) for each in server.jobs()) == 4


@pytest.mark.kubernetes
def test_the_benchmark_times_both_sides_and_cleans_up(with_scheduler):
    module, api = "framework.clusters.kubernetes.benchmark", with_scheduler.api
    size = ["--nodes=5", "--pods=15", "--repeats=1"]
    command = [sys.executable, "-m", module, api.folder / "kubeconfig", *size]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert said.stdout.endswith("times as fast\n"), said.stderr
    assert (
        api.call("GET", "/api/v1/nodes")["items"] == api.call("GET", "/api/v1/pods")["items"] == []
    )


@pytest.mark.kubernetes
def test_sighup_takes_a_changed_pod_template_unless_the_cluster_refuses_it(
    namespace, start_server, tmp_path
):
    def reload(text, logged):
        file.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        server.until(lambda: logged in server.log)

    file = tmp_path / "pod.yaml"
    file.write_text("spec: {}")
    namespace.add_node(spec={"taints": [{"key": "batch", "effect": "NoSchedule"}]})
    server = start_server(*namespace.flags(pod_template=str(file)))
    reload("spec: {tolerations: [{key: batch, operator: Exists}]}", "reloaded the pod template")
    reload("spec: {toleration: []}", "unknown field")
    server.submit({"id": "job", "command": "true"})
    assert namespace.pod_of("job.1")["spec"]["tolerations"][0]["key"] == "batch"


@pytest.mark.kubernetes
def test_why_capacity_and_hosts_know_of_other_pods_and_of_taints(namespace, start_server):
    nodes = [namespace.add_node(name, **{"nvidia.com/gpu": "2"}) for name in "abc"]
    tainted = namespace.add_node("d", spec={"taints": [{"key": "web", "effect": "NoSchedule"}]})
    server = start_server(*namespace.flags())
    gpus = {"resources": {"limits": {"nvidia.com/gpu": "2"}}}
    namespace.add_pod("theirs", "0", container=gpus, nodeName=nodes[0])

    def hosts():
        return {host["name"]: host for host in server.http.get("/v1/hosts").json()}

    server.until(lambda: hosts()[nodes[0]]["offered"]["gpus"] == 0)
    server.submit({"id": "gang", "command": "true", "gang": 3, "gpus": 2})
    assert "Only 2 of its 3 members would fit" in server.cli("why", "gang").stdout
    assert "Add 1 host like" in server.cli("capacity").stdout
    assert hosts()[tainted]["status"] == "closed"
    assert "web:NoSchedule" in server.cli("hosts").stdout
