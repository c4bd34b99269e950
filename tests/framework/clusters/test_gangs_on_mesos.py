"""The whole server on real Mesos, with gangs whose members really meet, and with shared gpus."""

import os
import signal
import sys
from collections import Counter

import pytest

from tests.fixtures.mesos import processes
from tests.fixtures.server import wait_until

pytestmark = pytest.mark.mesos

THREE_GPUS = "cpus:4;mem:4096;gpu0:1;gpu1:1;gpu2:1"
# Agents on loopback share the machine's ports, so each offers its own.
SIX_GPUS = [f"{THREE_GPUS};ports:[{first}-{first + 9}]" for first in (31200, 31300)]

# Rank 0 hears from every other member, and lets them go once the file named by argv[1] exists.
MEMBER = """
import os, socket, sys, time
rank, size, port = (
    int(os.environ[name]) for name in ("OFFERPACK_RANK", "OFFERPACK_WORLD_SIZE", "MASTER_PORT")
)
assert os.environ["MASTER_ADDR"] == os.environ["OFFERPACK_HOSTS"].split(",")[0]
address = "127.0.0.1", port  # Where the agents' names lead, though few resolvers know it.
if rank == 0:
    server = socket.create_server(address)
    peers = [server.accept()[0] for _ in range(size - 1)]
    print("met", *sorted(peer.recv(9).decode() for peer in peers), flush=True)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.1)
    for peer in peers:
        peer.send(b"bye")
else:
    while (link := socket.socket()).connect_ex(address):
        time.sleep(0.1)
    link.send(b"%d" % rank)
    while not link.recv(9):
        time.sleep(1)
"""


@pytest.fixture
def gang(tmp_path):
    """The spec of a gang, which runs until the site is released."""
    (script := tmp_path / "member.py").write_text(MEMBER)

    def spec(job_id, size, **fields):
        command = f"{sys.executable} -S {script} {tmp_path}/gate"
        return {"id": job_id, "command": command, "gang": size, **fields}

    yield spec
    wait_until(lambda: not processes(lambda line, _: str(script) in line), 30)


def until_met(run, job_id, size):
    def greeting():
        return run.server.http.get(f"/v1/jobs/{job_id}/files/stdout", params={"member": 0}).text

    run.server.until(lambda: greeting() == f"met {' '.join(map(str, range(1, size)))}\n")


def test_two_gangs_of_four_on_six_gpus_both_finish(mesos, site, gang):
    run = site(mesos(*SIX_GPUS).url)
    run.server.submit(gang("a", 4, gpus=1), gang("b", 4, gpus=1))
    until_met(run, "a", 4)
    assert run.jobs["b"]["attempts"] == []
    run.release()
    for job in run.until_all_succeed().values():
        until_met(run, job["id"], 4)
        assert [attempt["member"] for attempt in job["attempts"]] == [0, 1, 2, 3]
        assert len({(attempt["host"], *attempt["devices"]) for attempt in job["attempts"]}) == 4


def test_a_gang_takes_its_share_from_small_jobs(mesos, site, gang):
    run = site(
        mesos(*SIX_GPUS).url, "rebalancer.interval=1", "rebalancer.patience=1", "preemption.grace=1"
    )
    smalls = [f"small{number}" for number in range(6)]
    run.submit(*smalls, held=True, user="alice", gpus=1)
    run.until_running(*smalls)
    run.server.submit(gang("gang", 3, user="bob", gpus=1))
    until_met(run, "gang", 3)
    run.release()
    attempts = [attempt for job in run.until_all_succeed().values() for attempt in job["attempts"]]
    assert Counter(attempt["outcome"] for attempt in attempts) == {"finished": 9, "preempted": 3}


def test_a_crash_between_two_accepts_leaves_no_half_of_a_gang(mesos, proxy, site, gang):
    cluster = mesos(*SIX_GPUS)
    front = proxy(cluster)
    run = site(front.address)
    front.inject("ACCEPT", lambda exchange: exchange.relay())
    front.inject("ACCEPT", lambda exchange: exchange.connection.recv(1))
    run.server.submit(gang("gang", 4, gpus=1))
    run.server.until(lambda: "TASK_RUNNING" in {task["state"] for task in cluster.tasks()})
    run.server.kill()
    half = len(cluster.tasks())
    run.release()
    run.server.start()
    assert run.until_all_succeed()["gang"]["failures"] == 0
    ends = Counter(task["state"] for task in cluster.tasks())
    # A member may die of its broken link to rank 0 before its own kill arrives.
    assert (ends["TASK_FINISHED"], ends["TASK_KILLED"] + ends["TASK_FAILED"]) == (4, half)


def test_a_gang_that_loses_a_member_retries_as_one(mesos, site, gang):
    cluster = mesos(*SIX_GPUS)
    run = site(cluster.url)
    spec = gang("gang", 4, gpus=1, max_attempts=2)
    note_pid = f"echo $$ >{cluster.folder}/member$OFFERPACK_RANK"
    run.server.submit(spec | {"command": f"{note_pid}; exec {spec['command']}"})
    until_met(run, "gang", 4)
    os.kill(int((cluster.folder / "member2").read_text()), signal.SIGKILL)
    run.server.until(lambda: len(run.jobs["gang"]["attempts"]) == 8)
    run.release()
    assert run.until_all_succeed()["gang"]["failures"] == 1
    outcomes = run.attempts("gang", "outcome")
    assert outcomes == ["killed", "killed", "failed", "killed", *["finished"] * 4]
    ends = Counter(task["state"] for task in cluster.tasks())
    assert (ends["TASK_FINISHED"], ends["TASK_KILLED"] + ends["TASK_FAILED"]) == (4, 4)


def test_parts_of_gpus_are_booked_by_device_and_plain_gpus_only_whole(mesos, site):
    cluster = mesos("cpus:8;mem:4096;gpu0:1;gpu1:1", "cpus:8;mem:4096;gpus:1")
    run = site(cluster.url)
    sizes = {"a": 0.6, "b": 0.6, "c": 0.6, "small": 0.4, "whole": 1}
    specs = [run.spec(name, held=True, gpus=gpus) for name, gpus in sizes.items()]
    show = 'echo "[${CUDA_VISIBLE_DEVICES-unset}]"; '
    run.server.submit(*(spec | {"command": show + spec["command"]} for spec in specs))
    run.until_running("a", "b", "small", "whole")
    assert run.jobs["c"]["attempts"] == []

    def told(name):
        return run.server.http.get(f"/v1/jobs/{name}/files/stdout").text.split()[0]

    assert ({told("a"), told("b")}, told("whole")) == ({"[0]", "[1]"}, "[unset]")
    held = [task["resources"] for task in cluster.tasks()]
    assert sorted(sum(each.get(f"gpu{n}", 0) for each in held) for n in range(2)) == [0.6, 1]
    run.release()
    run.until_all_succeed()
