"""The whole server on real Mesos, while calls, offers, agents and the master go missing."""

import time

import pytest

from tests.fixtures.proxy import lose_reply, lose_request, refuse
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.mesos


def test_an_accept_that_is_lost_or_refused_runs_its_job_once(mesos, proxy, site, driver):
    """Row 16. Each job needs the whole agent, so a leaked offer would stop the next."""
    cluster = mesos("cpus:1;mem:1024")
    front = proxy(cluster)
    run = site(front.address, "mesos.call_timeout=3", driver=driver)

    def answer_too_late(exchange):
        exchange.forward()
        exchange.connection.recv(1)

    faults = {
        "refused": refuse(400),
        "reply-lost": lose_reply,
        "request-lost": lose_request,
        "timed-out": answer_too_late,
    }
    for name, fault in faults.items():
        front.inject("ACCEPT", fault)
        run.submit(name)
        jobs = run.until_all_succeed()
    assert run.starts == dict.fromkeys(faults, 1)
    assert [task["state"] for task in cluster.tasks()] == ["TASK_FINISHED"] * 4
    assert run.attempts("refused", "outcome") == ["finished"]
    assert {job["failures"] for job in jobs.values()} == {0}
    assert front.requests.count("ACCEPT") == 6
    assert front.requests.count("SUBSCRIBE") == 1
    run.server.until(lambda: not cluster.offers())


def test_an_unknown_outcome_is_fenced_and_reconciled_before_any_relaunch(mesos, proxy, site):
    """Row 16, with the fence lost too and the first ACCEPT arriving last."""
    cluster = mesos()
    front, delayed = proxy(cluster), []
    run = site(front.address, "offers.hold=600", "offers.linger=600")
    front.inject("ACCEPT", lambda exchange: (delayed.append(exchange), exchange.hang_up()))
    front.inject("DECLINE", lose_request)
    run.submit("job", held=True)
    run.until_running("job")
    watched = [kind for kind in front.requests if kind in ("ACCEPT", "SUBSCRIBE", "RECONCILE")]
    between = watched[watched.index("ACCEPT") + 1 :]
    assert between.index("SUBSCRIBE") < between.index("RECONCILE") < between.index("ACCEPT")
    delayed[0].forward()
    run.release()
    run.until_all_succeed()
    assert run.starts == {"job": 1}


def test_an_offer_rescinded_under_a_launch_costs_no_retry(mesos, proxy, site):
    """Row 13."""
    cluster = mesos(flags=["--offer_timeout=1secs"])
    front = proxy(cluster)
    run = site(front.address)

    def dawdle(exchange):
        wait_until(lambda: all(o["id"].encode() not in exchange.body for o in cluster.offers()))
        exchange.relay()

    front.inject("ACCEPT", dawdle)
    run.submit("job")
    assert run.until_all_succeed()["job"]["failures"] == 0
    assert (run.starts, front.requests.count("ACCEPT")) == ({"job": 1}, 2)


def test_tasks_move_off_a_drained_agent_and_a_gone_one_at_no_cost(mesos, site, driver):
    cluster = mesos(*["cpus:1;mem:1024"] * 3)
    run = site(cluster.url, driver=driver)
    run.submit("job", held=True)

    def after_start(count):
        run.server.until(lambda: run.starts["job"] == count)
        run.until_running("job")
        return int(run.jobs["job"]["host"].removeprefix("agent")[0])

    cluster.operator("DRAIN_AGENT", agent_id=cluster.agent_id(after_start(1)))
    cluster.mark_gone(after_start(2))
    after_start(3)
    run.release()
    assert run.until_all_succeed()["job"]["failures"] == 0
    assert run.attempts("job", "outcome") == ["lost", "lost", "finished"]
    assert len(set(run.attempts("job", "host"))) == 3


def test_a_long_job_stays_off_an_agent_that_is_due_for_maintenance(mesos, site):
    cluster = mesos("cpus:2;mem:1024")
    cluster.schedule_maintenance(0, time.time() + 3600, 600)
    run = site(cluster.url)
    run.server.submit(run.spec("long", max_runtime=7200), run.spec("short", True, max_runtime=600))
    run.until_running("short")

    def answers():
        (machine,) = cluster.operator("GET_MAINTENANCE_STATUS")["status"]["draining_machines"]
        return [answer["status"] for answer in machine.get("statuses", ())]

    run.server.until(lambda: answers() == ["ACCEPT"])
    assert "maintenance" in run.server.cli("why", "long").stdout
    assert run.starts == {"short": 1}
    cluster.operator("UPDATE_MAINTENANCE_SCHEDULE", schedule={})
    run.release()
    run.until_all_succeed()


def test_work_taken_while_the_master_is_silent_runs_once_it_speaks(mesos, site):
    cluster = mesos()
    run = site(cluster.url, "mesos.missed_heartbeats=0.2", "mesos.call_timeout=2")
    run.submit("before", held=True)
    run.until_running("before")
    cluster.pause()
    run.submit("during")
    run.server.until(lambda: not run.server.healthy())
    cluster.resume()
    run.release()
    run.until_all_succeed()
    assert run.starts == {"before": 1, "during": 1}


def test_a_restart_adopts_running_tasks_and_an_unreadable_store_stops_it(mesos, site, driver):
    """Row 12."""
    cluster = mesos()
    run = site(cluster.url, driver=driver)
    run.submit(*"abc", held=True)
    run.until_running(*"abc")
    (before,) = cluster.frameworks()
    run.server.kill()
    run.server.start()
    run.release()
    run.until_all_succeed()
    assert (run.starts, len(cluster.tasks())) == (dict.fromkeys("abc", 1), 3)

    run.server.stop()
    (database,) = run.server.state.glob("*.db")
    database.write_bytes(b"garbage" * 1000)
    refusal = run.server.cli("serve", "--master", cluster.url, "--port=0")
    assert refusal.returncode != 0
    assert database.name in refusal.stderr
    assert [framework["id"] for framework in cluster.frameworks()] == [before["id"]]


def test_a_dead_framework_id_is_an_error_with_a_way_out(mesos, site):
    """Row 11."""
    cluster = mesos()
    run = site(cluster.url, "mesos.failover_timeout=1")
    run.submit("job", held=True)
    run.until_running("job")
    run.server.stop()
    wait_until(lambda: not cluster.frameworks())

    refusal = run.server.cli("serve", "--master", cluster.url, "--port=0")
    assert refusal.returncode == 1
    assert "run `offerpack teardown`" in refusal.stderr.splitlines()[-1]
    assert run.server.cli("teardown", "--master", cluster.url, "--yes").returncode == 0
    run.release()
    run.server.start()
    run.until_all_succeed()
    assert run.attempts("job", "outcome") == ["lost", "finished"]


def test_a_server_authenticates_and_keeps_secrets_out_of_its_log(mesos, proxy, site):
    cluster = mesos(credentials=("me", "hunter2"))
    front = proxy(cluster)
    front.inject("ACCEPT", refuse(400))
    run = site(front.address, "mesos.principal=me", "mesos.secret=hunter2")
    run.submit("job", env={"TOKEN": "hunter3"})
    run.until_all_succeed()
    assert "HTTP 400" in run.server.log
    assert "hunter" not in run.server.log
    refusal = run.server.cli(
        "serve", "--master", cluster.url, "--port=0", "--state", cluster.folder / "state"
    )
    assert refusal.returncode == 1
    assert refusal.stderr.endswith("check mesos.principal and its secret\n")
