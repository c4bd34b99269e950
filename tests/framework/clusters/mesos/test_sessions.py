"""How both Mesos drivers get, keep and lose a session."""

import asyncio
import logging
import ssl
import threading
import time

import pytest

from framework.clusters.connect import teardown
from framework.clusters.driver import CallFailedError, SessionEndedError
from framework.clusters.settings import MesosSettings
from placement.actions import Decline, Reconcile, Revive
from placement.events import AgentsReported, Disconnected, OffersReceived, Subscribed, TaskUpdated
from placement.model.lifecycle import TaskState
from tests.fixtures.mesos import free_port
from tests.fixtures.proxy import refuse
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.mesos


def test_the_framework_is_registered_as_the_settings_say(mesos, probe, driver):
    cluster = mesos()
    probe(cluster.url, driver, name="mine", user="batch", roles="a,b").take(Subscribed)
    (framework,) = cluster.frameworks()
    assert (framework["name"], framework["user"], framework["roles"]) == (
        "mine",
        "batch",
        ["a", "b"],
    )
    assert (framework["checkpoint"], framework["failover_timeout"]) == (True, 7 * 86400)
    assert {"PARTITION_AWARE", "GPU_RESOURCES"} <= set(framework["capabilities"])


def test_a_master_failover_keeps_the_id_and_the_tasks(mesos, probe, driver):
    cluster = mesos()
    scheduler = probe(cluster.address, driver, max_backoff=0.5)
    scheduler.take(Subscribed)
    attempt = scheduler.start("sleep 600")
    scheduler.follow("job.1", TaskState.RUNNING)
    cluster.kill()
    scheduler.take(Disconnected)
    with pytest.raises(CallFailedError) as failure:
        scheduler.send(Revive())
    assert not failure.value.outcome_unknown
    cluster.start()
    assert scheduler.take(Subscribed).framework_id == scheduler.framework_id
    scheduler.send(Reconcile((("job.1", attempt.agent_id),)))
    assert scheduler.take(TaskUpdated, uuid=None).state is TaskState.RUNNING


def test_a_silent_master_is_given_up_and_then_found_again(mesos, probe, driver):
    cluster = mesos()
    scheduler = probe(cluster.url, driver, missed_heartbeats=0.1, call_timeout=2, max_backoff=0.5)
    scheduler.take(Subscribed)
    cluster.pause()
    with pytest.raises(CallFailedError) as failure:
        scheduler.send(Revive())
    assert failure.value.outcome_unknown
    assert scheduler.take(Disconnected).reason == "the master was silent for 1.5 s"
    cluster.resume()
    assert scheduler.take(Subscribed).framework_id == scheduler.framework_id


def test_a_subscribe_that_we_gave_up_on_cannot_end_the_run(mesos, proxy, probe, driver):
    front = proxy(mesos())
    scheduler = probe(front.address, driver, call_timeout=3)
    scheduler.take(Subscribed)
    wake = threading.Event()
    front.inject("SUBSCRIBE", lambda exchange: (wake.wait(60), exchange.forward()))
    scheduler.resubscribe()
    scheduler.take(Subscribed)
    wake.set()
    scheduler.take(Disconnected, reason="replaced by an earlier attempt of our own")
    assert scheduler.take(Subscribed).framework_id == scheduler.framework_id


def test_dead_masters_are_passed_over_and_a_redirect_is_not_remembered(mesos, proxy, probe, driver):
    cluster = mesos()
    follower, leader = proxy(cluster), proxy(cluster)
    follower.inject(
        "SUBSCRIBE", refuse(307, Location=f"//{leader.address}/master/api/v1/scheduler")
    )
    scheduler = probe(f"127.0.0.1:{free_port()},{follower.address}", driver)
    scheduler.take(Subscribed)
    scheduler.send(Revive())
    assert follower.requests == ["SUBSCRIBE"]
    assert "REVIVE" in leader.requests
    leader.close()
    scheduler.take(Subscribed)
    assert follower.requests.count("SUBSCRIBE") == 2


@pytest.mark.parametrize("status", [404, 503])
def test_a_master_that_is_not_ready_is_asked_again_after_a_pause(
    mesos, proxy, probe, driver, status
):
    front = proxy(mesos())
    front.inject("SUBSCRIBE", refuse(status, b"not yet"), times=3)
    began = time.monotonic()
    probe(front.address, driver).take(Subscribed)
    assert front.requests.count("SUBSCRIBE") == 4
    assert time.monotonic() - began >= (0.2 + 0.4 + 0.8) / 2


