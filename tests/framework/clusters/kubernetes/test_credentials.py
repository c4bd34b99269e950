"""All that a kubeconfig can say of how to reach the API server, and as whom."""

import asyncio
import base64
import json
import sys

import pytest
from aiohttp import web

from framework.clusters.kubernetes.api import AccessError, Api
from framework.clusters.kubernetes.credentials import Kubeconfig

NOWHERE = "https://127.0.0.1:1"


def write(file, name="x", *, cluster=None, user=None, **more):
    parts = {"cluster": cluster, "user": user}
    parts["context"] = cluster and {"cluster": name, "user": name}
    config = {f"{kind}s": [{"name": name, kind: part}] for kind, part in parts.items() if part}
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(config | {"current-context": name} | more))
    return str(file)


async def ask(source, method, path, body=None):
    async with Api(Kubeconfig(source, None), "default", 10) as api:
        return json.loads(await api.call(method, path, body))


def who_is(source):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return asyncio.run(ask(source, "POST", path, {}))["status"]["userInfo"]


@pytest.fixture
def admin(control_plane):
    folder = control_plane.api.folder
    cluster = {"server": control_plane.api.url, "certificate-authority": str(folder / "ca.crt")}
    return cluster, {"token": (folder / "token").read_text()}


@pytest.mark.kubernetes
def test_it_acts_as_the_user_that_the_kubeconfig_impersonates(admin, tmp_path):
    cluster, user = admin
    user |= {"as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x/y": ["z"]}}
    assert who_is(write(tmp_path / "config", cluster=cluster, user=user)) == {
        "username": "ann",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"x/y": ["z"]},
    }


@pytest.mark.kubernetes
def test_the_certificate_is_checked_against_tls_server_name(admin, tmp_path):
    cluster, user = admin
    cluster["server"] = cluster["server"].replace("127.0.0.1", "localhost")
    with pytest.raises(AccessError, match="not trusted"):
        who_is(write(tmp_path / "config", cluster=cluster, user=user))
    cluster["tls-server-name"] = "127.0.0.1"
    assert who_is(write(tmp_path / "config", cluster=cluster, user=user))["username"] == "admin"


def test_requests_go_through_proxy_url(tmp_path):
    async def echo(request):
        return web.json_response(request.raw_path.partition("?")[0])

    async def through_a_proxy():
        runner = web.ServerRunner(web.Server(echo))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        proxy = f"http://127.0.0.1:{runner.addresses[0][1]}"
        cluster = {"server": "http://127.0.0.1:1", "proxy-url": proxy}
        try:
            return await ask(
                write(tmp_path / "c", cluster=cluster, user={"token": "t"}), "GET", "/x"
            )
        finally:
            await runner.cleanup()

    assert asyncio.run(through_a_proxy()).endswith("/x")


def test_files_are_merged_as_kubectl_does_and_a_plugin_is_found_beside_its_own(
    tmp_path, monkeypatch
):
    plugin = {"apiVersion": "v1", "command": "./plugin", "provideClusterInfo": True}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    cluster = {"server": "http://127.0.0.1:1", "certificate-authority": "ca"}
    write(tmp_path / "one/config", cluster=cluster | {"extensions": [extension]})
    write(tmp_path / "users", user={"exec": plugin}, **{"current-context": "other"})
    (tmp_path / "one/ca").write_text("authority")
    (tmp_path / "plugin").write_text(
        f"#!{sys.executable}\nimport json, os\n"
        "print(json.dumps({'status': {'token': os.environ['KUBERNETES_EXEC_INFO']}}))"
    )
    (tmp_path / "plugin").chmod(0o700)
    monkeypatch.chdir(tmp_path)
    ((_, token),) = Kubeconfig("one/config:missing:users", None).access().headers
    assert json.loads(token.removeprefix("Bearer "))["spec"]["cluster"] == {
        "server": "http://127.0.0.1:1",
        "certificate-authority-data": base64.b64encode(b"authority").decode(),
        "config": {"audience": "a"},
    }


def test_a_later_change_of_the_current_context_is_not_followed(tmp_path):
    first = write(tmp_path / "a", "a", cluster={"server": NOWHERE}, user={"token": "a"})
    second = write(tmp_path / "b", "b", cluster={"server": NOWHERE}, user={"token": "b"})
    kubeconfig = Kubeconfig(f"{first}:{second}", None)
    changed = {"current-context": "b"}
    write(tmp_path / "a", "a", cluster={"server": NOWHERE}, user={"token": "a2"}, **changed)
    assert kubeconfig.access().headers == [("Authorization", "Bearer a2")]
