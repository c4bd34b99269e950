"""With `-s`, this also prints how long each page takes, as the median of `LOADS` loads."""

import os
import statistics
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.fixtures.server import Server

HOSTS, JOBS, USERS, BATCH = 5000, 100_000, 300, 5000
REPEATS = int(os.environ.get("LOADS", 1))


@pytest.fixture
def crowded(tmp_path):
    launcher = sys.executable, Path(__file__).with_name("crowd.py"), str(HOSTS)
    settings = "offers.hold=inf", "offers.linger=inf", "rebalancer.enabled=false"
    options = (f"--set={setting}" for setting in settings)
    with Server(tmp_path / "state", *options, launcher=launcher) as server:
        job = {"command": "true", "cpus": 2, "mem": 4096}
        for start in range(0, JOBS, BATCH):
            numbers = range(start, start + BATCH)
            server.submit(*(job | {"id": f"j{n}", "user": f"u{n % USERS}"} for n in numbers))
        server.until(lambda: server.http.get("/v1/pools").json()[0]["used"]["cpus"] == 16 * HOSTS)
        yield server


def load(tab, place):
    """The seconds until a page is drawn, and the bytes that it took."""
    tab.evaluate("location.hash = '#/hosts?pool=none'")
    tab.get_by_text("Pool none").wait_for()
    started_at = time.perf_counter()
    size = tab.evaluate(
        """async (place) => {
            performance.clearResourceTimings();
            location.hash = `#/${place}`;
            do await new Promise(requestAnimationFrame); while (!document.querySelector(".card"));
            await new Promise(requestAnimationFrame);
            const answers = performance.getEntriesByType("resource");
            return answers.reduce((sum, answer) => sum + answer.decodedBodySize, 0);
        }""",
        place,
    )
    return time.perf_counter() - started_at, size


@pytest.mark.slow
def test_no_page_grows_with_the_cluster_yet_every_host_can_be_reached(crowded, visit):
    tab = visit(crowded)
    sections = ("overview", "queue", "hosts", "users", "jobs", "history?span=week", "preemptions")
    for place in (*sections, f"job?id=j{JOBS - 1}"):
        seconds, sizes = zip(*(load(tab, place) for _ in range(REPEATS)), strict=True)
        elements = tab.locator("main *").count()
        print(f"{place:16}{statistics.median(seconds):.2f} s {sizes[0]:7} B {elements:5} elements")
        assert 0 < min(sizes) < 400_000, place
        assert elements < 5000, place

    load(tab, "hosts")
    tab.locator(".map a").last.click()
    expect(tab.locator(".host strong").last).to_have_text("node4999")
    tab.get_by_label("Name, status").fill("rack=r7")
    tab.keyboard.press("Enter")
    expect(tab.locator(".host strong")).to_have_text([f"node0{n}" for n in range(280, 320)])
