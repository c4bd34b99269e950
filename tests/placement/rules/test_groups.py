"""Jobs that are placed with regard to each other."""

from collections import Counter

import pytest

from placement import events
from placement.model.constraints import Group, GroupRule
from placement.model.offers import Part
from placement.model.resources import Resources
from placement.plugins import ConstraintPlugin
from tests.fixtures.cluster import Cluster, job

UNIQUE, BALANCED, SAME = GroupRule.UNIQUE, GroupRule.BALANCED, GroupRule.SAME


@pytest.fixture
def cluster():
    """Best fit takes the smallest host, so a test can set fitness against the rule."""
    return Cluster(fitness="best-fit")


def members(count, group, prefix="m", **fields):
    return [job(f"{prefix}{n}", group=group, **fields) for n in range(count)]


def with_racks(cluster, **cpus):
    """The host `a1` is in rack `a`."""
    for name, amount in cpus.items():
        cluster.add_host(name, amount, rack=name[0])
    return cluster


def by_rack(cluster):
    return Counter(host[0] for name, host in cluster.live().items() if name.startswith("m"))


def test_two_unique_members_never_share_one_large_offer(cluster):
    cluster.add_host("h", 64)
    cluster.submit(*members(2, Group("g", UNIQUE)))
    assert cluster.live() == {"m0": "h"}
    cluster.finish("m0")
    cluster.wait(1)
    assert cluster.live() == {"m1": "h"}


def test_soft_spreading_does_not_stall_on_a_full_host(cluster):
    cluster.offer("full", Part(Resources.of(0, 1000)))
    cluster.add_host("empty", 16)
    cluster.submit(*members(16, Group("g", BALANCED, soft=True)))
    assert Counter(cluster.live().values()) == {"empty": 16}


def test_unique_over_an_attribute_leaves_out_hosts_that_lack_it(cluster):
    with_racks(cluster, a1=4, a2=4, b1=4).add_host("nowhere", 4)
    cluster.submit(*members(4, Group("g", UNIQUE, "rack")))
    assert by_rack(cluster) == {"a": 1, "b": 1}


def test_a_member_that_its_group_keeps_out_holds_up_nobody(cluster):
    cluster.add_host("h", 4)
    cluster.submit(*members(2, Group("g", UNIQUE)), job("other"))
    assert set(cluster.live()) == {"m0", "other"}
    assert not cluster.attempt("other").backfilled


def test_groups_of_two_users_are_apart_though_named_alike(cluster):
    cluster.add_host("h", 4)
    group = Group("g", UNIQUE)
    cluster.submit(job("a", group=group, user="alice"), job("b", group=group, user="bob"))
    assert set(cluster.live()) == {"a", "b"}


def test_a_group_with_no_rule_is_only_a_name(cluster):
    with_racks(cluster, a1=4, b1=4).submit(*members(4, Group("g")))
    assert by_rack(cluster) == {"a": 4}


def test_same_waits_for_its_rack_and_is_free_again_once_none_is_live(cluster):
    with_racks(cluster, a1=1, a2=1, b1=8)
    group = Group("g", SAME, "rack")
    cluster.submit(job("m0", group=group, where="rack=a"))
    cluster.submit(*members(3, group)[1:], job("m-big", 4, group=group))
    assert by_rack(cluster) == {"a": 2}
    cluster.finish("m0", "m1")
    cluster.finish("m2")
    cluster.wait(10)
    assert cluster.live() == {"m-big": "b1"}


def test_same_picks_a_value_where_all_the_members_fit(cluster):
    with_racks(cluster, a1=2, b1=4)
    cluster.submit(*members(4, Group("g", SAME, "rack")))
    assert by_rack(cluster) == {"b": 4}


def test_balanced_spreads_over_values_and_not_over_hosts(cluster):
    with_racks(cluster, a1=8, a2=8, a3=8, b1=8, c1=8)
    cluster.submit(*members(9, Group("g", BALANCED, "rack")))
    assert by_rack(cluster) == {"a": 3, "b": 3, "c": 3}


def test_balanced_waits_for_a_full_rack(cluster):
    with_racks(cluster, a1=8, b1=1).submit(*members(6, Group("g", BALANCED, "rack")))
    assert by_rack(cluster) == {"a": 2, "b": 1}


