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


def advice_for(jobs, hosts=None, settings=None, target=TARGET, **how):
    settings = Settings.model_validate(settings or {})
    play = partial(simulate, trace_of(jobs), settings=settings, instant=True)
    return search.advise(play(hosts or [host()]), target, search.Search(play, **how))


def burst(count, prefix="j", **fields):
    return [entry(f"{prefix}{n}", 0, 3600, **{"cpus": 4, **fields}) for n in range(count)]


def test_a_steady_overload_needs_only_the_hosts_that_match_its_rate():
    jobs = [entry(f"j{n}", 200 * n, 600, cpus=4) for n in range(40)]
    [advice] = advice_for(jobs)
    assert (advice.add_hosts, advice.like) == (2, "h")
    assert [trial.add_hosts for trial in advice.trials] == [0, 1, 2]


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
        (burst(4, team="a"), {"teams": {"a": {"quota": {"count": 1}}}}, "quota", "of team a"),
        (burst(4, group=Group("g", max_running=1)), {}, "group cap", "cap on a group"),
        (burst(4, constraints=(Constraint.parse("hostname=h"),)), {}, "constraint", "a constraint"),
        (burst(1, fails=True, max_attempts=2), {}, "retries", "earlier attempts"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_cause_that_hosts_do_not_mend_is_named(jobs, settings, cause, words):
    [advice] = advice_for(jobs, settings=settings)
    assert (advice.add_hosts, advice.cause) == (0, cause)
    assert advice.reason.startswith("More hosts would not help")
    assert words in advice.reason


def test_jobs_that_are_released_together_are_not_blamed_on_what_released_them():
    later = [entry(f"j{n}", 10 * n, 9, cpus=4, after=("first",)) for n in range(1, 21)]
    [advice] = advice_for([entry("first", 0, 200), *later], target=96)
    assert (advice.add_hosts, advice.cause) == (9, None)  # 1,900 s for the first, and 90 for room.


def test_hosts_are_advised_for_the_part_of_the_wait_that_a_quota_does_not_cause():
    [advice] = advice_for(burst(6, user="ann"), settings={"quotas": {"ann": {"count": 3}}})
    assert (advice.add_hosts, advice.cause, advice.trials[-1].mean_wait) == (2, "quota", 1800)


def test_the_shape_is_one_that_the_waiting_jobs_can_use():
    hosts = [host("plain", cpus=64), host("twin", cpus=64), host("gpu", gpus=2)]
    [advice] = advice_for(burst(6, cpus=1, gpus=1), hosts)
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


def test_a_gang_wider_than_the_cluster_gets_the_hosts_that_place_it():
    [advice] = advice_for([entry("one"), *burst(1, gang=5)])
    assert advice.add_hosts == 4
    assert [trial.add_hosts for trial in advice.trials] == [0, 4]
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


def test_hosts_that_could_go_are_of_the_partition_of_the_one_that_is_named():
    hosts = [host(name, partition=name[0]) for name in ("a", "b1", "b2", "b3", "c")]
    jobs = [entry(name, constraints=(Constraint.parse(f"partition={name}"),)) for name in "abc"]
    [advice] = advice_for(jobs, hosts)
    assert (advice.spare_hosts, advice.like) == (2, "b1")
    assert [one.name for one in resized(hosts, -2, hosts[1], "pool")] == ["a", "b1", "c"]


def test_every_host_of_a_size_could_go_if_the_others_are_enough():
    [advice] = advice_for(burst(2), [host("a"), host("b"), host("large", cpus=8)])
    assert (advice.spare_hosts, advice.like) == (2, "a")


def test_a_pool_that_waits_for_another_is_not_sold_hosts():
    jobs = [*burst(1, "a", pool="a"), *burst(1, "b", pool="b", after=("a0",))]
    _, second = advice_for(jobs, [host("a", pool="a"), host("b", pool="b")])
    assert (second.add_hosts, second.cause) == (0, "dependency")


def test_a_larger_host_holds_every_job_that_it_is_advised_for():
    [advice] = advice_for([entry("fits"), *burst(2, cpus=64), entry("deep", mem=8192, gpus=1)])
    assert advice.add_hosts == 0
    assert "3 jobs that could not be placed" in advice.reason
    assert "a larger host, with 64 cpus, 8 GB and 1 gpu" in advice.reason


@pytest.mark.parametrize("jobs", [burst(30), burst(1, gang=30)], ids=["jobs", "members"])
def test_a_large_trace_gets_no_number_until_the_full_search_is_asked_for(monkeypatch, jobs):
    monkeypatch.setattr(search, "QUICK_SIZE", 30)
    [advice] = advice_for(jobs, announce=pytest.fail)
    assert (advice.add_hosts, advice.spare_hosts) == (None, None)
    assert advice.reason.endswith("give --capacity full.")
    assert advice_for(jobs, full=True)[0].add_hosts == (29 if len(jobs) == 1 else 27)


def test_more_cores_take_fewer_rounds_to_the_same_advice():
    def advice_and_rounds(workers):
        rounds = []
        found = advice_for(
            burst(30), workers=workers, announce=lambda sizes: rounds.append(sizes) or print
        )
        return found, len(rounds)

    (alone, slowly), (together, quickly) = map(advice_and_rounds, (1, 3))
    assert alone == together
    assert quickly < slowly


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_the_advised_hosts_meet_the_target_and_one_fewer_does_not(seed):
    hosts = generate_hosts(2 + seed % 2, seed, gpu_share=0.3 * (seed % 2))
    trace = trace_of(generate_jobs(120, hosts, users=4, load=4 + seed / 4, seed=seed))
    play = partial(simulate, trace, settings=Settings())
    [advice] = search.advise(play(hosts), 60, search.Search(play))
    assert advice.add_hosts > 0
    model = model_host(hosts, advice.like)
    fewer, advised = (
        summarise(play(resized(hosts, more, model, "pool"))).mean_wait
        for more in (advice.add_hosts - 1, advice.add_hosts)
    )
    assert advised <= 60 < fewer
