import re

from placement.settings import Settings
from simulations.report import lookup, timeline
from simulations.simulate import simulate
from tests.fixtures.traces import entry, host, reported, simulated, trace_of


def page_of(tmp_path, *runs):
    return reported(tmp_path, *runs).read_text().partition("<body>")[2].partition("<script>")[0]


def test_when_nothing_ran_the_page_opens_with_why_and_has_no_charts(tmp_path):
    page = page_of(tmp_path, simulated([entry("wide", cpus=9)]))
    assert page.index("Nothing ran") < page.index("9 cpus")
    assert "<svg" not in page


def test_a_run_of_no_length_still_gets_a_page(tmp_path):
    page = page_of(tmp_path, simulated([entry("blink", runtime=0)], instant=True))
    assert "1 of 1 job finished" in page
    assert "nan" not in page.lower().replace("dominant", "")
    assert "e-0" not in page


def test_the_page_leads_with_the_scarce_resource(tmp_path):
    page = page_of(tmp_path, simulated([entry("a", gpus=2)], [host(gpus=2)], instant=True))
    assert "held 100.0% of gpus, 25.0% of cpus" in page
    assert "<dt>gpus used</dt>" in page
    assert "up to 2 gpus" in page


def test_a_run_that_finished_fewer_jobs_is_marked_best_in_nothing(tmp_path):
    jobs = [entry("small", runtime=100), entry("big", 1, cpus=4)]
    capped = simulated(jobs, settings={"quotas": {"default": {"cpus": 1}}})
    _, first, second = (
        page_of(tmp_path, capped, simulated(jobs)).split("</table>")[0].split("<tr")[1:]
    )
    assert 'class="best"' not in first
    assert second.count('class="best"') == 6


def test_the_page_stops_growing_with_the_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_JOBS", 100)
    monkeypatch.setattr(timeline, "_MAX_TASKS", 100)

    def page(count):
        jobs = [entry(f"j{n:05}", n, 3, user=f"u{n % 50}") for n in range(count)]
        return page_of(tmp_path, simulate(trace_of(jobs), [host()], Settings(), instant=True))

    small, large = page(200), page(1000)
    assert len(large) < 1.3 * len(small)
    assert re.search(r"holds [12]\d\d of the 1,000 jobs", large)
    assert "Tasks are drawn only from" in large
