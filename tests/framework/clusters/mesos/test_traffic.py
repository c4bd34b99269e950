"""Events and calls within a session, on both Mesos drivers."""

import time

import pytest

from framework.clusters.driver import CallFailedError
from placement.actions import AnswerInverseOffer, Decline, Fence, Reconcile
from placement.events import (
    AgentLost,
    AgentsReported,
    Disconnected,
    InverseOfferReceived,
    OfferRescinded,
    OffersReceived,
    Subscribed,
    TaskUpdated,
)
from placement.model.jobs import Job
from placement.model.lifecycle import TaskState
from placement.model.resources import Resources
from tests.fixtures.drivers import SMALL
from tests.fixtures.proxy import lose_reply, lose_request, refuse
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.mesos


def test_a_task_draws_on_reserved_and_unreserved_parts(mesos, probe, driver):
    cluster = mesos(
        "cpus:3;cpus(batch):2;cpus(web):9;mem:512;gpus:1;licenses:2;scratch:{a,b};"
        "ports:[31000-31001];ports(batch):[32000-32000]"
    )
    scheduler = probe(cluster.url, driver, roles="batch/nightly")
    need = Resources.of(4, 64, gpus=1, ports=2, scalars={"licenses": 1.5, "scratch=b": 1})
    attempt = scheduler.start("echo $PORT0 $PORT1", resources=need)
    assert scheduler.follow("job.1").state is TaskState.FINISHED
    assert scheduler.output(attempt) == "32000 31000\n"
    (task,) = cluster.tasks()
    assert task["resources"]["scratch"] == "{b}"
    (host,) = scheduler.take(AgentsReported).agents.values()
    assert (host.resources.cpus, host.resources.ports) == (5000, 3)


@pytest.mark.parametrize(
    ("owner", "flags", "settings", "account"),
    [
        ("daemon", [], {}, "daemon"),
        ("daemon", [], {"run_as_owner": False}, "nobody"),
        ("no-account", [], {}, "nobody"),
        ("no-account", ["--switch_user=true"], {}, "no-account"),
    ],
)
def test_a_task_runs_as_its_owner_wherever_that_can_be(
    mesos, probe, owner, flags, settings, account
):
    cluster = mesos(flags=flags)
    scheduler = probe(cluster.url, user="nobody", **settings)
    scheduler.start("true", user=owner)
    assert (scheduler.follow("job.1").state is TaskState.FINISHED) is (account != "no-account")
    assert [task["user"] for task in cluster.tasks()] == [account]


def test_each_role_launches_on_its_own_offers(mesos, probe, driver):
    cluster = mesos("cpus(a):1;mem(a):64;disk:0;ports:[]", "cpus(b):1;mem(b):64;disk:0;ports:[]")
    scheduler = probe(cluster.url, driver, roles="a,b")
    offers = wait_until(
        lambda: (
            len(found := [o for e in scheduler.seen(OffersReceived) for o in e.offers]) == 2
            and found
        )
    )
    for offer in offers:
        scheduler.send(scheduler.accept(offer, Job(offer.role, SMALL, command="true")))
    assert {scheduler.follow(f"{role}.1").state for role in "ab"} == {TaskState.FINISHED}


def test_the_master_takes_an_image(mesos, probe, driver):
    cluster = mesos()
    scheduler = probe(cluster.url, driver)
    scheduler.start("true", image="debian:12")
    assert scheduler.follow("job.1").state is not TaskState.ERROR
    assert cluster.tasks()[0]["container"]["mesos"]["image"]["docker"]["name"] == "debian:12"


@pytest.mark.parametrize(
    ("fault", "unknown", "ran"),
    [
        (lose_reply, True, True),
        (lose_request, True, False),
        (refuse(502), True, False),
        (refuse(503, b"upstream reset"), True, False),
        (refuse(503, b"No leader elected"), False, False),
        (refuse(400, b"Failed to validate"), False, False),
    ],
    ids=["reply lost", "request lost", "502", "a proxy's 503", "the master's 503", "400"],
)
def test_a_failed_accept_says_whether_it_may_have_run(
    mesos, proxy, probe, driver, fault, unknown, ran
):
    front = proxy(mesos())
    front.inject("ACCEPT", fault)
    scheduler = probe(front.address, driver)
    offer = scheduler.offer()
    job = Job("job", SMALL, command="sleep 600", env=(("TOKEN", "hunter2"),))
    with pytest.raises(CallFailedError) as failure:
        scheduler.send(scheduler.accept(offer, job))
    assert failure.value.outcome_unknown is unknown
    assert "hunter2" not in str(failure.value)
    assert front.requests.count("ACCEPT") == 1
    scheduler.send(Fence(0, (offer.id,)))
    scheduler.send(Reconcile((("job.1", offer.agent_id),)))
    assert (scheduler.take(TaskUpdated).state is not TaskState.GONE) is ran


