from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.actions import Refuse
from placement.events import KillRequested, QuotaSet, ShareSet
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
    assert queue(cluster) == ["bob-0", "bob-1", "alice-0", "alice-1"]


def test_each_pool_has_its_own_queue_and_shares():
    gpu_pool = {"dru_mode": "gpu", "shares": {"default": {"gpus": 1}, "bob": {"gpus": 3}}}
    cluster = Cluster(pools={"gpu": gpu_pool})
    gpu_jobs = jobs_of("alice", 9, gpus=1, pool="gpu") + jobs_of("bob", 9, 5, gpus=1, pool="gpu")
    cluster.submit(*gpu_jobs, job("plain", user="bob"))
    cluster.add_host("g", 100, gpus=4, pool="gpu")
    assert cluster.tasks_by_user("gpu") == {"alice": 1, "bob": 3}
    assert queue(cluster) == ["plain"] and cluster.pool().window == 1000


@settings(max_examples=60)
@given(
    specs=st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(1, 4), st.integers(1, 4), st.integers(1, 3)),
        min_size=1,
        max_size=20,
    ),
    kills=st.sets(st.integers(0, 19)),
)
def test_the_kept_ranking_equals_one_sorted_from_scratch(specs, kills):
    shares = {"a": (4, 8), "b": (8, 2), "c": (16, 16)}
    cluster = Cluster(shares={user: {"cpus": c, "mem": m} for user, (c, m) in shares.items()})
    cluster.add_host("h", 8, 8)
    for number, (user, cpus, mem, priority) in enumerate(specs):
        cluster.submit(job(str(number), cpus, mem, user=user, priority=priority))
    for number in sorted(kills):
        cluster.send(KillRequested(str(number)))
        cluster.settle()

    scored = []
    for user, (share_cpus, share_mem) in shares.items():
        own = [r for r in cluster.records.values() if r.job.user == user and not r.settled]
        cpus = mem = 0
        for r in sorted(own, key=lambda r: (-r.job.priority, r.state != "running", r.number)):
            cpus, mem = cpus + r.job.resources.cpus, mem + r.job.resources.mem
            if r.state == "waiting":
                dru = max(Fraction(cpus, share_cpus), Fraction(mem, share_mem))
                scored.append((dru, r.number, r.job.id))
    assert queue(cluster) == [job_id for *_, job_id in sorted(scored)]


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
