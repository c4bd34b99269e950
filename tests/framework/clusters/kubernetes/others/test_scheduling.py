"""Pods that name us, on a real API server with the real Job controller."""

import signal
from collections import Counter

import pytest

from placement.wire.kubernetes.others.endings import disruption_of
from placement.wire.kubernetes.others.writes import path_of, read_wait
from tests.fixtures.pods import IGNORES_DISRUPTIONS, Tenants, pod

pytestmark = pytest.mark.kubernetes

IMPATIENT = ("--set=rebalancer.patience=0.2", "--set=rebalancer.interval=0.2")


def sleeping(seconds):
    return {"command": ["sleep", f"sleep {seconds}"]}


def running(server):
    return Counter(job["user"] for job in server.jobs() if job["host"])


def test_two_namespaces_and_a_submitter_share_the_cluster_evenly(tenants):
    server, (red, blue) = tenants.serve(), map(tenants.add, ("red", "blue"))
    for namespace in (red, blue):
        tenants.create_job(pod("sweep", namespace=namespace), parallelism=12, completions=12)
    server.submit(*[{"command": "true", "user": "ann"}] * 12)
    server.until(lambda: len(server.jobs()) == 36)
    server.http.put("/v1/pools/default/pause").raise_for_status()
    for name in "abc":
        tenants.home.add_node(name)
    server.until(lambda: len(server.http.get("/v1/hosts").json()) == 3)
    server.http.delete("/v1/pools/default/pause").raise_for_status()
    server.until(lambda: running(server) == {red: 4, blue: 4, "ann": 4})

    with tenants.kubelet() as kubelet:
        server.until(lambda: len(server.jobs("succeeded")) == 36)
        server.until(
            lambda: {tenants.outcome(each, "sweep") for each in (red, blue)} == {"Complete"}
        )
    assert not kubelet.turned_away
    assert red in server.cli("accounting").stdout
    assert server.cli("export").stdout.count(blue) == 12


