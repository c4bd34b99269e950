"""The whole server on real Mesos: where tasks go, and who gives way."""

import socket
from collections import Counter

import pytest

from framework.cli import demo
from framework.client import Client

pytestmark = pytest.mark.mesos


def test_sixty_mixed_jobs_each_run_once_on_three_unlike_agents(mesos, site, driver):
    cluster = mesos(
        "cpus:4;mem:4096;disk:1000;ports:[31000-31009]",
        "cpus:3;cpus(batch):3;mem:2048;mem(batch):6144;ports:[32000-32000];ports(batch):[33000-33001]",
        "cpus:2;mem:16384;gpus:2;licenses:1;ports:[]",
    )
    run = site(cluster.url, "mesos.roles=batch", "rebalancer.enabled=false", driver=driver)
    shapes = [
        {"cpus": 0.1, "mem": 32},
        {"cpus": 4 / 3, "mem": 1000.5, "disk": 100},
        {"cpus": 5, "mem": 7000},
        {"cpus": 0.5, "gpus": 1},
        {"cpus": 0.5, "ports": 2},
        {"cpus": 1, "mem": 9000, "resources": {"licenses": 1}},
    ]
    specs = [run.spec(f"job{n}", **shapes[n % len(shapes)]) for n in range(60)]
    run.server.submit(*specs)
    jobs = run.until_all_succeed()

    assert run.starts == dict.fromkeys(jobs, 1)
    assert Counter(task["state"] for task in cluster.tasks()) == {"TASK_FINISHED": 60}
    assert run.attempts("job2", "host") == ["agent1.localhost"]
    assert run.attempts("job3", "host") == ["agent2.localhost"]
    ((first, second),) = run.attempts("job4", "ports")
    assert run.server.cli("logs", "job4").stdout == f"{first} {second}\n"
    run.server.until(lambda: not cluster.offers())


def test_constraints_hold_on_real_agents(mesos, site):
    racks = {"agent0": "r1", "agent1": "r1", "agent2": "r2", "agent3": "r3"}
    cluster = mesos(
        *(f"cpus:8;mem:8192@rack:{rack};generation:{n}" for n, rack in enumerate(racks.values()))
    )
    run = site(cluster.url)

    def where(attribute, operator, *values):
        return {"constraints": [{"attribute": attribute, "operator": operator, "values": values}]}

    def group(rule, attribute, size):
        fields = {"group": {"id": rule, "rule": rule, "attribute": attribute}}
        return {f"{rule}{n}": fields for n in range(size)}

    wishes = {
        "equals": where("rack", "=", "r2"),
        "differs": where("rack", "!=", "r1"),
        "in": where("generation", "in", "1", "7"),
        "matches": where("hostname", "~", "*0.local*"),
        "compares": where("generation", ">=", "2.5"),
        **group("unique", "hostname", 4),
        **group("balanced", "rack", 6),
        **group("same", "rack", 3),
    }
    run.server.until(lambda: len(run.server.http.get("/v1/hosts").json()) == 4)
    run.server.submit(*(run.spec(id_, True, cpus=0.25, **wish) for id_, wish in wishes.items()))
    run.submit("nowhere", **where("rack", "=", "r9"))
    run.until_running(*wishes)

    hosts = {id_: (job["host"] or "").removesuffix(".localhost") for id_, job in run.jobs.items()}
    assert [hosts[id_] for id_ in ("equals", "in", "matches", "compares", "nowhere")] == [
        "agent2",
        "agent1",
        "agent0",
        "agent3",
        "",
    ]
    assert racks[hosts["differs"]] != "r1"
    assert {hosts[f"unique{n}"] for n in range(4)} == set(racks)
    assert Counter(racks[hosts[f"balanced{n}"]] for n in range(6)) == {"r1": 2, "r2": 2, "r3": 2}
    assert len({racks[hosts[f"same{n}"]] for n in range(3)}) == 1
    assert "rack" in run.server.cli("why", "nowhere").stdout


