"""A guarantee is lent and taken back for a gang, on real clusters and across restarts."""

from collections import Counter

import pytest

from tests.fixtures.pods import pod


def found_teams(server, field, vision, speech):
    """Each is guaranteed half of two hosts."""
    for name, who in (("vision", vision), ("speech", speech)):
        done = server.cli("team", name, f"--{field}", who, "--guarantee", "cpus=4")
        assert done.returncode == 0, done.stderr


def teams(server):
    return {team["team"]: team for team in server.http.get("/v1/teams").json()}


def cpus_used(server):
    return {name: team["used"]["cpus"] for name, team in teams(server).items()}


def started(server):
    live = (job for job in server.jobs() for each in job["attempts"] if each["state"] == "running")
    return Counter(job["team"] for job in live)


def take_back_across_restarts(server, ask):
    """Speech has eight tasks of one cpu. `ask` makes vision's gang, of two members of two."""
    server.until(lambda: started(server) == {"speech": 8})
    assert teams(server)["speech"]["borrowed"]["cpus"] == 4
    server.kill()
    server.start()

    ask()

    server.until(lambda: started(server) == {"vision": 2, "speech": 4}, timeout=120)
    server.kill()
    server.start().until(lambda: cpus_used(server) == {"vision": 4, "speech": 4})
    assert teams(server)["speech"]["remembered"]["cpus"] > 0
    assert not any(job["borrowed"] for job in server.jobs())
    rows = server.http.get("/v1/accounting", params={"by": "team"}).json()
    assert {row["team"]: (row["attempts"], row["preemptions"]) for row in rows} == {
        "vision": (2, 0),
        "speech": (8, 4),
    }


@pytest.mark.mesos
def test_on_mesos(mesos, start_server):
    server = start_server("--master", mesos("cpus:4;mem:4096", "cpus:4;mem:4096").url)
    found_teams(server, "members", "ann", "bob")
    server.submit(*[{"command": "sleep 600", "user": "bob"}] * 10)
    gang = {"command": "sleep 600", "user": "ann", "cpus": 2, "gang": 2}
    take_back_across_restarts(server, lambda: server.submit(gang))


@pytest.mark.kubernetes
def test_with_two_namespaces(tenants):
    server, (red, blue) = tenants.serve(), map(tenants.add, ("red", "blue"))
    found_teams(server, "namespaces", red, blue)
    for name in "ab":
        tenants.home.add_node(name)
    work = {"container": {"command": ["sleep", "sleep 600"]}}
    gang = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "train"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    }

    def ask():
        for name in ("worker-0", "worker-1"):
            tenants.create(pod(name, 2, namespace=red, **work, **gang))

    with tenants.kubelet() as kubelet:
        tenants.create_job(pod("sweep", namespace=blue, **work), parallelism=10, completions=10)
        take_back_across_restarts(server, ask)
    assert not kubelet.turned_away
