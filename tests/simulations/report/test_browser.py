"""The report in a real Chromium."""

import shutil
from dataclasses import replace

import pytest

from placement.model.lifecycle import AttemptState
from simulations.cluster.replay import OfferTrace
from simulations.report import lookup
from tests.fixtures.traces import entry, host, reported, simulated
from tests.simulations.cluster.test_replay import offer

pytestmark = pytest.mark.slow

MARKUP = "</script><script>x()</script>\"'&"
SHARD = "nightly-etl-2024-03-31-of-the-whole-warehouse-and-its-annexes-shard-"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two runs of 2,400 s. At 1,205 s, six jobs come at once for a host that takes one."""
    jobs = [
        entry("long", 0, 2400, user=MARKUP),
        entry("bad", 0, 100, fails=True, max_attempts=2),
        entry("wide", cpus=9),
        *(entry(f"{SHARD}{n}", 1205, 1, cpus=3) for n in range(6)),
    ]
    runs = [
        simulated(jobs, [host(MARKUP)], {"policy": policy}, instant=True)
        for policy in ("fcfs", "greedy")
    ]
    return reported(tmp_path_factory.mktemp("report"), *runs)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as it,
    ):
        yield it


@pytest.fixture
def visit(browser):
    """Fails the test if the script raises, is blocked, or fetches anything."""
    page, faults, requests, visited = browser.new_page(), [], [], []
    page.on("pageerror", lambda fault: faults.append(fault))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def go_to(report):
        visited.append(report.as_uri())
        page.goto(report.as_uri())
        page.wait_for_selector(".lanes svg:visible")
        return page

    yield go_to
    page.close()
    assert (faults, requests) == ([], visited)


@pytest.fixture
def page(visit, report):
    return visit(report)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title))


def test_charts_jobs_and_tasks_answer_to_the_pointer_and_the_keyboard(page):
    run, tip = page.locator("details[open]"), page.get_by_role("status")
    queue = run.locator(".card", has=page.get_by_role("heading", name="Queue"))
    assert "peak 5 at 20.1 min" in queue.inner_text()
    area = queue.locator(".area")
    area.hover(position={"x": area.bounding_box()["width"] * 120.5 / 240, "y": 50})
    assert tip.inner_text() == "00:20:00 to 00:20:10\nwaiting jobs: mean 1.5, at most 5"
    area.focus()
    page.keyboard.press("ArrowRight")
    assert tip.inner_text() == "00:20:10 to 00:20:20\nwaiting jobs: mean 0, at most 0"

    search, found = run.get_by_label("Job id"), run.locator(".found")
    search.fill("SHARD")
    assert found.get_by_role("button").all_inner_texts() == [
        f"{SHARD}{n}" for n in range(5, -1, -1)
    ]
    search.fill("wide")
    assert "9 cpus" in found.inner_text()
    search.fill("no such")
    assert "No job on this page matches" in found.inner_text()

    failed = run.locator("rect.failed").first
    failed.click()
    assert search.input_value() == "bad"
    first, second = found.locator("li").all_inner_texts()
    assert first.startswith(f"Attempt 1 on {MARKUP}, from 00:00:00 to 00:01:40")
    assert second.startswith("Attempt 2") and ": failed" in second

    narrow = failed.bounding_box()["width"]
    lane = run.locator(".lanes svg").bounding_box()
    page.mouse.move(lane["x"] + 1, lane["y"] + 5)
    page.mouse.down()
    page.mouse.move(lane["x"] + lane["width"] / 4, lane["y"] + 5)
    page.mouse.up()
    assert failed.bounding_box()["width"] == pytest.approx(4 * narrow, rel=0.05)
    run.get_by_role("button", name="Whole run").click()
    assert failed.bounding_box()["width"] == pytest.approx(narrow)


def test_another_run_opens_at_its_top_and_all_fits_a_phone_and_paper(page):
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    second = page.locator("summary").nth(1)
    second.click()
    assert second.bounding_box()["y"] == pytest.approx(0, abs=1)
    assert page.locator("details[open]").count() == 1

    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins.
    page.evaluate(
        "addEventListener('beforeprint', () => (window.printed = document.body.innerText))"
    )
    assert page.pdf(format="A4").startswith(b"%PDF")
    assert page.evaluate("printed").count("Host timeline") == 2
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    last_column = page.locator(".comparison th", has_text="work lost").bounding_box()
    assert last_column["x"] + last_column["width"] <= 700
    key = page.locator("details[open] .legend .key").first
    assert key.evaluate("key => getComputedStyle(key).printColorAdjust") == "exact"


def test_a_part_of_an_id_never_opens_another_job(visit, tmp_path):
    page = visit(reported(tmp_path, simulated([entry("1373")])))
    page.get_by_label("Job id").fill("373")
    assert page.locator(".found h3").inner_text().startswith("No job on this page is 373.")
    page.locator(".found").get_by_role("button", name="1373").click()
    assert page.locator(".found h3").inner_text() == "Job 1373"


def test_every_host_can_be_seen_and_every_box_looked_up(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_JOBS", 5)
    hosts = [host(f"node-{n}") for n in range(250)]
    jobs = [entry(f"j{n}", cpus=4) for n in range(250)]
    page = visit(reported(tmp_path, simulated(jobs, hosts, instant=True, validate=False)))
    lanes, onward = page.locator(".lanes h3"), page.get_by_role("button", name="Next hosts")
    seen = lanes.all_inner_texts()
    while onward.is_enabled():
        onward.click()
        seen += lanes.all_inner_texts()
    assert sorted(seen) == sorted(f"{one.name} · cpus" for one in hosts)
    page.get_by_label("Host name").fill("node-24")
    assert lanes.count() == page.locator("rect").count() == 11
    for box in page.locator("rect").all():
        box.click()
        assert " on node-24" in page.locator(".found li").inner_text()


def test_a_rare_gpu_hides_neither_the_cpus_nor_the_lost_work(visit, tmp_path):
    jobs = [entry("train", 0, 9000, gpus=1), *(entry(f"j{n}", n, 99) for n in range(20))]
    run = simulated(jobs, [host(gpus=1)], instant=True)
    lost = run.stints[-1]._replace(outcome=AttemptState.PREEMPTED, last=False)
    page = visit(reported(tmp_path, replace(run, stints=[*run.stints[:-1], lost])))
    assert "cpus used" in page.locator(".figures").inner_text()
    assert "in cpus" in card(page, "Waits by job size").inner_text()
    assert "preempted: peak 25%" in card(page, "Backfill and lost work").inner_text()
    assert page.locator(".lanes h3").first.inner_text() == "h · cpus"


def test_a_replay_never_uses_more_than_all(visit, tmp_path):
    offers = OfferTrace.of("offers", [(0, offer("1", "a", 4)), (50.2, offer("2", "a", 1))])
    page = visit(reported(tmp_path, simulated([entry("a", 0, 100, cpus=4)], offers, instant=True)))
    assert "cpus used\n100.0%" in page.locator(".figures").inner_text()
    assert "cpus: peak 100%" in card(page, "Utilisation").inner_text()


def test_a_log_has_its_dates_and_its_real_waits_beside_ours(visit, tmp_path):
    run = simulated([entry("a", 0, 7200, user="ann"), entry("b", 60, user="bob")], instant=True)
    log = replace(run.trace, waits={"a": 30, "b": 7200}, origin=1709294400)
    page = visit(reported(tmp_path, replace(run, trace=log)))
    beside = card(page, "Beside what really happened").inner_text()
    assert "mean wait\t3,615 s\t0.0 s" in beside
    assert "The simulation leaves out" in beside
    assert card(page, "Waits by user").locator(".recorded").all_inner_texts() == ["30 s", "2 h"]
    assert card(page, "Waits by job size").locator(".recorded").inner_text() == "60.2 min"
    assert "13:00" in card(page, "Utilisation").locator(".x-axis").inner_text()
    assert "12:30:00" in page.locator(".lanes .x-axis").inner_text()
    page.get_by_label("Job id").fill("b")
    story = page.locator(".found").inner_text()
    assert "at 2024-03-01 12:01:00. In the log it waited 02:00:00." in story
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_chosen_run_is_the_open_one_however_late_it_comes(visit, tmp_path):
    jobs = [entry(f"j{n}", 0, 3000, cpus=4) for n in range(7)]
    runs = (simulated(jobs, [host(f"h{n}") for n in range(size)]) for size in range(1, 10))
    page = visit(reported(tmp_path, *runs))
    assert page.locator(".lead b").inner_text().startswith("Choose run 7")
    assert page.locator("details[open] summary").inner_text() == "run 7"
