from dataclasses import replace
from random import Random

import pytest

from placement.errors import InputError
from placement.events import ExtenderAnswered
from placement.model.constraints import Constraint
from placement.model.lifecycle import JobState
from simulations.faults.audit import is_feasible
from simulations.faults.plan import draw_plan
from simulations.results.summary import summarise
from simulations.settings import Faults, Latency, SimulationSettings
from simulations.simulate import simulate
from tests.fixtures.traces import busy_entries, entry, host, simulated, starts, trace_of

YEAR = 365 * 86400


def test_instantly_a_job_starts_the_moment_that_there_is_room():
    jobs = [entry("a", 5, 100, cpus=4), entry("b", 6, 50, cpus=4), entry("c", 155, 0, cpus=4)]
    run = simulated(jobs, instant=True)
    assert starts(run) == {"a": 5, "b": 105, "c": 155}
    assert (run.start, run.end) == (5, 155)


def test_instant_reaches_a_pool_that_sets_its_own_interval():
    jobs = [entry("a", 0, pool="p"), entry("b", 1, pool="p")]
    settings = {"pools": {"p": {"cycle": {"interval": 60}}}}
    assert starts(simulated(jobs, [host(pool="p")], settings, instant=True)) == {"a": 0, "b": 1}


def test_all_ends_of_an_instant_are_in_before_its_cycle():
    small = [entry(f"s{n}", 0, 10, cpus=2) for n in range(2)]
    run = simulated([*small, entry("big", 1, cpus=4), entry("late", 10, cpus=2)], instant=True)
    assert (starts(run)["big"], starts(run)["late"]) == (10, 20)


def test_a_job_waits_for_the_allocation_tick_and_then_for_its_launch():
    slow = SimulationSettings(latency=Latency(offer=5, launch=2))
    run = simulated([entry("a", 0, 11, cpus=4), entry("b", 0, cpus=4)], simulation=slow)
    assert starts(run) == {"a": 2, "b": 17}


@pytest.mark.parametrize("instant", [True, False])
def test_a_job_that_ends_exactly_at_its_limit_has_finished(instant):
    run = simulated([entry("a", 0.1, 30.7, max_runtime=30.7)], instant=instant)
    assert run.records["a"].state is JobState.SUCCEEDED


def test_a_failing_job_spends_its_attempts():
    run = simulated([entry("a", fails=True, max_attempts=3)])
    assert [stint.attempt.outcome for stint in run.stints] == ["failed"] * 3
    assert (summarise(run).finished, summarise(run).failed) == (0, 1)


@pytest.mark.parametrize("instant", [True, False])
def test_jobs_that_can_never_run_get_reasons_and_the_run_ends(instant):
    jobs = [
        entry("wide", cpus=64),
        entry("picky", constraints=(Constraint.parse("rack=r9"),)),
        entry("elsewhere", pool="nowhere"),
        entry("dependent", after=("wide",)),
        entry("fine", 100 * YEAR),
    ]
    run = simulated(jobs, instant=instant)
    assert list(starts(run)) == ["fine"]
    assert list(run.unplaceable) == ["wide", "picky", "elsewhere", "dependent"]
    for reason, word in zip(
        run.unplaceable.values(), ["64 cpus", "rack", "nowhere", "wide"], strict=True
    ):
        assert reason.count(word) == 1
    assert run.counters.flush_rescues == 0


def test_a_job_refused_by_quota_takes_only_its_dependants_with_it():
    jobs = [
        entry("before", after=("sibling",)),
        entry("greedy", cpus=3),
        entry("sibling"),
        entry("child", 5, after=("greedy",)),
    ]
    run = simulated(jobs, settings={"quotas": {"default": {"cpus": 2}}})
    assert set(starts(run)) == {"before", "sibling"}
    assert list(run.unplaceable) == ["greedy", "child"]
    assert "quota" in run.unplaceable["greedy"]
    assert run.records["child"].state is JobState.FAILED


def test_a_job_whose_prerequisite_failed_is_told_apart_from_one_that_ran_and_failed():
    run = simulated([entry("a", fails=True), entry("b", after=("a",))])
    assert run.unplaceable == {"b": "It never ran, because job a, which it waited for, failed."}
    assert (summarise(run).failed, summarise(run).unplaceable) == (1, 1)


def test_a_prerequisite_that_ended_long_ago_still_counts():
    assert "b" in starts(simulated([entry("a", 0, 1), entry("b", 1000, after=("a",))]))


@pytest.mark.parametrize("name", ["team/job 1", "a\\b", "é" * 300])
def test_a_name_that_mesos_would_refuse_still_runs(name):
    run = simulated([entry(name), entry("next", after=(name,))])
    assert list(starts(run)) == [name, "next"]


def test_failed_launches_are_made_good_and_follow_the_seed():
    flaky = SimulationSettings(faults=Faults(launch_failure=0.5))
    first, again, other = (
        summarise(simulated(busy_entries(1, 20), simulation=flaky, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert (first.finished, first.refused_tasks) == (20, 0)
    assert first.launch_failures >= 5


@pytest.mark.parametrize("seed", range(12))
def test_under_any_rules_a_job_that_suits_a_host_runs_and_the_flush_rescues_none(seed):
    plan = draw_plan(Random(seed))
    plan = replace(plan, settings=plan.settings.model_copy(update={"extenders": ()}))
    jobs = [row._replace(runtime=min(row.runtime, 20)) for row in plan.jobs.values()]
    simulation = SimulationSettings(latency=plan.latency, faults=Faults(launch_failure=0.1))
    options = {"simulation": simulation, "instant": seed % 2, "validate": True}
    run = simulate(trace_of(jobs), plan.hosts, plan.settings, **options)
    assert (run.counters.flush_rescues, run.refused_tasks) == (0, 0)
    for job_id, reason in run.unplaceable.items():
        job = plan.jobs[job_id].job
        capped = "quota" in reason or (not job.borrow and "guarantee" in reason)
        assert job.after or capped or not is_feasible(plan, job), reason


def test_extenders_are_asked_through_the_callable():
    def only_the_second(call):
        return ExtenderAnswered(call.id, passed=frozenset({"second"}))

    settings = {"extenders": [{"url_prefix": "http://127.0.0.1", "filter_verb": "filter"}]}
    hosts = [host("first"), host("second")]
    run = simulated([entry("a"), entry("b", 3)], hosts, settings, ask_extender=only_the_second)
    assert [stint.attempt.host for stint in run.stints] == ["second", "second"]


def test_a_run_ends_although_an_extender_always_fails():
    settings = {"extenders": [{"url_prefix": "http://127.0.0.1", "filter_verb": "filter"}]}
    run = simulated(
        [entry("a")], None, settings, ask_extender=lambda call: ExtenderAnswered(call.id, "down")
    )
    assert "down" in run.unplaceable["a"]


@pytest.mark.parametrize(
    ("jobs", "hosts", "message"),
    [
        ([], [host()], "no job"),
        ([entry("a"), entry("a")], [host()], "job a appears more than once"),
        ([entry("a")], [host(), host()], "h appears more than once"),
    ],
)
def test_bad_input_is_refused(jobs, hosts, message):
    with pytest.raises(InputError, match=message):
        simulated(jobs, hosts)
