import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from kazoo.client import KazooClient
from kazoo.security import CREATOR_ALL_ACL

from framework.clusters.mesos.link import LinkError
from framework.clusters.mesos.masters import parse_masters, redirect_target
from framework.clusters.settings import MesosSettings
from placement.errors import InputError
from placement.events import Disconnected, Subscribed
from tests.fixtures.drivers import Probe
from tests.fixtures.mesos import free_port
from tests.fixtures.server import wait_until

ZOOKEEPER = Path("/usr/share/java/zookeeper.jar")


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        ("leader.mesos", ["http://leader.mesos:5050"]),
        ("a:1, b:2", ["http://a:1", "http://b:2"]),
        ("HTTPS://dcos/mesos/", ["https://dcos/mesos"]),
        ("http://[::1]:5050/api/v1/scheduler", ["http://[::1]:5050"]),
    ],
)
def test_masters_are_read_as_people_write_them(text, urls):
    assert asyncio.run(parse_masters(text, MesosSettings()).candidates()) == urls


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a,",
        "a:x",
        "a:0",
        "a:70000",
        "ftp://a",
        "a b",
        "a..b",
        "zk://a",
        "zk://me:hunter2@/m",
        "http://me:hunter2@a",
        "http://me:hunter2,x@a",
        "ZK://me:hunter2@a/m",
        "[1]:5",
    ],
)
def test_a_bad_master_is_refused_without_quoting_a_password(text):
    with pytest.raises(InputError, match=r"^--master: ") as refusal:
        parse_masters(text, MesosSettings())
    assert "hunter2" not in str(refusal.value)


def test_nothing_leads_out_of_tls():
    with pytest.raises(InputError, match="is not https"):
        parse_masters("http://a", MesosSettings(tls={"enabled": True}))
    assert redirect_target("https://a:1", "http://b:2/api/v1/scheduler") == "https://b:2"


@pytest.mark.parametrize(
    "location", ["//b:2/api/v1/scheduler", "//b:2/master/api/v1/scheduler", "b:2"]
)
def test_a_redirect_has_no_scheme(location):
    assert redirect_target("http://a:1", location) == "http://b:2"


def test_a_redirect_to_nowhere_is_a_failed_attempt():
    with pytest.raises(LinkError, match="no address"):
        redirect_target("http://a:1", "//[")


@pytest.fixture(scope="module")
def zookeeper(tmp_path_factory):
    if not ZOOKEEPER.exists():
        pytest.skip("needs Debian's zookeeper")
    folder, port = tmp_path_factory.mktemp("zookeeper"), free_port()
    (folder / "zoo.cfg").write_text(
        f"dataDir={folder}\nclientPort={port}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false"
    )
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    command = ["java", "-Xmx64m", "-XX:TieredStopAtLevel=1", "-cp", ZOOKEEPER, main, "zoo.cfg"]
    retry = {"max_tries": -1, "max_delay": 0.2}
    client = KazooClient(
        f"127.0.0.1:{port}", auth_data={("digest", "me:pw")}, connection_retry=retry
    )
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            client.start(90)
            yield client
        finally:
            client.stop()
            client.close()
            server.kill()


@pytest.mark.mesos
def test_the_leader_in_zookeeper_is_followed(
    zookeeper, mesos, proxy, probe, driver, caplog, request
):
    cluster = mesos()
    first, second = proxy(cluster), proxy(cluster)
    zookeeper.create(f"/{driver}/log_replicas", makepath=True)
    scheduler = probe(f"zk://me:pw@127.0.0.1:{zookeeper.hosts[0][1]}/{driver}", driver)
    wait_until(lambda: "no master is listed" in caplog.text)

    def stand(master):
        address = {"hostname": "unused.invalid", "ip": "127.0.0.1", "port": master.server_port}
        node = json.dumps({"address": address}).encode()
        return zookeeper.create(f"/{driver}/json.info_", node, CREATOR_ALL_ACL, sequence=True)

    leader = stand(first)
    stand(second)
    scheduler.take(Subscribed)
    assert not second.requests
    zookeeper.delete(leader)
    assert scheduler.take(Disconnected).reason == "another master was elected"
    assert scheduler.take(Subscribed).framework_id == scheduler.framework_id
    assert second.requests[0] == "SUBSCRIBE"

    scheduler.stop()  # A server that leads again uses the same driver.
    again = Probe(scheduler.driver, scheduler.framework_id)
    request.addfinalizer(again.stop)
    again.take(Subscribed)
