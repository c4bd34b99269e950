"""Credentials, permissions, the pod template and the examples."""

import asyncio
import json
import sys

import pytest
from aiohttp import web

from framework.cli.configuration import load
from framework.clusters.connect import Target, open_cluster
from framework.clusters.driver import SessionEndedError
from framework.settings import ServiceSettings
from placement.errors import InputError
from placement.events import Disconnected, Subscribed, TaskUpdated
from placement.model.lifecycle import TaskState
from tests.fixtures.mesos import free_port
from tests.fixtures.server import wait_until


def kubeconfig(folder, user=None, **cluster):
    """Of a loopback port on which nothing listens."""
    cluster = {"server": f"https://127.0.0.1:{free_port()}", **cluster}
    config = {
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user or {"token": "t"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (folder / "config").write_text(json.dumps(config))
    return str(folder / "config")


def open_with(source, folder, allow_root=False, **settings):
    own = ServiceSettings(kubernetes=settings, mesos={"user": "boss"})
    return open_cluster(Target(kubernetes=source), own, folder, allow_root=allow_root)


@pytest.fixture
def account_folder(tmp_path, monkeypatch):
    """In place of a pod's own, with an address on loopback."""
    folder = tmp_path / "account"
    folder.mkdir()
    monkeypatch.setattr("framework.clusters.kubernetes.credentials.SERVICE_ACCOUNT_FOLDER", folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(free_port()))
    return folder


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "not found"),
        ("", "file is empty"),
        ("token: secret: {", "it is not YAML$"),
        ("{clusters: [], contexts: []}", "Expected key current-context"),
        ("{clusters: [], contexts: [], current-context: gone}", "Expected object with name gone"),
    ],
)
def test_a_file_that_is_no_kubeconfig_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=f"^--kubernetes: {tmp_path}/config: .*{message}"):
        open_with(str(tmp_path / "config"), tmp_path)


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"certificate-authority": "none.crt"}, "File does not exist: .*none.crt"),
        ({"certificate-authority": "config"}, "a certificate or key cannot be read"),
        ({"proxy-url": "socks5://127.0.0.1:1"}, "proxy-url must start with http"),
        ({"server": "127.0.0.1:1"}, "does not start with https://"),
        ({"server": ""}, "does not start with https://"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, "give its user a token"),
    ],
)
def test_a_kubeconfig_that_cannot_work_is_refused(tmp_path, details, message):
    with pytest.raises(InputError, match=message):
        open_with(kubeconfig(tmp_path, **details), tmp_path)


def test_in_cluster_is_refused_outside_a_pod(tmp_path, account_folder):
    with pytest.raises(InputError, match=r"in-cluster: .*account/namespace.*use it only in a pod"):
        open_with("in-cluster", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "No such file"), ("spec: {", "line 1"), ("- a", "no pod"), ("spec: 3", "wrong type")],
)
def test_a_file_that_is_no_pod_template_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "pod").write_text(text)
    with pytest.raises(InputError, match=f"^kubernetes.pod_template: {tmp_path}/pod: .*{message}"):
        open_with(kubeconfig(tmp_path), tmp_path, pod_template=tmp_path / "pod")


def test_no_user_gets_root_by_having_the_operators_name(tmp_path):
    forbids = open_with(kubeconfig(tmp_path), tmp_path).forbids
    assert (forbids("ann"), "may run as root" in forbids("boss")) == (None, True)
    assert open_with(kubeconfig(tmp_path), tmp_path, allow_root=True).forbids("boss") is None


def test_a_store_is_not_moved_to_another_namespace(tmp_path):
    cluster = open_with(kubeconfig(tmp_path), tmp_path, namespace="new")
    for work in (cluster.driver.run("old/abc", print), cluster.teardown("old/abc")):
        with pytest.raises(SessionEndedError, match="this store's pods are in old, not new"):
            asyncio.run(work)


def test_a_credential_plugin_that_fails_is_quoted(tmp_path):
    plugin = {"apiVersion": "v1", "command": "sh", "args": ["-c", "echo log in first >&2; exit 1"]}
    cluster = open_with(kubeconfig(tmp_path, {"exec": plugin}), tmp_path)
    with pytest.raises(SessionEndedError, match="sh failed: log in first"):
        asyncio.run(cluster.driver.run(None, print))


