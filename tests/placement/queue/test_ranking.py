import math
from random import Random

import pytest

from placement.actions import Refuse
from placement.events import JobsRecalled, PoolPaused, QuotaSet, ShareSet
from placement.model.units import DAY, HOUR
from placement.settings import Quota, Share
from tests.fixtures.cluster import Cluster, job, jobs_of


def queue(cluster, pool="default"):
    return [record.job.id for record in cluster.view.queue(pool, 1000)]


def test_with_no_shares_set_users_split_the_cluster_equally(cluster):
    cluster.submit(*jobs_of("alice", 20), *jobs_of("bob", 20), *jobs_of("carol", 2))
    cluster.add_host("a", 12)
    assert cluster.tasks_by_user() == {"alice": 5, "bob": 5, "carol": 2}


def test_shares_are_weights():
    cluster = Cluster(shares={"default": {"cpus": 1}, "alice": {"cpus": 3}})
    cluster.submit(*jobs_of("alice", 20), *jobs_of("bob", 20))
    cluster.add_host("a", 12)
    assert cluster.tasks_by_user() == {"alice": 9, "bob": 3}


def test_the_dominant_resource_counts(cluster):
    cluster.submit(*jobs_of("alice", 9, 3, mem=1), *jobs_of("bob", 9, 1, mem=4))
    cluster.add_host("a", 9, 18)
    assert cluster.tasks_by_user() == {"alice": 2, "bob": 3}


def test_a_share_set_while_running_reorders_the_queue():
    cluster = Cluster(shares={"default": {"cpus": 1}})
    cluster.submit(*jobs_of("alice", 2), *jobs_of("bob", 2))
    assert queue(cluster) == ["alice-0", "bob-0", "alice-1", "bob-1"]
    cluster.send(ShareSet("bob", Share(cpus=10)))
    assert queue(cluster) == ["alice-0", "bob-0", "bob-1", "alice-1"]


def test_each_pool_has_its_own_queue_and_shares():
    gpu_pool = {"dru_mode": "gpu", "shares": {"default": {"gpus": 1}, "bob": {"gpus": 3}}}
    cluster = Cluster(pools={"gpu": gpu_pool})
    gpu_jobs = jobs_of("alice", 9, gpus=1, pool="gpu") + jobs_of("bob", 9, 5, gpus=1, pool="gpu")
    cluster.submit(*gpu_jobs, job("plain", user="bob"))
    cluster.add_host("g", 100, gpus=4, pool="gpu")
    assert cluster.tasks_by_user("gpu") == {"alice": 1, "bob": 3}
    assert queue(cluster) == ["plain"] and cluster.pool().window == 1000


@pytest.mark.parametrize("ranking", ["dru", "fifo"])
@pytest.mark.parametrize("quota", [{"count": 2}, {"cpus": 4}, {"mem": 25}, {"gpus": 2}])
def test_a_quota_caps_live_tasks_until_one_ends(ranking, quota):
    cluster = Cluster(ranking=ranking, quotas={"alice": quota})
    cluster.add_host("a", 100, gpus=10)
    cluster.submit(*jobs_of("alice", 5, 2, mem=10, gpus=1), *jobs_of("bob", 3))
    assert cluster.tasks_by_user() == {"alice": 2, "bob": 3}
    assert cluster.pool().window == 1000 and not cluster.pool().backfilled
    cluster.finish("alice-0")
    assert {"alice-1", "alice-2"} < set(cluster.live()) and cluster.tasks_by_user()["alice"] == 2


def test_slices_of_gpus_count_against_a_gpu_quota_and_in_the_dru():
    cluster = Cluster(quotas={"ann": {"gpus": 2}})
    cluster.add_host("a", 100, scalars={"nvidia.com/gpu.shared": 4})
    cluster.submit(*jobs_of("ann", 3, scalars={"nvidia.com/gpu.shared": 1}))
    (ann,) = cluster.engine.view.users()
    assert (ann.tasks, ann.dru) == (2, 0.5)
    (pool,) = cluster.engine.view.pools(cluster.now)
    assert (pool.used.gpus, pool.size.gpus) == (2000, 4000)


def test_a_user_who_holds_all_slices_of_gpus_gives_some_up():
    cluster, one = Cluster(), {"nvidia.com/mig-1g.5gb": 1}
    cluster.add_host("plain", 100)
    cluster.add_host("sliced", 100, scalars={"nvidia.com/mig-1g.5gb": 4})
    cluster.submit(*jobs_of("ann", 4, scalars=one), *jobs_of("cat", 1))
    cluster.submit(*jobs_of("bob", 1, scalars=one))
    cluster.wait(300)
    assert cluster.tasks_by_user() == {"ann": 3, "bob": 1, "cat": 1}


def test_backfilled_tasks_count_against_the_quota():
    cluster = Cluster(ranking="fifo", quotas={"bob": {"count": 2}})
    cluster.add_host("a", 8)
    cluster.submit(job("early", 2), job("head", 8), *jobs_of("bob", 5))
    assert cluster.pool().backfilled == 2


def test_a_job_that_alone_exceeds_the_quota_is_refused():
    cluster = Cluster(quotas={"default": {"cpus": 4}})
    cluster.submit(job("fine", 4), job("greedy", 5))
    [refusal] = cluster.sent(Refuse)
    assert refusal.job_id == "greedy" and "quota" in refusal.reason and not cluster.records


