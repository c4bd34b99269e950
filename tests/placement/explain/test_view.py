"""The snapshots that the API and the dashboard are made from."""

import pytest

from placement.model.constraints import Group
from placement.model.resources import Resources
from placement.settings import Quota, Share
from tests.fixtures.cluster import Cluster, job


@pytest.fixture
def busy():
    """A job in each place."""
    cluster = Cluster(
        shares={"ben": {"cpus": 8}},
        quotas={"ann": {"count": 2}},
        pools={"other": {"quotas": {"ann": {"count": 9}}}},
    )
    cluster.add_host("h", 4, 1000)
    cluster.submit(job("running", 2, user="ann"), job("retrying", user="ann", max_attempts=2))
    cluster.submit(job("head", 4, user="ben"), job("parked", 64, user="ben"))
    cluster.wait(5)
    cluster.fail("retrying")
    cluster.submit(job("backfilled", user="ann"), job("over-quota", user="ann"))
    cluster.submit(job("blocked", user="ben", after=("head",)))
    return cluster


def test_a_pool_counts_its_jobs_by_place_and_its_resources_by_use(busy):
    pool = busy.pool()
    counts = (pool.running, pool.backfilled, pool.queued, pool.backing_off, pool.parked)
    assert (counts, pool.over_quota) == ((1, 1, 1, 1, 2), 1)
    assert (pool.head, pool.head_wait) == ("head", 5)
    assert pool.head_waits_for == "4 cpus and 1 MB on one host"
    assert (pool.hosts, pool.size, pool.used) == (1, Resources.of(4, 1000), Resources.of(3, 2))
    assert pool.offered == pool.size.minus(pool.used)


def test_the_queue_holds_backfilled_jobs_and_none_that_is_set_aside(busy):
    assert [record.job.id for record in busy.view.queue("default", 9)] == ["head", "backfilled"]
    assert len(busy.view.queue("default", 1)) == 1
    waiting = {one.id for one in busy.view.waiting("default")}
    assert waiting == {"retrying", "head", "parked", "over-quota", "blocked"}
    assert busy.view.queue("other", 9) == busy.view.waiting("other") == []


def test_a_user_is_shown_with_the_share_in_force(busy):
    ann, ben = busy.view.users()
    assert (ann.user, ann.tasks, ann.waiting, ann.dru) == ("ann", 2, 2, 1.5)
    assert (ann.share, ben.share) == (Share(cpus=2, mem=500), Share(cpus=8, mem=500))
    assert busy.view.share("ben", "default") == Share(cpus=8)
    assert (ann.quota, busy.view.quota("ann", "other")) == (Quota(count=2), Quota(count=9))
    assert [busy.view.unfinished(user) for user in ("ann", "ben", "stranger")] == [4, 3, 0]


def test_a_snapshot_outlasts_changes_and_a_settled_job_leaves_the_engine(busy):
    (before,) = busy.view.hosts(busy.now)
    busy.finish("running")
    assert [record.job.id for record in before.jobs] == ["running", "backfilled"]
    assert before.host.used == Resources.of(3, 2)
    assert busy.view.record("running") is None
    assert busy.view.record("head") == busy.records["head"]


@pytest.fixture
def sweeping():
    cluster = Cluster()
    cluster.add_host("h", 4, 1000)
    cluster.submit(*(job(f"fit-{n}", group=Group("sweep", max_running=2)) for n in range(9)))
    return cluster


def test_jobs_that_their_group_holds_back_are_not_over_quota(sweeping):
    pool = sweeping.pool()
    assert (pool.running, pool.capped, pool.over_quota) == (2, 7, 0)


def test_a_job_that_waits_for_members_of_a_group_names_the_group(sweeping):
    members = [f"fit-{n}" for n in range(9)]
    sweeping.submit(job("fetch"), job("reduce", after=(*members, "fetch")))
    summary = sweeping.why("reduce").summary
    assert summary == "It waits for 9 jobs of group sweep and job fetch to succeed."
