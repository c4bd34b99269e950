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


def test_a_stop_leaves_tasks_running_and_a_dead_framework_id_has_a_way_out(mesos, site):
    """Row 11."""
    cluster = mesos()
    run = site(cluster.url)
    server = run.server
    run.submit("job", held=True)
    run.until_running("job")
    assert server.stop() == 0
    (old,) = cluster.frameworks()
    assert [task["state"] for task in cluster.tasks()] == ["TASK_RUNNING"]
    for command in (["serve", "--port=0"], ["teardown"]):  # With --master forgotten.
        refusal = server.cli(*command)
        assert (refusal.returncode, "give its --master" in refusal.stderr) == (2, True)
    other = mesos()
    for command in (["serve", "--port=0"], ["teardown"]):
        refusal = server.cli(*command, "--master", other.url, timeout=60)
        assert (refusal.returncode, "knows neither framework" in refusal.stderr) == (2, True)

    cluster.operator("TEARDOWN", framework_id={"value": old["id"]})  # As the timeout would.
    refusal = server.cli("serve", "--master", cluster.url, "--port=0")
    assert refusal.returncode == 1
    assert "run `offerpack teardown`" in refusal.stderr.splitlines()[-1]
    assert old["id"] in server.cli("teardown", "--master", cluster.url).stdout
    run.release()
    server.start()
    run.until_all_succeed()
    assert run.attempts("job", "outcome") == ["lost", "finished"]
    assert [framework["id"] == old["id"] for framework in cluster.frameworks()] == [False]


def test_a_launch_cut_off_by_a_crash_is_reconciled_by_id_and_then_retried(mesos, proxy, site):
    """Row 9, with the dead server's ACCEPT arriving after its successor has subscribed."""
    cluster = mesos()
    front, delayed, asked = proxy(cluster), [], []
    run = site(front.address)
    front.inject("ACCEPT", lambda exchange: (delayed.append(exchange), exchange.connection.recv(1)))
    run.submit("job")
    run.server.until(lambda: delayed)
    run.server.kill()
    front.inject("RECONCILE", lambda exchange: (asked.append(exchange.body), exchange.relay()), 9)
    run.server.start()
    assert delayed[0].forward().status == 400
    assert run.until_all_succeed()["job"]["failures"] == 0
    assert any(b'"job.1"' in body for body in asked)
    assert (run.attempts("job", "outcome"), run.starts) == (["lost", "finished"], {"job": 1})


def test_a_task_given_up_as_unreachable_is_found_and_killed_when_it_returns(mesos, proxy, site):
    """Row 10. Only the periodic reconciliation can show that the first task still runs."""
    cluster = mesos()
    front = proxy(cluster)
    run = site(front.address, "tasks.unreachable_grace=0", "tasks.reconcile_interval=2")
    run.submit("job", held=True)
    run.until_running("job")
    status = {"task_id": {"value": "job.1"}, "state": "TASK_UNREACHABLE"}

    def given_up():
        front.stream.emit({"type": "UPDATE", "update": {"status": status}})
        return run.attempts("job", "outcome")[0] == "lost"

    run.server.until(given_up)
    survivor = {"job.1": "TASK_KILLED", "job.2": "TASK_RUNNING"}
    run.server.until(lambda: {task["id"]: task["state"] for task in cluster.tasks()} == survivor)
    run.release()
    assert run.until_all_succeed()["job"]["failures"] == 0


def test_an_idle_server_holds_no_offers_and_asks_again_for_new_work(mesos, proxy, site):
    """Rows 3 and 14."""
    cluster = mesos("cpus:8;mem:1024")
    front = proxy(cluster)
    run = site(front.address, "offers.hold=600")

    def is_idle():
        wishes = [kind for kind in front.requests if kind in ("SUPPRESS", "REVIVE")]
        return wishes[-1:] == ["SUPPRESS"] and not cluster.offers()

    for name in ("first", "second"):
        run.server.until(is_idle)
        run.submit(name, held=True)
        run.until_running(name)
    run.server.until(is_idle)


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
