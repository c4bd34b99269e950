"""The scenes at a small size, so that they keep up with the engine. No speed is asserted."""

import pytest

from simulations.benchmarks.figures import BenchmarkError
from simulations.benchmarks.scenes import time_cycles, time_gang, time_rebalancer, time_teams


def instance(folder, host_cpus):
    hosts = "".join(f"h{n},{host_cpus},1000000\n" for n in range(20))
    (folder / "hosts.csv").write_text(f"host,cpus,mem\n{hosts}")
    (folder / "jobs.csv").write_text("job,cpus,mem\na,1,100\nb,0.5,300\n")
    return folder


@pytest.mark.slow
def test_cycles_are_timed_apart_from_the_events_around_them(tmp_path):
    without, beside = time_cycles(instance(tmp_path, 1000), 2000, 0, 100)
    assert 0 < without.seconds < without.with_events
    assert 0 < beside.seconds < beside.with_events


def test_a_cycle_that_places_less_than_its_window_gives_no_figure(tmp_path):
    with pytest.raises(BenchmarkError, match="did not place its whole window"):
        time_cycles(instance(tmp_path, 1), 1000, 0)


@pytest.mark.slow
def test_the_timed_pass_of_the_rebalancer_preempts():
    seconds, victims = time_rebalancer(300)
    assert seconds > 0
    assert victims > 0


def test_a_gang_is_timed_only_if_all_of_it_is_launched(tmp_path):
    assert min(time_gang(instance(tmp_path, 4), 20, unique=True)) > 0
    with pytest.raises(BenchmarkError, match="launched 0 tasks of 21"):
        time_gang(tmp_path, 21, unique=True)


@pytest.mark.slow
def test_a_cycle_with_teams_places_its_window_and_no_job_is_too_large_for_every_host(tmp_path):
    with (instance(tmp_path, 1000) / "jobs.csv").open("a") as jobs:
        jobs.write("huge,1001,1\n")
    [cycles] = time_teams(tmp_path, 1000, 100)
    assert 0 < cycles.seconds < cycles.with_events
