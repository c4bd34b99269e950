"""Small versions of loads that are hard on a scheduler, on default settings."""

from collections import Counter
from random import Random

import pytest

from placement import Constraint, Host, Job, Resources, Settings
from simulations.results.summary import summarise
from simulations.simulate import simulate
from simulations.traces.trace import Trace, TraceJob

HOUR = 3600


def hosts(count, cpus=8, gpus=0, prefix="h"):
    return [Host(f"{prefix}{n}", Resources.of(cpus, 4096 * cpus, 0, gpus)) for n in range(count)]


def job(name, user, submit, runtime, cpus=1, gpus=0, mem=0, **fields):
    size = Resources.of(cpus, mem or 1024 * cpus, 0, gpus)
    return TraceJob(Job(name, size, user, **fields), submit, runtime)


def stream(random, count, gap, users):
    return [
        job(f"s{n}", f"u{n % users}", 70 + n * gap, random.uniform(300, 900)) for n in range(count)
    ]


def run(jobs, cluster, **settings):
    trace = Trace("test", "csv", sorted(jobs, key=lambda entry: entry.submit))
    return simulate(trace, cluster, Settings(**settings))


def waits(result):
    return {stint.job.id: stint.start - stint.submit for stint in result.stints if stint.last}


@pytest.mark.parametrize("big", [{"cpus": 8}, {"exclusive": True}, {"gpus": 1}])
def test_a_head_that_waits_for_hours_idles_at_most_one_host(big):
    pinned = [(Constraint.parse(f"hostname=h{n}"),) for n in range(4)]
    long = [job(f"l{n}", "svc", 0, HOUR, 1, 1, constraints=pinned[n]) for n in range(4)]
    jobs = [*long, job("big", "svc", 60, 60, **big), *stream(Random(1), 40, 60, 3)]
    waited = waits(run(jobs, hosts(4, gpus=1)))
    assert waited.pop("big") < HOUR and max(waited.values()) < 5


def test_a_big_job_behind_a_gpu_head_does_not_starve():
    gpu_jobs = [job(f"g{n}", "ml", 0, 2 * HOUR, 2, 1) for n in range(2)]
    jobs = [*gpu_jobs, job("big", "bob", 1200, 600, 8), *stream(Random(1), 90, 60, 1)]
    assert waits(run(jobs, hosts(1) + hosts(1, 2, 1, "gpu")))["big"] < 2000


def test_a_newcomer_to_a_cluster_full_of_young_tasks_has_half_of_it_within_minutes():
    ann = [job(f"ann-{n}", "ann", 0, 4 * HOUR) for n in range(32)]
    bob = [job(f"bob-{n}", "bob", 120, 4 * HOUR) for n in range(32)]
    waited = waits(run(ann + bob, hosts(4)))
    assert sum(waited[each.job.id] < 120 for each in bob) == 16


def test_a_whole_host_job_starts_among_eight_users_streams_that_overfill_the_cluster():
    jobs = [*stream(Random(1), 240, 15, 8), job("big", "new", 1200, 600, 8)]
    assert waits(run(jobs, hosts(4)))["big"] < 1200  # The streams go on for twice as long.


def test_tasks_that_passed_it_stay_reclaimable_though_their_owners_usage_falls():
    jobs = [*stream(Random(1), 240, 30, 8), job("big", "new", 1200, 600, 8)]
    assert waits(run(jobs, hosts(2)))["big"] < 1500


def test_users_who_arrive_together_hardly_preempt_each_other():
    random = Random(1)
    jobs = [
        job(
            f"j{n}",
            f"u{n % 4}",
            0,
            random.uniform(100, 1000),
            random.uniform(0.1, 4),
            0,
            random.randrange(100, 16000),
        )
        for n in range(160)
    ]
    assert summarise(run(jobs, hosts(8, 16))).preemptions <= 24


def test_days_of_bursts_lose_little_work():
    random, jobs = Random(1), []
    while sum(each.runtime * each.job.resources.cpus for each in jobs) < 0.9 * 32_000 * 72 * HOUR:
        user, submit = f"u{min(5, int(random.expovariate(0.5)))}", random.uniform(0, 72 * HOUR)
        cpus, typical = random.choice([1, 1, 2, 4, 8]), min(8 * HOUR, random.lognormvariate(8.3, 1))
        for _ in range(random.choice([1, 1, 2, 5, 10])):
            jobs.append(
                job(f"j{len(jobs)}", user, submit, typical * random.uniform(0.7, 1.3), cpus)
            )
    result = run(jobs, hosts(4))
    assert 0 < summarise(result).wasted_fraction <= 0.05
    assert max(Counter(stint.job.id for stint in result.stints).values()) <= 5


def test_a_job_that_always_fails_is_not_tried_for_ever():
    doomed = job("j", "ann", 0, 1, max_attempts=10**9)._replace(fails=True)
    result = run([doomed], hosts(1))
    assert len(result.stints) == 100 and "tried 100 times" in result.warnings[0]
