"""Exclusive hosts and maintenance, and that making room respects every hard rule."""

import pytest

from placement import actions, events
from placement.model.constraints import Group, GroupRule
from tests.fixtures.cluster import Cluster, job


def test_an_exclusive_job_keeps_others_off_from_the_same_cycle_on(cluster):
    cluster.add_host("h", 8)
    cluster.submit(job("alone", exclusive=True), job("same-cycle"))
    cluster.submit(job("later"))
    cluster.wait(100)
    assert cluster.live() == {"alone": "h"}
    cluster.finish("alone")
    assert set(cluster.live()) == {"same-cycle", "later"}


def test_an_exclusive_job_waits_for_an_empty_host(cluster):
    cluster.add_host("h", 8)
    cluster.submit(job("first"), job("alone", exclusive=True))
    assert cluster.live() == {"first": "h"}
    cluster.finish("first")
    assert cluster.live() == {"alone": "h"}


def test_an_exclusive_host_stays_so_over_a_restart(cluster):
    cluster.add_host("h", 8)
    cluster.submit(job("alone", exclusive=True))
    cluster.restart()
    cluster.submit(job("other"))
    assert cluster.live() == {"alone": "h"}


def test_an_exclusive_head_reclaims_a_whole_host():
    cluster = Cluster(ranking="fifo")
    cluster.add_host("h", 8)
    cluster.submit(job("first"), job("alone", exclusive=True), job("s0"), job("s1"))
    cluster.wait(100)
    assert set(cluster.live()) == {"first", "s0", "s1"}
    cluster.finish("first")
    assert cluster.live() == {"alone": "h"}


@pytest.fixture
def closing(cluster):
    """One host, which is down from 1,000 s to 2,000 s."""
    cluster.add_host("h", 4)
    cluster.plan_maintenance("h", 1000, 2000)
    return cluster


def test_a_job_stays_off_a_host_whose_maintenance_starts_before_its_limit_ends(closing):
    closing.submit(job("long", max_runtime=1001), job("short", max_runtime=1000))
    assert set(closing.live()) == {"short"}
    closing.finish("short")
    closing.wait(1999)
    assert not closing.live()
    closing.wait(1)
    assert set(closing.live()) == {"long"}
    assert closing.view.counters().flush_rescues == 0


def test_a_job_starts_when_the_maintenance_is_called_off(closing):
    closing.submit(job("long", max_runtime=5000))
    closing.wait(5)
    closing.plan_maintenance("h")
    assert closing.live() == {"long": "h"}


def test_a_job_with_no_limit_takes_such_a_host_last_and_never_while_it_is_down(closing):
    closing.add_host("other", 5)
    closing.submit(job("first", 4), job("second", 4))
    assert closing.live() == {"first": "other", "second": "h"}
    closing.finish("second")
    closing.wait(1000)
    closing.submit(job("third", 4))
    assert closing.live() == {"first": "other"}


def test_a_head_that_runs_out_of_time_before_maintenance_stops_holding_others_up():
    cluster = Cluster(ranking="fifo", window={"max": 1}, backfill={"reclaim": False})
    cluster.add_host("h", 4)
    cluster.plan_maintenance("h", 1000)
    cluster.submit(job("first"), job("head", 4, max_runtime=900), job("small"))
    cluster.wait(99)
    assert set(cluster.live()) == {"first"}
    cluster.wait(3)
    assert set(cluster.live()) == {"first", "small"}


@pytest.mark.parametrize(("limit", "accept"), [(500, True), (501, False), (None, False)])
def test_an_inverse_offer_is_accepted_if_our_tasks_end_in_time(cluster, limit, accept):
    cluster.add_host("h", 4)
    cluster.submit(job("running", max_runtime=limit))
    answer = cluster.send(events.InverseOfferReceived("inverse", "h", 500, 600))
    assert actions.AnswerInverseOffer("inverse", accept) in answer
    cluster.submit(job("too-long", max_runtime=501))
    assert set(cluster.live()) == {"running"}


def test_an_inverse_offer_for_an_unknown_agent_is_accepted(cluster):
    answer = cluster.send(events.InverseOfferReceived("inverse", "stranger", 500, 600))
    assert answer == [actions.AnswerInverseOffer("inverse", True)]


def test_lookahead_guards_no_host_that_closes_before_the_head_could_finish():
    cluster = Cluster(policy="lookahead", ranking="fifo", backfill={"reclaim": False})
    cluster.add_host("closing", 4)
    cluster.add_host("lasting", 4)
    cluster.plan_maintenance("closing", 1000)
    cluster.submit(
        job("a", 2, max_runtime=300, where="hostname=closing"),
        job("b", 2, max_runtime=400, where="hostname=lasting"),
    )
    cluster.submit(job("head", 4, max_runtime=800), job("long", 2, max_runtime=2000))
    assert set(cluster.live()) == {"a", "b"}


def test_lookahead_lets_no_peer_take_the_heads_place():
    cluster = Cluster(policy="lookahead", ranking="fifo", backfill={"reclaim": False})
    cluster.add_host("h", 4)
    cluster.submit(job("first", 2, max_runtime=100))
    group = Group("g", GroupRule.UNIQUE)
    cluster.submit(job("head", 3, group=group), job("peer", group=group), job("other"))
    assert set(cluster.live()) == {"first", "other"}


def test_nothing_is_killed_for_a_job_that_maintenance_would_bar_by_the_time_there_is_room():
    cluster = Cluster(ranking="fifo")
    cluster.add_host("h", 4)
    cluster.plan_maintenance("h", 1000)
    cluster.submit(job("first"), job("head", 4, max_runtime=935), job("small"))
    cluster.finish("first")
    cluster.wait(100)
    assert cluster.outcomes("small") == [None]


def test_no_second_place_is_cleared_for_a_group_while_the_first_is_pending():
    cluster = Cluster(rebalancer={"interval": 2, "patience": 1})
    cluster.add_host("h", 8)
    cluster.submit(*(job(f"a{n}", user="alice") for n in range(8)))
    cluster.answers_kills = False
    group = Group("g", GroupRule.UNIQUE)
    cluster.submit(job("b0", user="bob", group=group), job("b1", user="bob", group=group))
    cluster.wait(9)
    assert len(cluster.doomed) == 1
