import pytest

from placement.model.hosts import Host
from placement.model.resources import Resources
from placement.settings import Settings
from simulations.results.summary import summarise
from simulations.settings import SimulationSettings
from simulations.simulate import simulate
from simulations.traces.trace import Trace, TraceJob
from tests.fixtures.cluster import job

HOSTS = [Host("n", Resources.of(4, 1000))]


def run(*jobs, least=0, most=8, hosts=HOSTS, **settings):
    """Each job comes with its time of submission and its run time. A host takes 300 s."""
    trace = Trace(
        "t", "csv", [TraceJob(each, submit, runtime, False) for each, submit, runtime in jobs]
    )
    scaling = {"autoscale": {"min": least, "max": most}, "latency": {"host": 300}}
    simulation = SimulationSettings.model_validate(scaling)
    return summarise(
        simulate(trace, hosts, Settings(**settings), simulation=simulation, validate=True)
    )


def test_a_gang_waits_for_its_hosts_which_go_once_they_have_been_idle():
    summary = run((job("gang", 4, gang=3), 0, 3300), (job("next day"), 86400, 3300))
    assert summary.mean_wait == pytest.approx(300, abs=15)
    assert summary.host_hours == pytest.approx(3 * (1 + 1 / 6) + 1, abs=0.05)


def test_no_host_is_bought_for_a_job_that_starts_sooner_without():
    summary = run(*[(job(name, 4, max_runtime=200), 0, 180) for name in "ab"], least=1)
    assert summary.host_hours == pytest.approx(summary.makespan / 3600, abs=0.001)


def test_a_quota_and_the_maximum_each_bound_the_hosts():
    jobs = [(job(f"j{number}", 4), 0, 3600) for number in range(6)]
    for summary in (run(*jobs, most=2), run(*jobs, quotas={"nobody": {"cpus": 8}})):
        assert summary.finished == 6
        assert summary.host_hours == pytest.approx(2 * summary.makespan / 3600, rel=0.01)


def test_a_gang_too_large_for_the_maximum_buys_nothing_and_is_reported():
    summary = run((job("gang", 4, gang=9), 0, 60))
    assert (summary.unplaceable, summary.host_hours) == (1, 0)


@pytest.mark.parametrize(
    ("attribute", "wish"),
    [
        ("pool", lambda name: {"pool": name}),
        ("partition", lambda name: {"where": f"partition={name}"}),
        ("model", lambda name: {"where": f"model={name}"}),
    ],
)
def test_hosts_of_the_same_size_that_jobs_tell_apart_stay(attribute, wish):
    hosts = [HOSTS[0]._replace(name=name, attributes=((attribute, name),)) for name in "ab"]
    assert run(*((job(name, **wish(name)), 0, 60) for name in "ab"), hosts=hosts).finished == 2
