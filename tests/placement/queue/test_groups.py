from placement import Group, GroupRule, events
from tests.fixtures.cluster import job, jobs_of


def test_a_capped_group_runs_only_so_many_at_once_and_in_order(cluster):
    cluster.add_host("h", 10)
    cluster.submit(*jobs_of("ann", 5, group=Group("sweep", max_running=2)), job("other"))
    assert set(cluster.live()) == {"ann-0", "ann-1", "other"}
    assert "its group may run only 2 jobs at once" in cluster.why("ann-4").summary
    cluster.send(events.KillRequested("ann-2"))
    cluster.restart()
    cluster.finish("ann-0")
    assert set(cluster.live()) == {"ann-1", "ann-3", "other"}


def test_a_peers_end_wakes_only_as_many_members_as_it_can_place(cluster):
    cluster.add_host("a", 8)
    cluster.add_host("b", 8)
    cluster.submit(*jobs_of("ann", 50, group=Group("g", GroupRule.UNIQUE)))
    cluster.finish("ann-0")
    assert set(cluster.live()) == {"ann-1", "ann-2"}
    assert (cluster.pool().parked, cluster.pool().backing_off) == (47, 0)
