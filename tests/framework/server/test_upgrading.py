"""An upgrade from the last release that wrote format 1, with its own code, on real Mesos."""

import subprocess

import pytest

from tests.fixtures.server import ROOT, Server
from tests.fixtures.site import Site

pytestmark = pytest.mark.mesos

RELEASE = "f647b0b"


@pytest.fixture
def old_code(tmp_path):
    """A launcher under which `offerpack` is the release's."""
    (folder := tmp_path / "release").mkdir()
    unpack = f"git archive {RELEASE} framework placement simulations | tar -xC {folder}"
    if subprocess.run(unpack, shell=True, cwd=ROOT, capture_output=True).returncode:
        pytest.skip("needs the project's git history")
    return ["env", "-C", folder, f"PYTHONPATH={folder}", "NUMBA_DISABLE_JIT=1"]


def test_its_store_opens_whole_and_its_running_tasks_are_adopted(old_code, mesos, tmp_path):
    with Server(tmp_path / "state", "--master", mesos().address, launcher=old_code) as server:
        assert server.http.get("/v1/accounting").status_code == 404
        site = Site(server, tmp_path)
        token = server.http.post("/v1/tokens", json={"user": "ann"}).json()["secret"]
        site.submit("ended")
        site.until_all_succeed()
        site.submit("runs", held=True)
        site.submit("waits", after=["runs"])
        site.until_running("runs")

        server.launcher = ()
        server.restart()
        site.release()
        jobs = site.until_all_succeed()
        assert site.starts == {"ended": 1, "runs": 1, "waits": 1}
        assert server.http.get("/v1/whoami", auth=("ann", token)).json()["user"] == "ann"
        runs = [
            each["ended_at"] - each["started_at"]
            for job in jobs.values()
            for each in job["attempts"]
        ]
        [totals] = server.http.get("/v1/accounting").json()
        assert (totals["attempts"], totals["cpu_hours"]) == (3, pytest.approx(sum(runs) / 3600))