def test_an_accept_that_arrives_after_its_fence_is_harmless(mesos, proxy, probe, driver):
    front = proxy(mesos())
    delayed = []
    front.inject("ACCEPT", lambda exchange: (delayed.append(exchange), exchange.hang_up()))
    scheduler = probe(front.address, driver)
    offer = scheduler.offer()
    with pytest.raises(CallFailedError):
        scheduler.send(scheduler.accept(offer, Job("job", SMALL, command="true")))
    scheduler.send(Fence(0, (offer.id,)))
    delayed[0].forward()
    assert scheduler.follow("job.1").reason == "REASON_INVALID_OFFERS"


def test_maintenance_rescinds_and_asks_for_the_agent_back(mesos, probe, driver):
    cluster = mesos()
    scheduler = probe(cluster.url, driver)
    scheduler.start("sleep 600")
    held, start = scheduler.offer(), round(time.time()) + 3600
    cluster.schedule_maintenance(0, start, 600)
    scheduler.take(OfferRescinded, offer_id=held.id)
    assert scheduler.offer().unavailable_at == pytest.approx(start, abs=0.01)
    inverse = scheduler.take(InverseOfferReceived, agent_id=held.agent_id)
    assert inverse.unavailable_until == pytest.approx(start + 600, abs=0.01)
    scheduler.send(AnswerInverseOffer(inverse.offer_id, accept=False))
    (machine,) = cluster.operator("GET_MAINTENANCE_STATUS")["status"]["draining_machines"]
    assert [answer["status"] for answer in machine["statuses"]] == ["DECLINE"]


def test_a_lost_agent_leaves_the_list_at_once(mesos, probe, driver):
    cluster = mesos("cpus:1;mem:64", "cpus:2;mem:64")
    scheduler = probe(cluster.url, driver, agents_interval=3600)
    assert len(scheduler.take(AgentsReported).agents) == 2
    gone = cluster.agent_id(0)["value"]
    cluster.mark_gone(0)
    scheduler.take(AgentLost, agent_id=gone)
    report = scheduler.take(AgentsReported, lambda report: gone not in report.agents)
    assert [host.name for host in report.agents.values()] == ["agent1.localhost"]
    assert report.complete


def test_many_offers_and_new_agents_arrive_in_slices(mesos, probe, monkeypatch):
    for module in ("agents", "session"):
        monkeypatch.setattr(f"framework.clusters.mesos.{module}.AGENTS_PER_TURN", 2)
    scheduler = probe(mesos(*["cpus:1;mem:64"] * 5).url)
    agents = scheduler.take(AgentsReported, complete=True).agents
    assert [len(report.agents) for report in scheduler.seen(AgentsReported)[:3]] == [2, 2, 5]
    batches = [scheduler.take(OffersReceived).offers for _ in range(3)]
    assert [len(batch) for batch in batches] == [2, 2, 1]
    assert {offer.agent_id for batch in batches for offer in batch} == set(agents)


@pytest.mark.parametrize("answer", [refuse(401), refuse(200, b"<html>")], ids=["401", "not JSON"])
def test_work_goes_on_without_the_list_of_agents(mesos, proxy, probe, driver, answer, caplog):
    front = proxy(mesos())
    front.inject("/master/slaves", answer, times=100)
    scheduler = probe(front.address, driver)
    scheduler.start("true")
    assert scheduler.follow("job.1").state is TaskState.FINISHED
    wait_until(lambda: "host sizes will come from offers" in caplog.text)
    assert not scheduler.seen(AgentsReported | Disconnected)


def test_odd_events_cost_nothing_and_a_malformed_offer_is_handed_back(mesos, proxy, probe, driver):
    cluster = mesos()
    front = proxy(cluster)
    scheduler = probe(front.address, driver)
    real = scheduler.offer()
    ids = {"agent_id": {"value": real.agent_id}, "executor_id": {"value": "x"}}
    for event in (
        {"type": "FAILURE", "failure": ids},
        {"type": "UPDATE", "update": {}},
        {"type": "NEW_IN_2030"},
        [],
        {"type": "MESSAGE", "message": {"data": "x" * 10_000_000}},
        {"type": "OFFERS", "offers": {"offers": [{"id": {"value": real.id}}]}},
    ):
        front.stream.emit(event)
    wait_until(lambda: not cluster.offers())
    assert not scheduler.seen(Disconnected | AgentLost)


def test_a_stream_that_turns_to_garbage_is_replaced(mesos, proxy, probe, driver):
    front = proxy(mesos())
    scheduler = probe(front.address, driver, missed_heartbeats=0.2)
    scheduler.take(Subscribed)
    scheduler.offer()
    front.stream.wfile.write(b"7\r\n<html>\n\r\n")
    scheduler.take(Disconnected)
    scheduler.take(Subscribed)


def test_a_call_that_finds_us_unsubscribed_starts_a_new_session(mesos, proxy, probe, driver):
    front = proxy(mesos())
    front.inject("DECLINE", refuse(403, b"Framework is not subscribed"))
    scheduler = probe(front.address, driver)
    with pytest.raises(CallFailedError):
        scheduler.send(Decline((scheduler.offer().id,), 3600))
    assert scheduler.offer()
    assert len(scheduler.seen(Subscribed)) == 2
