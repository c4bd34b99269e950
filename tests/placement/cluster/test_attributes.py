"""Constraints on a host's attributes and name."""

import pytest

from placement.errors import InputError
from placement.model.constraints import Constraint
from tests.fixtures.cluster import job

HOSTS = {
    "web-1": {"rack": "r1", "generation": "2"},
    "web-2": {"rack": "r2", "generation": "10"},
    "db-1": {"rack": "r3", "generation": "old"},
    "bare": {},
}


@pytest.fixture
def racks(cluster):
    for name, attributes in HOSTS.items():
        cluster.add_host(name, 1, **attributes)
    return cluster


@pytest.mark.parametrize(
    ("where", "hosts"),
    [
        ("rack=r2", {"web-2"}),
        ("rack == r2", {"web-2"}),
        ("rack=R2", set()),
        ("rack!=r2", {"web-1", "db-1", "bare"}),
        ("rack in r1, r3, r9", {"web-1", "db-1"}),
        ("rack~r[23]", {"web-2", "db-1"}),
        ("rack~*", {"web-1", "web-2", "db-1"}),
        ("hostname=bare", {"bare"}),
        ("HOSTNAME!=bare", {"web-1", "web-2", "db-1"}),
        ("hostname~web-?", {"web-1", "web-2"}),
        ("hostname~web", set()),
        ("generation>2", {"web-2"}),
        ("generation>=2", {"web-1", "web-2"}),
        ("generation<10", {"web-1"}),
        ("generation<=1e1", {"web-1", "web-2"}),
        ("hostname~web-*;rack!=r1", {"web-2"}),
        ("rack=r1;rack=r2", set()),
        ("shelf=1", set()),
        ("shelf!=1", set(HOSTS)),
    ],
)
def test_jobs_fill_exactly_the_hosts_that_meet_their_constraints(racks, where, hosts):
    racks.submit(*(job(f"j{n}", where=where) for n in range(4)))
    assert set(racks.live().values()) == hosts


@pytest.mark.parametrize(
    ("where", "placed"),
    [("disk=ssd", True), ("disk=hdd", True), ("disk in ssd,hdd", True), ("disk!=ssd", False)],
)
def test_a_repeated_attribute_has_all_of_its_values(cluster, where, placed):
    cluster.withheld.add("h")
    cluster.add_host("h", 1)
    cluster.offer("h", attributes=(("disk", "ssd"), ("disk", "hdd")))
    cluster.submit(job("j", where=where))
    assert bool(cluster.live()) == placed


@pytest.mark.parametrize("text", ["rack", "rack=", "=r1", "rack=~r*", "n=>3", "n<>3", "n>big"])
def test_a_mistyped_constraint_is_refused_rather_than_never_met(text):
    with pytest.raises(InputError, match="constraint"):
        Constraint.parse(text)


def test_a_job_waits_for_its_host_while_others_stand_idle(racks):
    racks.submit(job("first", where="rack=r1"), job("second", where="rack=r1"))
    racks.wait(100)
    assert racks.live() == {"first": "web-1"}
    racks.finish("first")
    assert racks.live() == {"second": "web-1"}


def test_a_constrained_head_idles_no_host_that_it_could_not_use(racks):
    racks.submit(job("first", where="rack=r1"), job("head", where="rack=r1"))
    for n in range(12):
        racks.submit(job(f"also{n}", where="rack=r1"))
    assert racks.pool().window == 1
    racks.submit(job("anywhere"))
    assert set(racks.live()) == {"first", "anywhere"}


def test_constraints_follow_a_change_of_attributes(racks):
    racks.submit(job("before", where="rack=r1"))
    racks.finish("before")
    racks.hosts["web-1"][1]["rack"] = "r7"
    racks.reoffer("web-1")
    racks.submit(job("old", where="rack=r1"), job("new", where="rack=r7"))
    assert racks.live() == {"new": "web-1"}


def test_a_host_inherits_nothing_from_the_one_that_it_replaces(racks):
    racks.submit(job("before", where="rack=r1"))
    racks.finish("before")
    racks.lose_host("web-1")
    racks.add_host("web-3", 1, rack="r4")
    racks.submit(job("old", where="rack=r1"), job("new", prefer="rack=r4"))
    assert racks.live() == {"new": "web-3"}
