import pytest

from simulations.results.summary import summarise
from tests.fixtures.traces import entry, simulated


def test_the_figures_of_a_run_with_a_reclaim():
    # `filler` starts out of turn at 2, and is reclaimed for `head` when `first` ends.
    jobs = [
        entry("first", 0, 100, cpus=3, mem=1024),
        entry("head", 1, 5, cpus=4, mem=1024),
        entry("filler", 2, 200, cpus=1, mem=1024),
        entry("wide", 2, cpus=5),
    ]
    summary = summarise(simulated(jobs, settings={"ranking": "fifo"}, instant=True))
    assert (summary.jobs, summary.finished, summary.failed, summary.unplaceable) == (4, 3, 0, 1)
    assert (summary.backfilled, summary.preemptions, summary.makespan) == (1, 1, 305)
    assert summary.max_wait == 103
    assert summary.mean_wait == pytest.approx((0 + 99 + 103) / 3)
    assert summary.mean_bounded_slowdown == pytest.approx((1 + 104 / 10 + 303 / 200) / 3)
    assert summary.wasted_fraction == pytest.approx(98 / (300 + 20 + 200), abs=1e-6)
    assert summary.utilization == pytest.approx(
        {"cpus": (520 + 98) / (4 * 305), "mem": (100 + 5 + 298) / (4 * 305)}, abs=1e-6
    )


def test_a_run_in_which_nothing_ran_has_zeros():
    summary = summarise(simulated([entry("wide", cpus=5)]))
    assert (summary.mean_wait, summary.max_wait, summary.wasted_fraction) == (0, 0, 0)
    assert summary.utilization == {"cpus": 0, "mem": 0}


def test_a_gang_waits_and_ends_as_one_job_but_works_as_all_its_members():
    jobs = [
        entry("first", 0, 100, cpus=4),
        entry("gang", 0, 100, cpus=1, gang=4),
        entry("bad", 200, 50, cpus=1, gang=2, fails=True, max_attempts=2),
    ]
    run = simulated(jobs, settings={"ranking": "fifo", "policy": "fcfs"}, instant=True)
    summary = summarise(run)
    assert (summary.jobs, summary.finished, summary.failed) == (3, 2, 1)
    last_try = run.stints[-1].start
    assert summary.mean_wait == pytest.approx((0 + 100 + last_try - 200) / 3)
    assert summary.utilization["cpus"] == pytest.approx(1000 / (4 * (last_try + 50)), abs=1e-6)
    assert [(s.number, s.attempt.member, s.outcome) for s in run.stints[-4:]] == [
        (number, member, "failed") for number in (1, 2) for member in (0, 1)
    ]