def test_balanced_with_a_minimum_needs_only_that_many_values(cluster):
    with_racks(cluster, a1=8, b1=8, c1=8).submit(job("filler", 8, where="rack=c"))
    cluster.submit(*members(6, Group("g", BALANCED, "rack", minimum=2)))
    assert by_rack(cluster) == {"a": 3, "b": 3}


def test_balanced_waits_while_there_are_fewer_values_than_its_minimum(cluster):
    with_racks(cluster, a1=8, b1=8).submit(*members(6, Group("g", BALANCED, "rack", minimum=3)))
    assert by_rack(cluster) == {"a": 1, "b": 1}
    with_racks(cluster, c1=8).wait(1)
    assert by_rack(cluster) == {"a": 2, "b": 2, "c": 2}


class NotRackC(ConstraintPlugin):
    def refuse(self, job, host):
        return "not there" if host.values("rack") == ("c",) else None


@pytest.mark.parametrize("bar", ["size", "constraint", "cordon", "plugin"])
def test_balance_is_judged_among_the_hosts_that_a_member_could_use(bar):
    cluster = Cluster([NotRackC()] if bar == "plugin" else [])
    with_racks(cluster, a1=8, b1=8, c1=0.5 if bar == "size" else 8)
    cluster.send(events.HostCordoned("c1", bar == "cordon"))
    where = "rack!=c" if bar == "constraint" else ""
    cluster.submit(*members(6, Group("g", BALANCED, "rack"), where=where))
    assert by_rack(cluster) == {"a": 3, "b": 3}


def test_a_member_is_tried_again_when_a_later_one_restores_the_balance(cluster):
    with_racks(cluster, a1=8, b1=2).submit(job("filler", where="rack=b"))
    group = Group("g", BALANCED, "rack")
    cluster.submit(job("m0", 2, group=group))
    cluster.submit(job("m1", 2, group=group), job("m2", group=group))
    assert cluster.live() == {"filler": "b1", "m0": "a1", "m1": "a1", "m2": "b1"}


@pytest.mark.parametrize("rule", [UNIQUE, BALANCED, SAME])
def test_a_soft_rule_is_broken_rather_than_keep_a_job_waiting(cluster, rule):
    with_racks(cluster, a1=1, b1=3).submit(*members(4, Group("g", rule, "rack", soft=True)))
    assert by_rack(cluster) == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [(UNIQUE, {"a": 2, "b": 2}), (BALANCED, {"a": 2, "b": 2}), (SAME, {"a": 4})],
)
def test_a_soft_rule_outweighs_fitness(cluster, rule, expected):
    with_racks(cluster, a1=2, b1=3, a2=8).submit(*members(4, Group("g", rule, "rack", soft=True)))
    assert by_rack(cluster) == expected


@pytest.mark.parametrize("rule", [UNIQUE, BALANCED, SAME])
def test_after_a_restart_members_wait_until_it_is_known_where_their_peers_are(cluster, rule):
    group = Group("g", rule, "rack")
    with_racks(cluster, a1=2).submit(job("m0", group=group))
    cluster.withheld.add("a1")
    cluster.restart()
    with_racks(cluster, a2=2, b1=4).submit(job("m1", group=group))
    assert cluster.live() == {"m0": "a1"}
    cluster.withheld.clear()
    cluster.wait(1)
    assert by_rack(cluster) == ({"a": 2} if rule is SAME else {"a": 1, "b": 1})


def test_unique_hostnames_need_no_news_of_a_peers_host(cluster):
    group = Group("g", UNIQUE)
    with_racks(cluster, a1=1).submit(job("m0", group=group))
    cluster.restart()
    with_racks(cluster, b1=1).submit(job("m1", group=group))
    assert cluster.live() == {"m0": "a1", "m1": "b1"}


def test_a_retried_job_keeps_its_rule_though_the_groups_name_was_taken_again(cluster):
    cluster.add_host("h", 4)
    cluster.submit(job("old", group=Group("g", UNIQUE)))
    cluster.fail("old")
    cluster.submit(job("new", group=Group("g")))
    cluster.send(events.JobsStored((cluster.records["old"].reopened(),)))
    cluster.wait(1)
    assert cluster.live() == {"new": "h"}
    cluster.finish("new")
    cluster.wait(10)
    assert cluster.live() == {"old": "h"}
