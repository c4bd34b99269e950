import numpy as np
import pytest

from simulations.report import lookup, timeline
from simulations.report.levels import BINS
from simulations.results.columns import Columns
from tests.fixtures.traces import busy_entries, digest_of, entry, host, simulated

FIFO = {"ranking": "fifo", "policy": "fcfs"}


@pytest.fixture(scope="module")
def halves():
    """Ann holds the host for the first half while Bob waits; then Bob leaves 3 cpus stranded."""
    jobs = [
        entry("a", 0, 120, cpus=4, mem=1024, user="ann"),
        entry("b", 0, 120, cpus=1, mem=4096, user="bob"),
    ]
    return digest_of(simulated(jobs, settings=FIFO, instant=True))


def by_half(first, second):
    return pytest.approx(np.repeat([first, second], BINS // 2), abs=1e-9, nan_ok=True)


def means(levels):
    return {name: level.mean for name, level in levels.items()}


def test_levels_over_time(halves):
    assert means(halves.utilization) == {"cpus": by_half(1, 0.25), "mem": by_half(0.25, 1)}
    assert halves.queue.mean == by_half(1, 0)
    assert means(halves.stranded) == {"cpus": by_half(0, 0.75), "mem": by_half(0.75, 0)}
    assert halves.window.heads_placed.mean.sum() == 2


def test_usage_is_shown_against_an_equal_split_among_those_with_jobs(halves):
    ann, bob = halves.usage
    assert (ann.name, ann.resource, bob.resource) == ("ann", "cpus", "mem")
    assert (ann.used.mean, ann.share.mean) == (by_half(1, 0), by_half(0.5, np.nan))
    assert (bob.used.mean, bob.share.mean) == (by_half(0, 1), by_half(0.5, 1))


def test_waits_by_user_and_by_size(halves):
    assert [(row.label, row.mean) for row in halves.waits_by_user] == [("bob", 120), ("ann", 0)]
    assert [(row.label, row.mean) for row in halves.waits_by_size] == [
        ("up to 1 cpu", 120),
        ("up to 4 cpus", 0),
    ]


def test_a_brief_peak_keeps_its_height_and_its_time():
    jobs = [entry("long", 0, 24_000), *(entry(f"j{n}", 5050, 1, cpus=3) for n in range(6))]
    queue = digest_of(simulated(jobs, settings=FIFO, instant=True)).queue
    assert (queue.peak, queue.peak_at) == (5, 5050)
    assert (queue.high[50], queue.mean[50]) == (5, pytest.approx(0.15))
    assert np.count_nonzero(queue.high) == 1


def test_a_light_user_who_waited_longest_has_a_row():
    jobs = [entry(f"j{n}", n, 100, cpus=4, user=f"heavy{n}") for n in range(10)]
    run = simulated([*jobs, entry("last", 10, 1, user="light")], settings=FIFO, instant=True)
    labels = [row.label for row in digest_of(run).waits_by_user]
    assert (labels[0], labels[-1]) == ("light", "2 more")


def test_the_look_up_keeps_the_failed_and_the_longest_waiting(monkeypatch):
    monkeypatch.setattr(lookup, "MAX_JOBS", 4)
    jobs = [entry(f"j{n}", n, 100, cpus=4) for n in range(1, 9)]
    bad = entry("bad", 0, 0.25, fails=True, max_attempts=2)
    run = simulated([bad, *jobs], [host(), host("other")], settings=FIFO, instant=True)
    found = lookup.lookup(run, Columns(run), drawn=())
    assert {story.job for story in found.stories} > {"bad", "j7", "j8"}
    assert [(one.number, one.fate[:6]) for one in found.stories[1].tries] == [
        (1, "failed"),
        (2, "failed"),
    ]


def test_a_gang_is_one_job_in_the_queue_and_one_line_for_each_try():
    jobs = [entry("first", cpus=4), entry("gang", cpus=4, gang=2, fails=True, max_attempts=2)]
    digest = digest_of(simulated(jobs, [host("a"), host("b")], settings=FIFO, instant=True))
    assert digest.queue.peak == 1
    assert [(row.label, row.jobs) for row in digest.waits_by_size][-1] == ("up to 8 cpus", 1)
    tries = digest.lookup.longest[0].tries
    assert [(one.number, set(one.hosts), one.fate[:6]) for one in tries] == [
        (number, set("a, b"), "failed") for number in (1, 2)
    ]


def test_the_timelines_boxes_never_overlap_and_cover_every_task():
    run = simulated([*busy_entries(3), entry("bad", fails=True)], instant=True)
    [lane] = digest_of(run).timeline.lanes
    assert {task.kind for task in lane.tasks} >= {"in-turn", "backfilled", "failed"}
    boxes = [(task.start, task.end, *box) for task in lane.tasks for box in task.boxes]
    assert sum((end - start) * (high - low) for start, end, low, high in boxes) == pytest.approx(
        sum((s.end - s.start) * s.job.resources.cpus / 4000 for s in run.stints)
    )
    for index, (start, _, low, high) in enumerate(boxes):
        for _, end, other_low, other_high in boxes[:index]:
            assert end <= start or other_high <= low or high <= other_low


def test_a_busy_host_has_a_load_wherever_its_tasks_are_left_out(monkeypatch):
    monkeypatch.setattr(timeline, "_MAX_TASKS", 10)
    jobs = [entry(f"j{n}", 10 * n, 10, cpus=2) for n in range(50)]
    _, start, end, [lane] = digest_of(simulated(jobs, instant=True)).timeline
    assert (end - start, set(lane.load)) == (100, {0.5})
    assert {task.start for task in lane.tasks} >= {*range(int(start), int(end), 10)}


def test_a_gpu_host_goes_by_gpus_and_has_a_lane_for_its_other_tasks():
    run = simulated([entry("train", gpus=2), entry("plain")], [host(gpus=2)], instant=True)
    lanes = digest_of(run).timeline.lanes
    assert [(lane.resource, lane.tasks[0].job, lane.tasks[0].boxes) for lane in lanes] == [
        ("gpus", "train", [(0, 1)]),
        ("cpus", "plain", [(0, 0.25)]),
    ]


def test_a_teams_line_is_what_its_pools_really_guarantee_it():
    hosts = [host(name, pool=name) for name in "abc"]
    own = {name: {"teams": {"lab": {"guarantee": {"cpus": n}}}} for name, n in (("b", 1), ("c", 9))}
    settings = {"teams": {"lab": {"guarantee": {"cpus": 2}}}, "pools": own}
    [lab] = digest_of(simulated([entry("j", team="lab", pool="a")], hosts, settings)).usage
    assert lab.share.peak == pytest.approx((2 + 1 + 4) / 12)
