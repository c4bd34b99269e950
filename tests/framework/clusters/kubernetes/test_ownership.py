"""A store's pods are in one cluster, and one server at a time acts on them."""

import pytest
from aiohttp import web

from placement.events import Disconnected, Subscribed
from tests.fixtures.kubernetes import ControlPlane, Namespace

pytestmark = pytest.mark.kubernetes


def test_a_store_is_refused_on_another_cluster_until_it_forgets_its_own(
    namespace, stand_in, start_server, tmp_path
):
    namespace.add_node()
    server = start_server(*namespace.flags())
    server.submit({"id": "job", "command": "sleep 600"})
    server.until(lambda: stand_in.started)
    server.stop()
    with ControlPlane(tmp_path / "other") as plane:
        other = Namespace(plane.api, tmp_path, name=namespace.name)  # It rewrites the kubeconfig.
        other.add_node()
        for command in (["serve", "--port=0"], ["teardown"]):
            refused = server.cli(*command, *other.flags(), timeout=60)
            assert refused.returncode and "pods are in another cluster" in refused.stderr
        assert not other.pods()
        assert "Forgot framework" in server.cli("teardown", "--forget").stdout
        server.args = [*map(str, other.flags(call_timeout=2))]
        server.start()
        other.pod_of("job.2")
        server.stop()


def test_a_restored_backup_leaves_the_live_servers_pods_alone_and_names_it(
    namespace, stand_in, start_server, tmp_path
):
    namespace.add_node()
    flags, copy = namespace.flags(call_timeout=2), tmp_path / "copy"
    live = start_server(*flags)
    live.submit({"id": "old", "command": "sleep 600"})
    live.cli("backup", tmp_path / "backup").check_returncode()
    live.cli("restore", tmp_path / "backup", "--state", copy).check_returncode()
    live.submit({"id": "new", "command": "sleep 600"})
    live.until(lambda: len(stand_in.started) == 2)
    for command in (["serve", "--port=0"], ["teardown"]):
        refused = live.cli(*command, "--state", copy, *flags, timeout=60)
        assert "belong to the running server of" in refused.stderr
        assert str(live.state) in refused.stderr
    assert [pod["metadata"].get("deletionTimestamp") for pod in namespace.pods()] == [None, None]

    live.kill()
    successor = start_server(*flags, state=copy)
    successor.until(lambda: len(namespace.pods()) == 1)


def test_a_server_that_cannot_renew_its_lease_stops_acting(namespace, faulty_proxy, probe_in):
    async def refuse_leases(request, _):
        return web.Response(status=503) if "/leases" in request.path else None

    probe = probe_in(namespace, call_timeout=1)
    probe.take(Subscribed)
    faulty_proxy.fault = refuse_leases
    assert "lease could not be renewed" in probe.take(Disconnected).reason
    faulty_proxy.fault = None
    probe.take(Subscribed)