@pytest.mark.kubernetes
def test_every_permission_of_the_example_is_needed_and_named(namespace, probe_in):
    wanted = []
    for role in namespace.example("rbac.yaml"):
        ours = role["kind"] == "Role"
        where = f"namespace {namespace.name}" if ours else "the whole cluster"
        for rule in role.get("rules", ()):
            (group,), names = rule["apiGroups"], rule.get("resourceNames", ())
            kinds = (" ".join([f"{r}.{group}".rstrip("."), *names]) for r in rule["resources"])
            wanted += [f"{verb} {kind} in {where}" for kind in kinds for verb in rule["verbs"]]
    accounts = f"/api/v1/namespaces/{namespace.name}/serviceaccounts"
    namespace.api.call("POST", accounts, {"metadata": {"name": "nobody"}})
    token = namespace.api.call("POST", f"{accounts}/nobody/token", {})["status"]["token"]
    namespace.write_kubeconfig({"token": token})
    assert f"permission is missing to {', '.join(wanted)};" in str(probe_in(namespace).error())


@pytest.mark.kubernetes
def test_credentials_that_are_wrong_at_the_start_stop_it(namespace, probe_in):
    namespace.write_kubeconfig({"token": "wrong"})
    assert "does not accept our credentials" in str(probe_in(namespace).error())


@pytest.mark.kubernetes
@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("toleration: []", 'unknown field "spec.toleration"'),
        ("priorityClassName: x", "no Priority"),
    ],
)
def test_a_template_that_the_api_server_refuses_stops_the_start(
    namespace, probe_in, tmp_path, spec, message
):
    (tmp_path / "pod.yaml").write_text(f"spec: {{{spec}}}")
    error = probe_in(namespace, pod_template=tmp_path / "pod.yaml").error()
    assert message in str(error)


@pytest.mark.kubernetes
def test_a_users_pod_meets_the_restricted_security_standard(namespace, probe_in):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    path = f"/api/v1/namespaces/{namespace.name}"
    namespace.api.call("PATCH", path, {"metadata": {"labels": labels}})
    assert "violates PodSecurity" in str(probe_in(namespace, host_network=True).error())
    namespace.add_node()
    probe = probe_in(namespace)
    probe.start("true", user="ann")
    assert probe.take(TaskUpdated).state is TaskState.STAGING
    assert namespace.pod_of("job.1")["spec"]["automountServiceAccountToken"] is False


@pytest.mark.kubernetes
@pytest.mark.parametrize("source", ["token file", "plugin"])
def test_a_token_that_has_expired_is_replaced(namespace, faulty_proxy, probe_in, tmp_path, source):
    async def expire_the_first(request, _):
        return web.Response(status=401) if first in request.headers["Authorization"] else None

    file, first = tmp_path / "token", namespace.token()
    file.write_text(first)
    script = (
        "import json, os; answer = json.loads(os.environ['KUBERNETES_EXEC_INFO']);"
        "print(json.dumps(answer | {'status': {'token': open(os.environ['FILE']).read()}}))"
    )
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", script],
        "env": [{"name": "FILE", "value": str(file)}],
    }
    user = {"exec": plugin} if source == "plugin" else {"tokenFile": "token"}
    namespace.write_kubeconfig(user, faulty_proxy.url)
    namespace.add_node()
    probe = probe_in(namespace)
    probe.take(Subscribed)
    file.write_text(namespace.token(expirationSeconds=900))
    faulty_proxy.fault = expire_the_first
    probe.start("true")
    assert probe.take(TaskUpdated).state is TaskState.STAGING
    assert not probe.seen(Disconnected)


@pytest.mark.kubernetes
def test_the_example_deployment_is_valid_and_its_settings_work_in_a_pod(
    namespace, start_probe, account_folder, monkeypatch, tmp_path
):
    config, *others = namespace.example("deployment.yaml")
    for item in (config, *others):
        namespace.api.create(item, dryRun="All", fieldValidation="Strict")
    for name, text in config["data"].items():
        (tmp_path / name).write_text(text.replace("/etc/offerpack", str(tmp_path)))
    own_jobs_only = ["kubernetes.scheduler_names=[]"]
    _, settings = load(tmp_path / "offerpack.toml", own_jobs_only, ServiceSettings)

    (account_folder / "token").write_text(namespace.token())
    (account_folder / "namespace").write_text(namespace.name)
    (account_folder / "ca.crt").write_bytes((namespace.api.folder / "ca.crt").read_bytes())
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", namespace.api.url.rpartition(":")[2])
    namespace.add_node()
    probe = start_probe(Target(kubernetes="in-cluster"), kubernetes=settings.kubernetes)
    probe.start("true")
    (pod,) = wait_until(namespace.pods)
    assert pod["spec"]["containers"][0]["image"] == "debian:stable-slim"
    assert pod["spec"]["volumes"][0]["name"] == "shm"
