"""What sharing a cluster promises, over generated clusters and workloads."""

import random
from collections import Counter
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from placement.actions import Kill, Save
from placement.model.resources import MILLI, total
from tests.fixtures.cluster import Cluster, job

USERS = ("alice", "bob", "carol", "dave")

policies = st.sampled_from(["window", "lookahead"])
host_sizes = st.lists(st.sampled_from([4, 6, 8]), min_size=1, max_size=3)
share_sizes = st.fixed_dictionaries(dict.fromkeys(USERS, st.integers(1, 8)))
waves = st.lists(
    st.tuples(
        st.sampled_from(USERS),
        st.lists(
            st.tuples(st.integers(1, 4), st.sampled_from([10, 50, 90])), min_size=1, max_size=8
        ),
        st.sampled_from([0, 20, 100]),
    ),
    min_size=2,
    max_size=5,
)


def play(policy, hosts, shares, waves):
    """Jobs that never end arrive in waves."""
    cluster = Cluster(
        policy=policy,
        shares={user: {"cpus": cpus, "mem": "1T"} for user, cpus in (shares or {}).items()},
        offers={"hold": 600, "hold_for_head": 600},
    )
    for number, cpus in enumerate(hosts):
        cluster.add_host(f"h{number}", cpus)
    ids = count()
    for user, jobs, pause in waves:
        cluster.submit(*(job(f"j{next(ids)}", c, user=user, priority=p) for c, p in jobs))
        cluster.wait(pause)
    return cluster


@settings(max_examples=60)
@given(policies, host_sizes, st.none() | share_sizes, waves)
def test_steady_demand_settles_with_no_job_killed_back_and_forth(policy, hosts, shares, waves):
    cluster = play(policy, hosts, shares, waves)
    cluster.wait(3600)
    kills = len(cluster.sent(Kill))
    cluster.wait(3600)
    assert len(cluster.sent(Kill)) == kills

    records = cluster.records.values()
    pairs = Counter((r.job.id, a.stop.for_job) for r in records for a in r.attempts if a.stop)
    assert not [(victim, claimant) for victim, claimant in pairs if (claimant, victim) in pairs]


@settings(max_examples=60)
@given(policies, host_sizes, share_sizes, waves)
def test_a_task_under_its_owners_share_is_never_preempted_unless_backfilled(
    policy, hosts, shares, waves
):
    cluster = play(policy, hosts, shares, waves)
    cluster.wait(1800)
    undisturbed = {}
    for save in cluster.sent(Save):
        user, attempt = save.record.job.user, save.record.live_attempt
        usage = total(other.resources for other in undisturbed.values() if other.user == user)
        was_running = undisturbed.pop(save.record.job.id, None)
        if attempt and attempt.stop is None:
            undisturbed[save.record.job.id] = save.record.job
        elif attempt and was_running:
            assert (
                attempt.flagged
                or attempt.stop.for_user == user
                or usage.cpus > shares[user] * MILLI
            )


@settings(max_examples=12)
@given(policies, host_sizes, st.integers(2, 8), st.booleans(), st.integers(0, 1000))
def test_a_big_job_starts_in_bounded_time_among_endless_small_ones_and_finishes(
    policy, hosts, users, limited, seed
):
    chance, ids, runtimes = random.Random(seed), count(), {"big": 300}
    cluster = Cluster(policy=policy)
    for number, cpus in enumerate(hosts):
        cluster.add_host(f"h{number}", cpus)

    def step():
        for name in cluster.live():
            if cluster.now >= cluster.attempt(name).launched_at + runtimes[name]:
                cluster.finish(name)
        waiting = Counter(each.user for each in cluster.view.waiting())
        for user in (f"user-{n}" for n in range(users)):
            for _ in range(3 - waiting[user]):
                runtimes[name := f"small-{next(ids)}"] = chance.choice([60, 90, 150, 240])
                cluster.submit(job(name, user=user, max_runtime=300 if limited else None))
        cluster.wait(30)

    for _ in range(4):
        step()
    cluster.submit(job("big", max(hosts), user="newcomer", expected_runtime=300))
    # What its length costs it in the rank, then the longest task, then its own run.
    deadline = cluster.now + 3 * 300 + 240 + 300 + 60
    while cluster.state("big") != "succeeded":
        assert cluster.now < deadline
        step()
    assert len(cluster.outcomes("big")) == 1


@settings(max_examples=30)
@given(policies, st.sampled_from(["dru", "fifo"]), host_sizes, st.integers(1, 16))
def test_a_head_that_needs_a_gpu_idles_no_other_host(policy, ranking, hosts, window):
    cluster = Cluster(policy=policy, ranking=ranking, window={"max": window + 1})
    cluster.add_host("gpu", 1, gpus=1)
    cluster.submit(job("early", gpus=1), job("head", gpus=1))
    for number, cpus in enumerate(hosts):
        cluster.add_host(f"h{number}", cpus)
    for number in range(sum(hosts)):
        cluster.submit(job(f"small-{number}"))
    cluster.wait(2)
    assert cluster.pool().head == "head" and cluster.pool().window < window + 1
    assert len(cluster.live()) == 1 + sum(hosts)
