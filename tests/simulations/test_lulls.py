from random import Random

import pytest

from placement.engine import Engine
from simulations.settings import Latency, SimulationSettings
from tests.fixtures.traces import busy_entries, entry, host, simulated


@pytest.fixture
def events(monkeypatch):
    """Every event that an engine handles."""
    seen, handle = [], Engine.handle

    def counted(self, event, now):
        seen.append(event)
        return handle(self, event, now)

    monkeypatch.setattr(Engine, "handle", counted)
    return seen


@pytest.mark.parametrize("seed", range(10))
def test_skipping_lulls_changes_nothing_that_happens(seed, events):
    settings = {
        "policy": ("window", "lookahead", "easy", "greedy", "fcfs")[seed % 5],
        "offers": {"hold": (15, 4, 40)[seed % 3], "refuse": (1, 30)[seed % 4 == 3]},
    }
    hosts = [host("a"), host("b", cpus=3), host("c", cpus=6, mem=3000)]
    simulation = SimulationSettings(latency=Latency(offer=(1, 0, 0.25, 7)[seed % 4]))
    jobs = [*busy_entries(seed, 20), entry("wide", cpus=99)]

    def run(skip):
        events.clear()
        done = simulated(
            jobs, hosts, settings, simulation=simulation, skip_lulls=skip, validate=False
        )
        return len(events), [(s.job.id, s.attempt.host, round(s.start, 6)) for s in done.stints]

    (fewer, skipping), (more, plodding) = run(True), run(False)
    assert skipping == plodding
    assert fewer < more


def starts(jobs, hosts, skip):
    done = simulated(jobs, hosts, skip_lulls=skip, validate=False)
    return [(s.job.id, s.attempt.host, round(s.start, 6)) for s in done.stints]


@pytest.mark.parametrize("seed", range(3))
def test_an_offer_that_a_revive_brings_between_two_ticks_is_not_taken_for_a_whole_round(seed):
    random, jobs = Random(seed), []
    for burst in range(12):
        at = burst * 4000 + round(random.random(), 2)
        jobs += [entry(f"j{burst}-{n}", at, random.uniform(300, 900), cpus=3) for n in range(3)]
        jobs.append(entry(f"late{burst}", at + random.uniform(100, 280), 5))
    hosts = [host("a"), host("b", cpus=1), host("c")]
    jobs.sort(key=lambda job: job.submit)
    assert starts(jobs, hosts, True) == starts(jobs, hosts, False)


@pytest.mark.parametrize("instant", [True, False])
@pytest.mark.parametrize("policy", ["window", "lookahead"])
def test_a_thousand_times_the_simulated_time_takes_hardly_more_events(instant, policy, events):
    def cost(seconds):
        events.clear()
        jobs = [
            entry("long", 0, seconds, cpus=3, user="a"),
            entry("head", 1, cpus=4, user="b"),
            entry("behind", 2, seconds, cpus=2, user="c"),
            entry("wide", 3, cpus=99),
        ]
        hosts = [host("a"), host("b", cpus=1)]
        run = simulated(jobs, hosts, {"policy": policy}, instant=instant)
        assert list(run.unplaceable) == ["wide"]
        return len(events)

    assert cost(1e8) < 1.5 * cost(1e5)
