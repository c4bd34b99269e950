"""TLS as Mesos itself speaks it."""

import pytest

from framework.clusters.connect import open_mesos
from framework.clusters.settings import MesosSettings
from placement.errors import InputError
from placement.events import Subscribed
from placement.model.jobs import Job, Uri
from placement.model.records import Attempt
from tests.fixtures.drivers import SMALL
from tests.fixtures.proxy import self_signed
from tests.fixtures.server import wait_until


@pytest.fixture
def secured(mesos, tmp_path):
    """Starts a cluster whose certificate has these names, and gives the settings that trust it."""

    def start(names="IP:127.0.0.1"):
        certificate = self_signed(tmp_path, names, "rsa:2048")
        return mesos(certificate=certificate), {"ca_file": certificate[0]}

    return start


@pytest.mark.mesos
def test_the_default_ciphers_of_mesos_work_with_a_warning_unless_ruled_out(secured, probe, caplog):
    cluster, tls = secured()
    probe(cluster.url, tls=tls).take(Subscribed)
    assert "the master chose the weak cipher AES" in caplog.text
    strict = probe(cluster.url, tls=tls | {"ciphers": "ECDHE+AESGCM"})
    wait_until(lambda: "cannot subscribe" in caplog.text)
    assert not strict.events


@pytest.mark.mesos
def test_the_ciphers_that_the_warning_advises_end_it(secured, probe, caplog, monkeypatch):
    monkeypatch.setenv("LIBPROCESS_SSL_CIPHERS", "ECDHE+AESGCM")
    cluster, tls = secured()
    probe(cluster.url, tls=tls).take(Subscribed)
    assert "weak" not in caplog.text


@pytest.mark.mesos
@pytest.mark.parametrize(
    ("names", "master"),
    [("IP:127.0.0.1", "127.0.0.1"), ("DNS:localhost,DNS:agent0.localhost", "localhost")],
    ids=["by address", "by name"],
)
def test_agents_are_called_over_tls_and_must_prove_who_they_are(secured, probe, names, master):
    cluster, tls = secured(names)
    scheduler = probe(f"https://{master}:{cluster.port}", tls=tls)
    offer = scheduler.offer()
    assert offer.url.startswith("http://")
    # The test cluster's executor has no TLS, so it is the fetcher that leaves a file to read.
    scheduler.send(scheduler.accept(offer, Job("job", SMALL, uris=(Uri(str(tls["ca_file"])),))))
    attempt = Attempt("job.1", offer.agent_id, offer.hostname, 0, agent_url=offer.url)

    def fetched():
        try:
            return scheduler.output(attempt, tls["ca_file"].name)
        except FileNotFoundError:
            return None

    assert wait_until(fetched).startswith("-----BEGIN CERTIFICATE")
    if master == "localhost":
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            scheduler.output(attempt._replace(host="impostor"))


@pytest.mark.parametrize(
    ("master", "agents", "warned"),
    [("https://m", None, False), ("https://m", False, True), ("http://m", None, True)],
)
def test_a_secret_that_would_reach_agents_in_the_clear_is_warned_of(master, agents, warned, caplog):
    login = {"principal": "me", "secret": "pw", "authenticate_to_agents": True}
    open_mesos(master, MesosSettings(**login, tls={"agents": agents}))
    assert ("goes to agents without TLS" in caplog.text) is warned


def test_unknown_ciphers_stop_the_start():
    with pytest.raises(InputError, match=r"^mesos\.tls\.ciphers: "):
        open_mesos("https://m", MesosSettings(tls={"ciphers": "ROT13"}))
