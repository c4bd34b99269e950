from functools import partial

import pytest

from placement.model.constraints import Constraint, Group, GroupRule
from placement.settings import Settings
from simulations.capacity import search
from simulations.capacity.shapes import model_host, resized
from simulations.results.summary import summarise
from simulations.simulate import simulate
from simulations.workloads import generate_hosts, generate_jobs
from tests.fixtures.traces import entry, host, trace_of

TARGET = 300
both_ways = pytest.mark.parametrize("simulating", [True, False], ids=["simulated", "estimated"])


def advice_for(jobs, hosts=None, settings=None, simulating=True):
    play = partial(simulate, settings=Settings.model_validate(settings or {}), instant=True)
    run = play(trace_of(jobs), hosts or [host()])
    return search.advise(run, TARGET, play if simulating else None)


def burst(count, prefix="j", **fields):
    return [entry(f"{prefix}{n}", 0, 3600, **{"cpus": 4, **fields}) for n in range(count)]


@both_ways
def test_a_steady_overload_needs_only_the_hosts_that_match_its_rate(simulating):
    jobs = [entry(f"j{n}", 200 * n, 600, cpus=4) for n in range(40)]
    [advice] = advice_for(jobs, simulating=simulating)
    assert (advice.add_hosts, advice.like, advice.estimated) == (2, "h", not simulating)
    assert ("This is an estimate" in advice.reason) == (not simulating)
    assert [trial.add_hosts for trial in advice.trials] == [0, 1, 2]


@both_ways
@pytest.mark.parametrize(
    ("jobs", "settings", "cause", "words"),
    [
        (
            [entry(f"j{n}", 0, 600, after=(f"j{n - 1}",) * bool(n)) for n in range(6)],
            {},
            "dependency",
            "wait for each other",
        ),
        (burst(4, user="ann"), {"quotas": {"ann": {"count": 1}}}, "quota", "the quota of ann"),
        (burst(4, group=Group("g", max_running=1)), {}, "group cap", "cap on a group"),
        (burst(4, constraints=(Constraint.parse("hostname=h"),)), {}, "constraint", "a constraint"),
        (burst(1, fails=True, max_attempts=2), {}, "retries", "earlier attempts"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_cause_that_hosts_do_not_mend_is_named(jobs, settings, cause, words, simulating):
    [advice] = advice_for(jobs, settings=settings, simulating=simulating)
    assert (advice.add_hosts, advice.cause) == (0, cause)
    assert advice.reason.startswith("More hosts would not help")
    assert words in advice.reason


@pytest.mark.parametrize("tie", ["chain", "quota"])
def test_an_estimate_does_not_blame_hosts_for_delays_that_add_up(tie):
    after = [(f"j{n - 1}",) if n and tie == "chain" else () for n in range(300)]
    jobs = [entry(f"j{n}", 0, 2, after=after[n]) for n in range(300)]
    settings = Settings(quotas={"default": {"count": 1}} if tie == "quota" else {})
    [advice] = search.advise(simulate(trace_of(jobs), [host()], settings), 10, None)
    assert (advice.add_hosts, advice.cause) == (0, tie.replace("chain", "dependency"))


def test_hosts_are_advised_for_the_part_of_the_wait_that_a_quota_does_not_cause():
    [advice] = advice_for(burst(6, user="ann"), settings={"quotas": {"ann": {"count": 3}}})
    assert (advice.add_hosts, advice.cause, advice.trials[-1].mean_wait) == (2, "quota", 1800)


@both_ways
def test_the_shape_is_one_that_the_waiting_jobs_can_use(simulating):
    hosts = [host("plain", cpus=64), host("twin", cpus=64), host("gpu", gpus=2)]
    [advice] = advice_for(burst(6, cpus=1, gpus=1), hosts, simulating=simulating)
    assert (advice.add_hosts, advice.like) == (2, "gpu")


def test_the_shape_that_takes_fewest_hosts_comes_before_the_others():
    [advice] = advice_for(burst(7), [host("small"), host("large", cpus=8)])
    assert (advice.add_hosts, advice.like) == (2, "large")
    assert [(other.add_hosts, other.like) for other in advice.alternatives] == [(4, "small")]


def test_a_group_that_keeps_to_one_rack_gets_hosts_in_that_rack():
    hosts = [host("first", cpus=8, rack="a"), host("second", rack="b")]
    group = Group("g", GroupRule.SAME, "rack")
    founder = burst(1, "founder", group=group, constraints=(Constraint.parse("rack=b"),))
    [advice] = advice_for(
        [*founder, *(job._replace(submit=1) for job in burst(2, group=group))], hosts
    )
    assert (advice.like, advice.add_hosts, advice.cause) == ("second", 2, None)


@both_ways
def test_a_gang_wider_than_the_cluster_gets_the_hosts_that_place_it(simulating):
    [advice] = advice_for([entry("one"), *burst(1, gang=5)], simulating=simulating)
    assert advice.add_hosts in ((4,) if simulating else (4, 5))
    assert "1 more job can then be placed" in advice.reason


def test_each_pool_has_its_own_answer():
    hosts = [*(host(f"a{n}", pool="a") for n in range(4)), host("b", pool="b"), host(pool="unused")]
    jobs = burst(2, "a", pool="a") + burst(3, "b", pool="b") + burst(2, "c", pool="empty")
    assert [(one.pool, one.add_hosts, one.spare_hosts) for one in advice_for(jobs, hosts)] == [
        ("a", 0, 2),
        ("b", 2, 0),
        ("empty", 2, 0),
        ("unused", 0, 1),
    ]


def test_a_pool_that_waits_for_another_is_not_sold_hosts():
    jobs = [*burst(1, "a", pool="a"), *burst(1, "b", pool="b", after=("a0",))]
    _, second = advice_for(jobs, [host("a", pool="a"), host("b", pool="b")])
    assert (second.add_hosts, second.cause, second.estimated) == (0, "dependency", False)


def test_jobs_that_fit_no_shape_ask_for_a_larger_host_and_not_for_more():
    [advice] = advice_for([entry("fits"), *burst(3, cpus=64)])
    assert advice.add_hosts == 0
    assert "3 jobs that could not be placed: it takes a larger host, with 64 cpus" in advice.reason


@pytest.mark.parametrize(("budget", "most_runs"), [(4 * 31, 0), (5 * 31, 5)])
def test_the_quick_search_keeps_to_its_budget(monkeypatch, budget, most_runs):
    monkeypatch.setattr(search, "BUDGET", budget)
    play, runs = partial(simulate, settings=Settings(), instant=True), []
    run = play(trace_of(burst(30)), [host()])
    [advice] = search.advise(run, TARGET, lambda *given: runs.append(1) or play(*given))
    assert len(runs) <= most_runs
    assert advice.estimated == (not runs)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_the_advised_hosts_meet_the_target_and_one_fewer_does_not(seed):
    hosts = generate_hosts(2 + seed % 2, seed, gpu_share=0.3 * (seed % 2))
    trace = trace_of(generate_jobs(120, hosts, users=4, load=4 + seed / 4, seed=seed))
    play = partial(simulate, settings=Settings())
    [advice] = search.advise(play(trace, hosts), 60, play)
    assert (advice.add_hosts > 0, advice.estimated) == (True, False)
    model = model_host(hosts, advice.like)
    fewer, advised = (
        summarise(play(trace, resized(hosts, more, model, "pool"))).mean_wait
        for more in (advice.add_hosts - 1, advice.add_hosts)
    )
    assert advised <= 60 < fewer
