"""Kill any part at any moment: no job is lost, and none runs twice. On real Mesos."""

import signal
import time
from collections import Counter

import pytest

from tests.fixtures.server import wait_until

pytestmark = pytest.mark.mesos

AGENTS = ("cpus:3;mem:4096", "cpus:3;mem:4096")
NO_PREEMPTION = ("--set=rebalancer.enabled=false", "--set=backfill.reclaim=false")


class Ledger:
    """Jobs that each append their id to one file."""

    def __init__(self, folder, count):
        self._file = folder / "ledger"
        self._file.touch()
        self.ids = [f"job{number}" for number in range(count)]
        self.jobs = [
            {"id": each, "mem": 32, "command": f"echo {each} >> {self._file}; sleep 0.2"}
            for each in self.ids
        ]

    def written(self):
        return self._file.read_text().split()

    def wait_for(self, server, count):
        server.until(lambda: len(self.written()) >= count, timeout=200)

    def check(self, server):
        self.wait_for(server, len(self.ids))
        server.until(lambda: not server.jobs("waiting", "running"))
        assert Counter(job["state"] for job in server.jobs()) == {"succeeded": len(self.ids)}
        assert Counter(self.written()) == Counter(self.ids)


def test_five_kills_of_the_scheduler_and_one_of_the_master(mesos, start_server, tmp_path):
    cluster = mesos(*AGENTS)
    server = start_server("--master", cluster.url, *NO_PREEMPTION)
    ledger = Ledger(tmp_path, 200)
    server.submit(*ledger.jobs)
    for count in (1, 30, 60, 90, 130, 170):
        ledger.wait_for(server, count)
        if count == 90:
            cluster.restart()
        else:
            server.kill()
            server.start(wait=False)
    ledger.check(server)
    assert len(cluster.frameworks()) == 1
    wait_until(lambda: not cluster.offers())


def test_a_standby_takes_over_from_a_frozen_leader_and_from_a_killed_one(
    mesos, postgres, start_server, tmp_path, record_property
):
    cluster = mesos(*AGENTS)
    arguments = ("--master", cluster.url, "--db", postgres.new_database(), *NO_PREEMPTION)
    first = start_server(*arguments)
    second = start_server(*arguments, wait=False)
    second.until(lambda: "standby" in second.http.get("/health").text)
    ledger = Ledger(tmp_path, 200)
    assert second.http.post("/v1/jobs", json={"jobs": ledger.jobs}).status_code == 503
    first.submit(*ledger.jobs)

    def take_over(leader, standby, blow):
        began_at = time.monotonic()
        leader.process.send_signal(blow)
        standby.until(standby.healthy, timeout=15)
        record_property(f"takeover seconds after {blow.name}", time.monotonic() - began_at)

    ledger.wait_for(first, 50)
    take_over(first, second, signal.SIGSTOP)
    ledger.wait_for(second, 90)
    first.process.send_signal(signal.SIGCONT)
    assert first.http.post("/v1/jobs", json={"jobs": [{"command": "true"}]}).status_code == 503
    first.until(lambda: "standby" in first.http.get("/health").text)
    ledger.wait_for(second, 140)
    take_over(second, first, signal.SIGKILL)
    ledger.check(first)
    assert len(cluster.frameworks()) == 1
