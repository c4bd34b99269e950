"""size * time saved * (1 + waited / a day) >= price * loss"""

import pytest

from placement.events import KillRequested, MovedToFront
from placement.model.units import DAY, HOUR
from tests.fixtures.cluster import Cluster, job, jobs_of

SMALL_SHARES = {"default": {"cpus": 1, "mem": 99}}


def claimed(age, left, cpus=2, **rebalancer):
    """Alice fills the host with like tasks. Bob's job has waited its minute."""
    cluster = Cluster(shares=SMALL_SHARES, rebalancer=rebalancer, offers={"hold": DAY})
    cluster.add_host("a", cpus)
    cluster.submit(*jobs_of("alice", cpus, max_runtime=age + left))
    cluster.wait(age - 60)
    cluster.submit(job("claimant", user="bob"))
    cluster.wait(60)
    return cluster


# A third of the pool for 864 s is 3.3 thousandths of a pool-day, so the price is 4.33. The loss is
# 924 s, halved since alice stays at twice bob's DRU. So 2,002 s must be saved, less for the wait.
@pytest.mark.parametrize(("left", "killed"), [(1995, 0), (2005, 1)])
def test_a_claim_goes_ahead_just_when_it_pays(left, killed):
    assert len(claimed(864, left, cpus=3).killed()) == killed


@pytest.mark.parametrize(("left", "killed"), [(60, 0), (61, 1)])
def test_it_must_save_over_a_minute_however_cheap(left, killed):
    assert len(claimed(60, left, cpus=50).killed()) == killed


@pytest.mark.parametrize(("waste", "killed"), [(1, 1), (0.001, 0), (0, 0)])
def test_waste_sets_how_fast_the_price_rises(waste, killed):
    assert len(claimed(HOUR, 2 * HOUR, cpus=3, waste=waste).killed()) == killed


def test_the_victim_and_the_claimant_are_both_told_the_terms():
    cluster = claimed(864, 4000, cpus=3)
    told = (
        "bob gets 100% of their fair share, from those beyond theirs; that saves about 66.7 min "
        "of waiting, which is worth 8.66 times the work lost, where 4.33 times is required"
    )
    assert told in cluster.why("alice-2").story[-1][1]
    assert any(f"1 job made way: {told}" in line for _, line in cluster.why("claimant").story)


def test_why_says_that_a_claim_does_not_pay():
    details = claimed(864, 1000, cpus=3).why("claimant").details
    assert any(
        line.startswith("Preempting 1 job for it does not pay") and "worth 2.17 times" in line
        for line in details
    )


def test_why_names_the_setting_if_nothing_can_pay():
    details = claimed(864, 1000, cpus=3, waste=0).why("claimant").details
    assert "Nothing is preempted for it, because rebalancer.waste is 0." in details


def test_work_lost_lately_raises_the_price_until_it_has_decayed():
    cluster = Cluster(shares=SMALL_SHARES, offers={"hold": 9 * DAY})
    cluster.add_host("a", 4)

    def visit(name, age, left):
        names = [f"{name}-{n}" for n in range(4)]
        cluster.submit(*(job(each, user=name, max_runtime=age + left) for each in names))
        cluster.wait(age - 60)
        cluster.submit(job(f"{name}-visit", user=f"{name}-guest"))
        cluster.wait(60)
        preempted = any("preempted" in cluster.outcomes(each) for each in names)
        for each in (*names, f"{name}-visit"):
            cluster.send(KillRequested(each))
        return preempted

    assert visit("first", 120, 300)
    assert visit("dear", 4 * HOUR, 30 * DAY)
    assert not visit("next", 120, 300)
    cluster.wait(5 * DAY)
    assert visit("later", 120, 300)


def test_a_backfilled_task_near_its_end_is_left_to_finish_unless_an_operator_says_otherwise():
    cluster = Cluster(ranking="fifo", offers={"hold": DAY})
    cluster.add_host("a", 2)
    cluster.submit(job("early"), job("head", 2), job("passer", max_runtime=HOUR + 600))
    cluster.wait(HOUR)
    cluster.finish("early")
    cluster.wait(100)
    assert not cluster.killed()
    cluster.send(MovedToFront("head"))
    cluster.settle()
    assert cluster.killed() == ["passer"]


def test_an_owners_priorities_need_not_pay():
    cluster = Cluster(rebalancer={"waste": 0}, offers={"hold": DAY})
    cluster.add_host("a", 1)
    cluster.submit(job("chore", priority=1, max_runtime=DAY + 200))
    cluster.wait(DAY)
    cluster.submit(job("urgent", priority=99))
    cluster.wait(60)
    assert cluster.killed() == ["chore"]


def test_a_job_that_no_share_counts_makes_no_claim_for_fair_share():
    cluster = Cluster(dru_mode="gpu", offers={"hold": 9 * DAY})
    cluster.add_host("a", 4, gpus=4)
    cluster.submit(*jobs_of("alice", 4, gpus=1, max_runtime=2 * DAY + 200))
    cluster.wait(2 * DAY)
    cluster.submit(job("cpu-only", user="bob"))
    cluster.wait(100)
    assert not cluster.killed()