def test_a_newcomer_reaches_their_share_and_the_preempted_finish_later(mesos, site):
    cluster = mesos("cpus:4;mem:4096", "cpus:4;mem:4096")
    run = site(cluster.url, "rebalancer.interval=1", "rebalancer.patience=1", "preemption.grace=1")
    first, second = [f"a{n}" for n in range(8)], [f"b{n}" for n in range(8)]
    run.submit(*first, held=True, user="alice")
    run.until_running(*first)
    run.submit(*second, held=True, user="bob")
    run.until_running(*second[:4])
    assert Counter(job["user"] for job in run.jobs.values() if job["host"]) == {
        "alice": 4,
        "bob": 4,
    }

    run.release()
    attempts = [attempt for job in run.until_all_succeed().values() for attempt in job["attempts"]]
    stops = [attempt["stop"] for attempt in attempts if attempt["outcome"] == "preempted"]
    assert [(stop["cause"], stop["for_user"]) for stop in stops] == [("rebalance", "bob")] * 4
    assert len(attempts) == 16 + 4


def test_a_big_head_reclaims_its_host_and_no_small_job_slips_in(mesos, site):
    """The window never shrinks here, so only the hold guards the space while a victim lingers."""
    cluster = mesos("cpus:4;mem:4096")
    settings = "window.scaleback=1", "backfill.reclaim_after=1", "preemption.grace=2"
    run = site(cluster.url, "ranking=fifo", *settings)
    run.submit("first", held=True)
    run.until_running("first")
    smalls = [run.spec(f"small{n}", True) for n in range(8)]
    smalls[0]["command"] = f"trap '' TERM; {smalls[0]['command']}"
    run.server.submit(run.spec("big", True, cpus=4), *smalls)
    run.until_running("small0", "small1", "small2")
    run.server.http.delete("/v1/jobs/first").raise_for_status()
    run.until_running("big")

    jobs = run.jobs
    victims = [attempt for small in smalls for attempt in jobs[small["id"]]["attempts"]]
    assert {(a["backfilled"], a["outcome"], a["stop"]["for_job"]) for a in victims} == {
        (True, "preempted", "big")
    }
    assert max(a["launched_at"] for a in victims) < min(a["ended_at"] for a in victims)
    assert run.attempts("big", "backfilled") == [False]
    run.release()
    run.server.until(lambda: len(run.server.jobs("succeeded")) == 1 + len(smalls))


def test_the_demos_jobs_show_the_halving_the_backfill_the_upgrade_and_the_reset(
    mesos, site, tmp_path, capsys
):
    # Cycles at the default pace, as in the demo.
    server = site(mesos("cpus:4;mem:4096").url, "window.max=8", "cycle.interval=1").server
    with Client(server.url, server.token) as client:
        demo._play(demo._Stage(client, tmp_path))
    story = capsys.readouterr().out
    lines = "halves, 8 -> 4", "small  launched out of turn", "big    launched in turn"
    places = [story.index(line) for line in (*lines, "small  upgraded", "late   launched")]
    assert places == sorted(places)
    assert "halves, 2 -> 1" in story and "window resets, 1 -> 8" in story


def test_a_hung_extender_holds_back_only_the_jobs_that_it_manages(mesos, site):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        extender = (
            f"url_prefix='http://127.0.0.1:{hung.getsockname()[1]}', filter_verb='filter', "
            "http_timeout=3600, managed_resources=[{name='fpga', ignored_by_scheduler=true}]"
        )
        run = site(mesos().url, f"extenders=[{{{extender}}}]")
        run.submit("stuck", resources={"fpga": 1})
        hung.settimeout(90)
        with hung.accept()[0] as unanswered:
            assert unanswered.recv(1000).startswith(b"POST /filter")
            others = [f"other{n}" for n in range(12)]
            run.submit(*others)
            run.server.until(lambda: len(run.server.jobs("succeeded")) == len(others))
            assert run.starts == dict.fromkeys(others, 1)
            assert {flag for id_ in others for flag in run.attempts(id_, "backfilled")} == {False}
