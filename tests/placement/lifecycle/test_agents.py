"""Agents coming, changing and going, and the pools that they belong to."""

import pytest

from placement import actions
from placement.events import AgentLost, AgentsReported
from placement.model.hosts import Host
from placement.model.lifecycle import TaskState
from placement.model.offers import Part
from placement.model.resources import Resources
from tests.fixtures.cluster import Cluster, job


def known(cluster):
    return {v.host.name: (v.pool, v.status) for v in cluster.view.hosts(cluster.now)}


def report(cluster, complete=False, **cpus):
    hosts = {name: Host(name, Resources.of(amount, 10_000)) for name, amount in cpus.items()}
    cluster.send(AgentsReported(hosts, complete))
    cluster.settle()


def test_a_job_runs_only_in_its_own_pool(cluster):
    cluster.add_host("plain", 1)
    cluster.add_host("special", 8, pool="gpu")
    cluster.submit(job("d0"), job("d1"), job("g", pool="gpu"), job("nowhere", pool="other"))
    assert cluster.live() == {"d0": "plain", "g": "special"}
    assert not cluster.attempt("g").backfilled


def test_the_attribute_that_names_the_pool_is_a_setting():
    cluster = Cluster(pool_attribute="partition")
    cluster.add_host("a", 1, pool="gpu")
    cluster.add_host("b", 1, partition="gpu")
    assert known(cluster) == {"a": ("default", "ready"), "b": ("gpu", "ready")}


def test_a_host_changes_pool_with_its_attribute_and_keeps_its_tasks(cluster):
    cluster.add_host("h", 2)
    cluster.submit(job("old"), job("g0", pool="gpu"), job("g1", pool="gpu"))
    cluster.hosts["h"][1]["pool"] = "gpu"
    cluster.reoffer("h")
    cluster.submit(job("left-behind"))
    assert set(cluster.live()) == {"old", "g0"}
    cluster.finish("old")
    assert set(cluster.live()) == {"g0", "g1"}
    assert (cluster.pool().hosts, cluster.pool("gpu").hosts) == (0, 1)


def test_a_lost_agent_is_kept_until_the_master_has_answered_for_its_tasks(cluster):
    cluster.add_host("a", 2)
    cluster.add_host("b", 3)
    cluster.submit(job("j"))
    cluster.lose_host("a")
    assert cluster.sent(actions.Reconcile)[-1].tasks == (("j.1", "a"),)
    cluster.submit(job("new"))
    assert cluster.live() == {"j": "a", "new": "b"}
    assert known(cluster)["a"] == ("default", "lost")
    cluster.fail("j", TaskState.GONE)
    cluster.wait(1)
    assert (cluster.live()["j"], list(known(cluster))) == ("b", ["b"])


def test_a_lost_agent_that_returns_is_used_again_beside_its_old_task(cluster):
    cluster.add_host("a", 2)
    cluster.submit(job("j"))
    cluster.lose_host("a")
    cluster.submit(job("new"))
    cluster.add_host("a", 2)
    assert cluster.live() == {"j": "a", "new": "a"}


def test_a_head_whose_only_host_is_lost_gives_way(cluster):
    cluster.add_host("big", 8)
    cluster.add_host("small", 1)
    cluster.submit(job("first", 8), job("head", 8))
    cluster.lose_host("big")
    assert (cluster.pool().head, cluster.pool().parked) == (None, 1)


def test_the_loss_of_an_unknown_agent_is_harmless(cluster):
    assert cluster.send(AgentLost("stranger")) == []


def test_the_masters_report_tells_of_more_than_was_ever_offered(cluster):
    cluster.offer("h", Part(Resources.of(2, 100)))
    cluster.submit(job("j", 8))
    assert cluster.pool().parked == 1
    report(cluster, h=8)
    cluster.wait(1)
    assert cluster.pool().head == "j"
    report(cluster, h=4)
    assert cluster.pool().parked == 1


def test_a_complete_report_forgets_only_the_idle_agents_that_it_leaves_out(cluster):
    cluster.add_host("busy", 1)
    cluster.add_host("offering", 2)
    cluster.submit(job("j"))
    report(cluster, idle=4, listed=4)
    report(cluster, listed=4)
    assert set(known(cluster)) == {"busy", "offering", "idle", "listed"}
    report(cluster, complete=True, listed=4)
    assert set(known(cluster)) == {"busy", "offering", "listed"}


@pytest.mark.parametrize(("listed_again", "left"), [(False, set()), (True, {"busy"})])
def test_an_agent_that_a_full_report_left_out_goes_with_its_last_task(cluster, listed_again, left):
    cluster.add_host("busy", 1, 1)
    cluster.submit(job("j"))
    cluster.withheld.add("busy")
    report(cluster, complete=True)
    if listed_again:
        report(cluster, busy=1)
    assert set(known(cluster)) == {"busy"}
    cluster.fail("j", TaskState.GONE)
    assert set(known(cluster)) == left