def test_a_waiting_pod_says_why_and_when_and_a_small_one_is_backfilled_and_upgraded(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    node = tenants.home.add_node()
    first = tenants.create(pod("first", 3, namespace=ns, activeDeadlineSeconds=7200))
    assert tenants.until_bound(first) == node
    big = tenants.create(pod("big", 2, namespace=ns))
    reason, message = tenants.until_told(big, "should start at about")
    assert reason == "Queued"
    assert "cpus" in server.cli("why", f"{ns}/big").stdout
    assert f"{ns}/first" in server.cli("show", f"{ns}/first").stdout
    assert tenants.job_of(first)["max_runtime"] == 7200

    small = tenants.create(pod("small", namespace=ns))
    tenants.until_bound(small)
    assert tenants.job_of(small)["backfilled"]
    server.until(lambda: tenants.events(small, "Scheduled"))
    assert tenants.events(big, "FailedScheduling")[0] == message
    assert len(set(notes := tenants.events(big, "FailedScheduling"))) == len(notes) <= 2

    tenants.finish(first)
    tenants.until_bound(big)
    server.until(lambda: tenants.job_of(small)["state"] == "running")
    assert tenants.job_of(first)["state"] == "succeeded"
    assert "kubectl logs" in server.cli("logs", f"{ns}/first").stderr
    assert "kubectl exec" in server.cli("exec", f"{ns}/big", "--", "ls").stderr


def test_preemption_takes_the_pod_whose_job_survives_it_and_both_jobs_complete(tenants):
    server, (hog, late) = tenants.serve(*IMPATIENT), map(tenants.add, ("hog", "late"))
    tenants.home.add_node()
    with tenants.kubelet():
        work = {"namespace": hog, "container": sleeping(3600)}
        tenants.create_job(
            pod("prepared", 2, **work), backoffLimit=0, podFailurePolicy=IGNORES_DISRUPTIONS
        )
        server.until(lambda: running(server)[hog] == 1)
        # Being younger, this would be the first to go.
        tenants.create_job(pod("fragile", 2, **work), backoffLimit=0)
        server.until(lambda: running(server)[hog] == 2)
        fragile, victim = tenants.pods(hog)
        newcomer = tenants.create(pod("newcomer", 2, namespace=late, container=sleeping(0)))
        tenants.until_bound(newcomer)
        (note,) = server.until(lambda: tenants.events(victim, "Preempted"))
        assert f"(newcomer) of {late}" in note
        uid = victim["metadata"]["uid"]
        (successor,) = server.until(
            lambda: [p for p in tenants.pods(hog)[1:] if p["metadata"]["uid"] != uid]
        )
        tenants.until_bound(successor)
    assert tenants.job_of(successor)["submitted_at"] == tenants.job_of(victim)["submitted_at"]
    assert [each["outcome"] for each in tenants.job_of(victim)["attempts"]] == ["preempted"]
    assert not disruption_of(tenants.fresh(fragile))
    for each in (fragile, successor):
        tenants.finish(each)
    ends = lambda: [tenants.outcome(hog, name) for name in ("prepared", "fragile")]  # noqa: E731
    assert server.until(lambda: all(ends()) and ends()) == ["Complete", "Complete"]


def test_priority_preempts_only_what_we_placed_and_no_budget_shields(tenants):
    server, ns = tenants.serve(*IMPATIENT), tenants.add("a")
    node = tenants.home.add_node()
    classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
    for name, value, policy in (("meek", 20, "Never"), ("urgent", 10, "PreemptLowerPriority")):
        made = {"metadata": {"name": f"{ns}-{name}"}, "value": value, "preemptionPolicy": policy}
        tenants.api.call("POST", classes, made)
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    budgets = f"/apis/policy/v1/namespaces/{ns}/poddisruptionbudgets"
    tenants.api.call("POST", budgets, {"metadata": {"name": "db"}, "spec": budget})
    stranger = tenants.create(pod("stranger", 2, namespace=ns, nodeName=node))
    tenants.until_bound(plain := tenants.create(pod("plain", namespace=ns)))
    tenants.until_bound(shielded := tenants.create(pod("db", namespace=ns, labels={"app": "db"})))

    def leaving():
        return [
            p["metadata"]["name"] for p in tenants.pods(ns) if "deletionTimestamp" in p["metadata"]
        ]

    meek = tenants.create(pod("meek", namespace=ns, priorityClassName=f"{ns}-meek"))
    tenants.until_told(meek, "offerpack why")
    assert not leaving()
    tenants.remove(meek)
    urgent = tenants.create(pod("urgent", namespace=ns, priorityClassName=f"{ns}-urgent"))
    assert server.until(leaving) == ["plain"]
    assert disruption_of(tenants.fresh(plain))["reason"] == "PreemptionByScheduler"
    tenants.remove(plain)
    tenants.until_bound(urgent)
    assert tenants.node_of(stranger) == tenants.node_of(shielded) == node


def test_what_we_cannot_honour_stays_pending_and_a_gate_holds_until_it_is_lifted(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    tenants.home.add_node()
    gated = tenants.create(pod("gated", namespace=ns, schedulingGates=[{"name": "a.b/c"}]))
    theirs = tenants.create(pod("theirs", namespace=ns, schedulerName="another"))
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    dynamic = tenants.create(pod("dynamic", namespace=ns, resourceClaims=claims))
    (note,) = server.until(lambda: tenants.events(dynamic, "FailedScheduling"))
    assert "spec.resourceClaims" in note
    assert not any(map(tenants.node_of, (gated, theirs, dynamic)))
    assert read_wait(tenants.fresh(theirs)) == ("", "")
    tenants.api.call("PATCH", path_of(gated), {"spec": {"schedulingGates": None}})
    tenants.until_bound(gated)


def test_a_kill_deletes_the_pod_and_a_deletion_ends_the_job(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    tenants.home.add_node()
    pods = [tenants.create(pod(name, 2, namespace=ns, container=sleeping(3600))) for name in "ab"]
    assert all(map(tenants.until_bound, pods))
    pods += [tenants.create(pod(name, 9, namespace=ns)) for name in ("c", "d")]
    assert all(map(tenants.job_of, pods))
    with tenants.kubelet():
        assert server.cli("kill", f"{ns}/a", f"{ns}/c").returncode == 0
        for each in pods[1::2]:
            tenants.api.call("DELETE", path_of(each))
        server.until(lambda: not tenants.pods(ns) and len(server.jobs("killed")) == 4)
    assert "its controller retries" in server.cli("retry", f"{ns}/d").stderr


def test_absurd_sizes_and_deadlines_keep_no_other_pod_from_being_explained(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    tenants.home.add_node()
    tenants.create(pod("stray", "1E", namespace=ns, nodeName=tenants.home.add_node("b")))
    tenants.create_job(pod("endless", 4, namespace=ns), activeDeadlineSeconds=10**12)
    server.until(lambda: running(server)[ns] == 1)
    for name, cpus in (("huge", "1E"), ("next", 4)):
        tenants.until_told(tenants.create(pod(name, cpus, namespace=ns)), "offerpack why")
        assert server.cli("why", f"{ns}/{name}").returncode == 0
    assert "Traceback" not in server.log


def test_a_restart_keeps_the_order_and_takes_in_what_happened_meanwhile(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    tenants.home.add_node()
    tenants.until_bound(first := tenants.create(pod("first", 4, namespace=ns)))
    waiting = []
    for name in ("z", "gone", "y"):
        waiting.append(tenants.create(pod(name, 4, namespace=ns)))
        tenants.job_of(waiting[-1])
    server.kill()
    assert not any(each["metadata"].get("finalizers") for each in tenants.pods(ns))
    tenants.finish(first)
    tenants.remove(waiting.pop(1))
    waiting.append(tenants.create(pod("x", 4, namespace=ns)))
    server.start()
    for each in waiting:
        tenants.until_bound(each)
        tenants.finish(each)
    server.until(
        lambda: Counter(j["state"] for j in server.jobs()) == {"succeeded": 4, "killed": 1}
    )


@pytest.mark.slow
def test_a_standby_takes_over_and_hands_back_with_each_pod_in_its_place(
    tenants, postgres, start_server
):
    def bind_in_turn(*names):
        for name in names:
            tenants.until_bound(pods[name])
            tenants.finish(pods.pop(name))
            tenants.server.until(lambda: len(tenants.server.jobs("succeeded")) == 4 - len(pods))

    first, ns = tenants.serve("--db", postgres.new_database()), tenants.add("a")
    second = start_server(*first.args, wait=False)
    second.until(lambda: "standby" in second.http.get("/health").text)
    tenants.home.add_node()
    pods = {}
    for name in "dcba":
        pods[name] = tenants.create(pod(name, 4, namespace=ns))
        tenants.job_of(pods[name])
    tenants.until_bound(pods["d"])
    first.process.send_signal(signal.SIGSTOP)
    tenants.server = second
    second.until(second.healthy)
    first.process.send_signal(signal.SIGCONT)
    bind_in_turn("d", "c")
    second.kill()
    tenants.server = first
    first.until(first.healthy)
    bind_in_turn("b", "a")
    assert len(first.jobs()) == 4


def test_pods_are_left_as_they_are_once_we_no_longer_answer_to_the_name(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    node = tenants.home.add_node()
    tenants.until_bound(tenants.create(pod("bound", 3, namespace=ns)))
    tenants.job_of(tenants.create(pod("waiting", 3, namespace=ns)))
    server.stop()
    tenants.home.add_node("b")
    server.args += tenants.home.flags(scheduler_names=[], call_timeout=2)[2:]
    server.start()
    server.until(lambda: len(server.jobs("killed")) == 2)
    assert [each["spec"].get("nodeName") for each in tenants.pods(ns)] == [node, None]
    assert not any("deletionTimestamp" in each["metadata"] for each in tenants.pods(ns))


def test_a_team_takes_back_its_guarantee_and_a_pod_on_a_dead_node_frees_its_quota(tenants):
    ours, other = map(tenants.add, ("vision", "other"))
    team = f'namespaces=["{ours}"]', "guarantee.cpus=4", "quota.cpus=4"
    server = tenants.serve(*(f"--set=teams.vision.{each}" for each in team))
    node = tenants.home.add_node()
    tenants.until_bound(borrower := tenants.create(pod("borrower", 4, namespace=other)))
    first = tenants.create(pod("first", 4, namespace=ours))
    server.until(lambda: disruption_of(tenants.fresh(borrower)))
    tenants.remove(borrower)
    tenants.until_bound(first)
    assert tenants.job_of(first)["team"] == "vision"

    spare = tenants.home.add_node("b")
    tenants.until_told(second := tenants.create(pod("second", 4, namespace=ours)), "quota")
    tenants.home.set_ready(node, "Unknown")
    tenants.api.call("DELETE", path_of(first))
    assert tenants.until_bound(second) == spare


def test_a_tainted_node_takes_the_pods_that_tolerate_it_and_no_submitted_job(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    node = tenants.home.add_node(spec={"taints": [{"key": "gpu", "effect": "NoSchedule"}]})
    server.submit({"id": "own", "command": "true"})
    tolerant = pod("p", namespace=ns, tolerations=[{"key": "gpu", "operator": "Exists"}])
    assert tenants.until_bound(tenants.create(tolerant)) == node
    server.until(lambda: "has the taint gpu:NoSchedule" in server.http.get("/v1/jobs/own/why").text)
    tenants.api.call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"taints": None}})
    labels = server.until(tenants.home.pods)[0]["metadata"]["labels"]
    assert labels["offerpack/job"] == "own"


def test_a_pod_that_names_no_pool_goes_to_the_one_in_which_a_node_for_it_appears(tenants):
    server, ns = tenants.serve(), tenants.add("a")
    tenants.home.add_node()
    tenants.until_told(early := tenants.create(pod("early", 6, namespace=ns)), "no host can take")
    large = tenants.home.add_node("large", {"pool": "large"}, cpu="16")
    assert tenants.until_bound(early) == large
    assert tenants.until_bound(tenants.create(pod("late", 6, namespace=ns))) == large
    assert tenants.job_of(early)["pool"] == "large"
    assert len(server.jobs("killed")) == 1


def test_claims_that_wait_for_their_first_pod_get_a_volume_where_it_goes(tenants):
    server, ns, api = tenants.serve(), tenants.add("a"), tenants.api
    nodes = {zone: tenants.home.add_node(zone, {"zone": zone}) for zone in "abc"}
    size = {"accessModes": ["ReadWriteOnce"]}
    claims = f"/api/v1/namespaces/{ns}/persistentvolumeclaims"

    def claiming(name, provisioner, **more):
        storage = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **more}
        storage["metadata"] = {"name": f"{ns}-{name}"}
        api.call("POST", "/apis/storage.k8s.io/v1/storageclasses", storage)
        spec = size | {
            "storageClassName": f"{ns}-{name}",
            "resources": {"requests": {"storage": 9}},
        }
        claim = api.call("POST", claims, {"metadata": {"name": name}, "spec": spec})
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        return tenants.create(pod(name, namespace=ns, volumes=volumes)), claim

    def add_volume(name, zone, **more):
        there = {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}
        spec = size | {"storageClassName": f"{ns}-{name}", "capacity": {"storage": "1Gi"}, **more}
        spec |= {
            "local": {"path": "/x"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [there]}},
        }
        made = {"metadata": {"name": f"{ns}-{name}"}, "spec": spec}
        api.call("POST", "/api/v1/persistentvolumes", made)

    local, _ = claiming("local", "kubernetes.io/no-provisioner")
    tenants.until_told(local, "has no volume for claim local")
    add_volume("local", "b")
    assert tenants.until_bound(local) == nodes["b"]

    only_c = [{"matchLabelExpressions": [{"key": "zone", "values": ["c"]}]}]
    cloud, claim = claiming("cloud", "disks.example.com", allowedTopologies=only_c)
    selected = lambda: api.call("GET", f"{claims}/cloud")["metadata"].get("annotations", {})  # noqa: E731
    assert server.until(selected)["volume.kubernetes.io/selected-node"] == nodes["c"]
    assert not tenants.node_of(cloud)
    add_volume(
        "cloud", "c", claimRef={k: claim["metadata"][k] for k in ("namespace", "name", "uid")}
    )
    assert tenants.until_bound(cloud) == nodes["c"]


def test_a_missing_permission_to_schedule_is_named(namespace, start_server):
    with pytest.raises(
        AssertionError, match=r"create pods/binding in the whole cluster.*scheduler"
    ):
        start_server(*namespace.flags(scheduler_names=["offerpack"]))


@pytest.mark.kubelet
def test_a_real_container_runs_and_is_preempted_and_its_exit_status_is_kept(
    real_node, start_server
):
    tenants = Tenants(real_node, start_server)
    server, ns = tenants.serve(*IMPATIENT), tenants.add("a")
    classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
    tenants.api.call("POST", classes, {"metadata": {"name": ns}, "value": 10})
    (host,) = server.until(lambda: server.http.get("/v1/hosts").json())

    def real(name, script, **spec):
        image = {"image": "localhost/busybox:local", "imagePullPolicy": "Never"}
        spec |= {"hostNetwork": True, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
        container = image | {"command": ["/bin/sh", "-c", script]}
        cpus = host["size"]["cpus"] * 0.6
        return tenants.create(pod(name, f"{cpus:.1f}", namespace=ns, container=container, **spec))

    try:
        victim = real("victim", "sleep 600")
        server.until(lambda: tenants.fresh(victim)["status"]["phase"] == "Running")
        urgent = real("urgent", "exit 7", priorityClassName=ns)
        server.until(lambda: tenants.job_of(urgent)["state"] == "failed")
        assert [each["exit_code"] for each in tenants.job_of(urgent)["attempts"]] == [7]
        assert [each["outcome"] for each in tenants.job_of(victim)["attempts"]] == ["preempted"]
    finally:
        tenants.clear(grace=1)
