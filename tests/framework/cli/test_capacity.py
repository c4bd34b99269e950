import json

import pytest

pytestmark = pytest.mark.slow


def test_capacity_counts_the_hosts_that_the_waiting_jobs_need(server):
    server.cli("pause")
    server.cli("submit", "--array", 7, "--cpus", 2, "true")
    assert "Add 3 hosts" in server.cli("capacity").stdout
    server.cli("cordon", "localhost")
    [purchase] = json.loads(server.cli("capacity", "--json").stdout)["default"]["purchases"]
    assert (purchase["hosts"], purchase["places"]) == (4, 7)


@pytest.mark.parametrize("exclusive", ["running", "waiting"])
def test_there_is_no_room_beside_an_exclusive_job(server, exclusive):
    def submit(which, *flags):
        flags += ("--exclusive",) * (which == exclusive)
        return server.cli("submit", "--cpus", 1, *flags, "sleep 600").stdout.strip()

    submit("running")
    server.until(lambda: server.jobs("running"))
    waiting = submit("waiting")
    submit("blocked", "--after", waiting)
    assert json.loads(server.cli("why", waiting, "--json").stdout)["ruled_out"]
    lines = [line.strip() for line in server.cli("capacity").stdout.splitlines()]
    assert lines[1] == "There is no room for the 1 waiting job."
    assert lines[2].startswith("Add 1 host like localhost")
    assert lines[3].startswith("More hosts would not help 1 job")
