import os
import shutil

import numpy as np
import pytest

from placement.settings import Settings
from simulations.report.columns import BINS
from simulations.report.digest import digest
from simulations.report.page import write_report
from simulations.results.summary import summarise
from simulations.simulate import simulate
from tests.fixtures.traces import busy_entries, entry, host, simulated, trace_of

MARKUP = "<script>x()</script>\"'&"


def digest_of(run, label="run"):
    return digest(label, run, summarise(run))


@pytest.fixture(scope="module")
def halves():
    """Ann holds the host for the first half while Bob waits; then Bob leaves 3 cpus stranded."""
    jobs = [
        entry("a", 0, 120, cpus=4, mem=1024, user="ann"),
        entry("b", 0, 120, cpus=1, mem=4096, user="bob"),
    ]
    return digest_of(simulated(jobs, settings={"ranking": "fifo"}, instant=True))


def by_half(first, second):
    return pytest.approx(np.repeat([first, second], BINS // 2), abs=1e-9, nan_ok=True)


def test_levels_over_time(halves):
    assert halves.utilization == {"cpus": by_half(1, 0.25), "mem": by_half(0.25, 1)}
    assert halves.queue == by_half(1, 0)
    assert halves.stranded == {"cpus": by_half(0, 0.75), "mem": by_half(0.75, 0)}
    assert halves.window.heads_placed.sum() == 2


def test_usage_is_shown_against_an_equal_split_among_those_with_jobs(halves):
    ann, bob = halves.usage
    assert (ann.user, ann.resource, bob.resource) == ("ann", "cpus", "mem")
    assert (ann.used, ann.share) == (by_half(1, 0), by_half(0.5, np.nan))
    assert (bob.used, bob.share) == (by_half(0, 1), by_half(0.5, 1))


def test_waits_and_advice(halves):
    assert [(row.label, row.mean) for row in halves.waits_by_user] == [("ann", 0), ("bob", 120)]
    assert [(row.label, row.mean) for row in halves.waits_by_size] == [
        ("up to 1 cpu", 120),
        ("up to 4 cpus", 0),
    ]
    assert [purchase.hosts for purchase in halves.advice["default"].purchases] == [1]


def test_the_timelines_boxes_never_overlap_and_cover_every_task():
    run = simulated(busy_entries(3), instant=True)
    [boxes] = digest_of(run).timeline.lanes.values()
    assert {box.kind for box in boxes} == {"in-turn", "backfilled", "preempted"}
    area = sum((box.end - box.start) * (box.high - box.low) for box in boxes)
    assert area == pytest.approx(
        sum((s.end - s.start) * s.job.resources.cpus / 4000 for s in run.stints)
    )
    for index, one in enumerate(boxes):
        for other in boxes[:index]:
            assert other.end <= one.start or other.high <= one.low or one.high <= other.low


@pytest.mark.parametrize("jobs", [[entry("wide", cpus=9)], [entry("blink", runtime=0)]])
def test_a_run_of_no_length_still_gets_a_page(tmp_path, jobs):
    run = simulated(jobs, instant=True)
    write_report(tmp_path / "report.html", run.trace, [digest_of(run)])
    page = (tmp_path / "report.html").read_text()
    assert "of 1 job finished" in page
    assert "None in this run" in page
    assert "nan" not in page.replace("dominant", "")


def test_the_page_does_not_grow_with_the_jobs(tmp_path):
    def size(count):
        jobs = [entry(f"j{n:05}", n, 3, user=f"u{n % 50}") for n in range(count)]
        run = simulate(trace_of(jobs), [host()], Settings(), instant=True)
        write_report(tmp_path / "report.html", run.trace, [digest_of(run)])
        return (tmp_path / "report.html").stat().st_size

    assert size(4000) < 2 * size(400) < 1_000_000


@pytest.mark.slow
def test_in_a_browser_names_stay_text_and_nothing_is_fetched(tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    jobs = [*busy_entries(1), entry("<b>", user=MARKUP, runtime=9000), entry("<i>", cpus=9)]
    run = simulated(jobs, [host(MARKUP)])
    write_report(tmp_path / "report.html", run.trace, [digest_of(run, MARKUP), digest_of(run)])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, chromium_sandbox=os.geteuid() != 0
        )
        page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert requests == [page.url]
        assert page.locator("script").count() == 0
        assert MARKUP in page.inner_text("summary")
        assert page.locator("details[open] rect.backfilled").first.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 420