def test_credentials_are_checked_and_never_logged(mesos, probe, driver, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    cluster = mesos(credentials=("me", "hunter2"))
    (tmp_path / "secret").write_text("hunter2\n")
    scheduler = probe(cluster.url, driver, principal="me", secret_file=tmp_path / "secret")
    scheduler.start("true")
    assert scheduler.follow("job.1").state is TaskState.FINISHED
    for wrong in ({}, {"principal": "me", "secret": "hunter3é"}):
        error = probe(cluster.url, driver, **wrong).error()
        assert isinstance(error, SessionEndedError)
        assert str(error).endswith("HTTP 401 Unauthorized; check mesos.principal and its secret")
    assert "without TLS" in caplog.text
    assert "hunter" not in caplog.text
    assert "bWU6aHVudGVy" not in caplog.text


def test_a_replaced_scheduler_leaves_no_filter_and_does_not_come_back(mesos, probe, driver):
    cluster = mesos()
    first = probe(cluster.url, driver)
    first.send(Decline((first.offer().id,), 3600))
    second = probe(cluster.url, driver, first.framework_id)
    assert "another scheduler has taken over" in str(first.error())
    second.start("true")
    assert second.follow("job.1").state is TaskState.FINISHED
    assert not second.seen(Disconnected)


def test_being_replaced_is_noticed_from_a_call_too(mesos, proxy, probe, driver):
    cluster = mesos()
    front = proxy(cluster)
    first = probe(front.address, driver)
    first.offer()
    hang = threading.Event()
    front.stream.emit = lambda _: hang.wait(60)
    probe(cluster.url, driver, first.framework_id).take(Subscribed)
    with pytest.raises(CallFailedError):
        first.send(Revive())
    assert "another scheduler has taken over" in str(first.error())
    hang.set()


def test_only_teardown_ends_the_framework(mesos, probe, driver):
    cluster = mesos()
    scheduler = probe(cluster.url, driver)
    scheduler.start("sleep 600")
    scheduler.follow("job.1", TaskState.RUNNING)
    scheduler.stop()
    wait_until(lambda: not cluster.frameworks()[0]["connected"])
    assert [task["state"] for task in cluster.tasks()] == ["TASK_RUNNING"]
    for _ in range(2):
        asyncio.run(teardown(cluster.url, MesosSettings(), scheduler.framework_id))
    assert not cluster.frameworks()
    error = probe(cluster.url, driver, scheduler.framework_id).error()
    assert "run `offerpack teardown` to forget it" in str(error)


def test_a_role_that_the_master_does_not_allow_ends_the_run(mesos, probe, driver):
    error = probe(mesos(flags=["--roles=batch"]).url, driver, roles="other").error()
    assert isinstance(error, SessionEndedError)
    assert "other" in str(error)


def test_a_changed_principal_is_told_its_remedy_which_works(mesos, probe):
    cluster = mesos()
    first = probe(cluster.url, principal="old")
    framework_id = first.framework_id
    first.stop()
    error = probe(cluster.url, framework_id=framework_id, principal="new").error()
    assert "run `offerpack teardown` under the old one" in str(error)
    asyncio.run(teardown(cluster.url, MesosSettings(principal="old"), framework_id))
    assert not cluster.frameworks()


@pytest.mark.parametrize("other_regions", [False, True])
def test_only_agents_that_will_be_offered_are_reported(mesos, probe, other_regions):
    cluster = mesos("cpus:1;mem:64", "cpus:1;mem:64", regions=["here", "here", "there"])
    scheduler = probe(cluster.url, other_regions=other_regions)
    reported = scheduler.take(AgentsReported).agents
    offers = scheduler.take(OffersReceived).offers
    assert set(reported) == {offer.agent_id for offer in offers}
    assert len(reported) == 1 + other_regions


def test_tls_checks_the_certificate_and_shows_ours(
    mesos, proxy, probe, loopback_certificate, caplog
):
    certificate, key = loopback_certificate
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    front = proxy(mesos(), context)

    doubter = probe(f"https://{front.address}")
    wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
    doubter.stop()
    assert not front.requests

    tls = {"enabled": True, "ca_file": certificate, "cert_file": certificate, "key_file": key}
    scheduler = probe(front.address, tls=tls)
    scheduler.start("true")
    assert scheduler.follow("job.1").state is TaskState.FINISHED
