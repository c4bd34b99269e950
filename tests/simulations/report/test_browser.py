"""The report in a real Chromium."""

import shutil

import pytest

from tests.fixtures.traces import entry, host, reported, simulated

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
    return reported(tmp_path_factory.mktemp("report"), *runs).as_uri()


@pytest.fixture
def page(report):
    """Fails the test if the script raises, is blocked, or fetches anything."""
    chromium = shutil.which("chromium") or pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, faults, requests = browser.new_page(), [], []
        page.on("pageerror", lambda fault: faults.append(fault))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report)
        yield page
        browser.close()
    assert (faults, requests) == ([], [report])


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
