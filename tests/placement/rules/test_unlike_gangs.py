import pytest

from placement.model.lifecycle import JobState
from tests.fixtures.cluster import job, jobs_of
from tests.fixtures.pods import HOST, PodCluster, apart, near, pod

TRAIN = {"app": "train"}


def training(workers=2, launcher=None, **spec):
    crew = [pod(f"w{number}", 3, labels=TRAIN, **spec) for number in range(workers)]
    return [pod("launcher", labels={"role": "launcher"}, **launcher or {}), *crew]


def with_nodes(*names, **settings):
    cluster = PodCluster(**settings)
    for name in names:
        cluster.add_node(name, zone=name[0])
    return cluster


def test_each_member_takes_its_own_size_and_the_owner_is_charged_the_sum():
    cluster = with_nodes("a", "b")
    cluster.queue_gang("gang", *training())
    nodes = cluster.nodes_of("gang")
    assert {nodes["w0"], nodes["w1"]} == {"a", "b"}
    assert [user.used.cpus for user in cluster.view.users()] == [7000]
    cluster.restart()
    assert sorted(each.host.used.cpus for each in cluster.view.hosts(0)) == [3000, 4000]


def test_a_small_member_with_one_possible_node_is_not_squeezed_out():
    cluster = with_nodes("a", "b", "c")
    launcher = pod("launcher", 2, nodeSelector={HOST: "a"})
    cluster.queue_gang("gang", launcher, pod("w0", 3), pod("w1", 3))
    assert cluster.nodes_of("gang") == {"launcher": "a", "w0": "b", "w1": "c"}


def test_members_that_seek_each_other_find_the_zone_that_holds_them_all():
    cluster = with_nodes("a1", "b1", "b2")
    cluster.queue_gang("gang", *training(affinity=near("zone", **TRAIN))[1:])
    assert sorted(cluster.nodes_of("gang").values()) == ["b1", "b2"]


def test_workers_may_seek_their_launcher():
    cluster = with_nodes("a1", "b1", "b2")
    cluster.queue_gang("gang", *training(affinity=near("zone", role="launcher")))
    assert {node[0] for node in cluster.nodes_of("gang").values()} == {"b"}


@pytest.mark.parametrize(
    "spec", [{"affinity": apart(HOST, **TRAIN)}, {"container": {"ports": [{"hostPort": 1}]}}]
)
def test_members_that_shun_each_other_wait_for_enough_nodes(spec):
    cluster = with_nodes("a", "b")
    cluster.queue_gang("gang", *(pod(f"w{n}", labels=TRAIN, **spec) for n in range(3)))
    assert "could not hold its 3 pods" in cluster.why("gang").summary
    cluster.add_node("c")
    cluster.wait(15)
    assert sorted(cluster.nodes_of("gang").values()) == ["a", "b", "c"]


def test_it_guards_room_for_every_member_and_starts_when_it_was_expected_to():
    cluster = with_nodes("a", "b", policy="lookahead")
    cluster.submit(job("short", 3, max_runtime=100), job("long", 3, max_runtime=1000))
    cluster.queue_gang("gang", *training())
    assert cluster.why("gang").estimate.start == 1000
    cluster.submit(*jobs_of("ns", 3, priority=0, max_runtime=5000))
    assert len(cluster.live()) == 3  # One cpu is left over, once the launcher has its own.
    cluster.wait(1001)
    assert len(cluster.nodes_of("gang")) == 3


def test_it_preempts_for_the_room_of_each_member_and_no_more():
    cluster = with_nodes("a", "b")
    cluster.submit(*jobs_of("ns", 8, priority=-1, max_runtime=86400))
    cluster.queue_gang("gang", *training())
    cluster.wait(120)
    assert len(cluster.killed()) == 7
    assert cluster.state("gang") is JobState.RUNNING


def test_a_rule_that_goes_by_a_members_index_is_kept():
    cluster = PodCluster()
    for name, cpus in (("a", 2), ("b", 4)):
        cluster.add_node(name, cpus)
    shuns_the_second = apart(HOST, **{"job-index": "1"})
    cluster.resident(pod("stranger", nodeName="a", affinity=shuns_the_second))
    cluster.queue_gang("gang", *(pod(f"p{n}", labels={"job-index": str(n)}) for n in range(2)))
    assert cluster.nodes_of("gang") == {"p0": "a", "p1": "b"}