@pytest.mark.parametrize("ranking", ["dru", "fifo"])
def test_a_job_over_quota_for_now_does_not_hide_smaller_ones(ranking):
    cluster = Cluster(ranking=ranking, quotas={"default": {"cpus": 4}}, window={"max": 1})
    cluster.add_host("a", 100)
    cluster.submit(job("first", 3), job("second", 3), job("small", 1))
    assert set(cluster.live()) == {"first", "small"}


def test_raising_a_quota_starts_what_it_held_back():
    cluster = Cluster(quotas={"default": {"count": 1}})
    cluster.add_host("a", 100)
    cluster.submit(*jobs_of("alice", 3))
    cluster.wait(100)
    cluster.send(QuotaSet("alice", Quota(count=3)))
    cluster.wait(2)
    assert len(cluster.live()) == 3


def held(**settings):
    """Nothing starts, so that the queue can be read."""
    cluster = Cluster(offers={"hold": 99 * DAY, "hold_for_head": 99 * DAY}, **settings)
    cluster.add_host("a", 100)
    cluster.send(PoolPaused("default"))
    return cluster


@pytest.mark.parametrize(("later", "first"), [(3 * HOUR - 301, "short"), (3 * HOUR - 299, "long")])
def test_a_short_job_passes_one_that_has_waited_less_than_three_times_the_difference(later, first):
    cluster = held()
    cluster.submit(job("long", user="ann", max_runtime=HOUR))
    cluster.wait(later)
    cluster.submit(job("short", user="bob", max_runtime=100))
    assert queue(cluster)[0] == first


def test_no_job_is_passed_for_its_length_after_a_day():
    cluster = held()
    cluster.submit(job("long", user="ann", max_runtime=30 * DAY))
    cluster.wait(DAY)
    cluster.submit(job("short", user="bob", max_runtime=1))
    assert queue(cluster) == ["long", "short"]


def test_a_users_only_job_is_not_penalised_for_its_size():
    cluster = held()
    cluster.submit(job("huge", 100, user="ann"), job("tiny", user="bob"))
    assert queue(cluster) == ["huge", "tiny"]


def test_priority_orders_one_users_jobs_and_passes_nobody_elses():
    cluster = held()
    cluster.submit(job("other", user="bob"), job("short", user="ann", max_runtime=1))
    cluster.submit(job("urgent", user="ann", priority=100))
    assert queue(cluster) == ["other", "urgent", "short"]


def test_an_old_backlog_has_at_most_two_days_of_credit():
    cluster = held(shares={"default": {"cpus": 1e9, "mem": 1e9}})
    cluster.submit(*jobs_of("ann", 2))
    cluster.wait(DAY)
    cluster.submit(job("newer", user="bob"))
    cluster.wait(9 * DAY)
    assert queue(cluster) == ["ann-0", "newer", "ann-1"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("head_start", "first"), [(0.32 * DAY, "new"), (0.33 * DAY, "old")])
def test_usage_is_remembered_with_a_half_life_of_a_day(restart, head_start, first):
    # A day at twice the share leaves a mean of 1, and a day later half of it: log2(1.25) days.
    cluster = held(shares={"default": {"cpus": 50}})
    cluster.send(PoolPaused("default", paused=False))
    cluster.submit(job("past", 100, user="ann"))
    cluster.wait(DAY)
    cluster.finish("past")
    cluster.send(PoolPaused("default"))
    cluster.wait(DAY - head_start)
    cluster.submit(job("old", user="ann", max_runtime=1))
    cluster.wait(head_start)
    if restart:
        cluster.restart(PoolPaused("default"), JobsRecalled((cluster.records["past"],)))
    cluster.submit(job("new", user="bob", max_runtime=1))
    assert queue(cluster)[0] == first


@pytest.mark.parametrize("seed", range(6))
def test_the_lazy_merge_of_many_users_equals_a_sort_from_scratch(seed):
    random, shares = Random(seed), {f"u{n}": 1 + n % 5 for n in range(40)}
    cluster = held(shares={user: {"cpus": cpus, "mem": 1e9} for user, cpus in shares.items()})
    for number in range(120):
        fields = {
            "priority": random.choice([1, 50, 50]),
            "max_runtime": random.choice([9, 9000, DAY]),
        }
        cluster.submit(
            job(f"j{number}", random.randint(1, 3), user=random.choice([*shares]), **fields)
        )
        cluster.wait(random.choice([0, 60, 600]))
    ranks = {}
    for user, share in shares.items():
        own = [r for r in cluster.records.values() if r.job.user == user]
        ahead, dues = 0, []
        for record in sorted(own, key=lambda r: (-r.job.priority, r.number)):
            one, dru = record.job, ahead / 1000 / share
            due = record.submitted_at + DAY * math.log2(1 + dru / 2) + min(3 * one.max_runtime, DAY)
            due = max([due, *(at + 1e-6 for priority, at in dues if priority > one.priority)])
            dues.append((one.priority, due))
            ranks[one.id], ahead = (dru >= 1, due, record.number), ahead + one.resources.cpus
    assert queue(cluster) == sorted(ranks, key=ranks.get)
