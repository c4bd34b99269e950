import json

import pytest

from placement.errors import InputError
from placement.model.resources import Resources
from placement.wire.mesos.agents import read_agents
from placement.wire.mesos.events import read_event

AGENT = {
    "id": "S1",
    "hostname": "h",
    "attributes": {"rack": "r1", "generation": 2.0},
    "unreserved_resources": {"cpus": 1, "cpus_revocable": 9, "ports": "[1-2, 9-9]", "s": "{a, b}"},
    "reserved_resources": {"eng": {"cpus": 2}, "eng/web": {"cpus": 4}, "engine": {"cpus": 8}},
}


@pytest.mark.parametrize(
    ("roles", "cpus"), [(None, 15), (["*"], 1), (["eng"], 3), (["eng/web"], 7), (["engine"], 9)]
)
def test_a_role_has_what_is_unreserved_its_own_and_its_ancestors(roles, cpus):
    host = read_agents({"slaves": [AGENT]}, roles).hosts["S1"]
    assert host.resources == Resources.of(cpus, ports=3, scalars={"s=a": 1, "s=b": 1})
    assert host.attributes == (("rack", "r1"), ("generation", "2"))


def test_volumes_are_not_free_disk():
    disk = {"name": "disk", "scalar": {"value": 10}}
    agent = AGENT | {"unreserved_resources_full": [disk, disk | {"disk": {"source": {}}}]}
    assert read_agents({"slaves": [agent]}, ["*"]).hosts["S1"].resources == Resources.of(disk=10)


def test_agents_that_offer_nothing_or_cannot_be_read_are_reported_apart():
    old = {"id": "S2", "hostname": "old", "resources": {"cpus": 2}}
    found = read_agents({"slaves": [AGENT | {"active": False}, {"id": "S3"}, old]})
    assert {name: host.resources.cpus for name, host in found.hosts.items()} == {"S2": 2000}
    assert (found.inactive, found.problems) == (["h"], ["agent 2: resources is missing"])


@pytest.mark.parametrize("document", [[], {}, {"slaves": 3}])
def test_another_document_is_refused(document):
    with pytest.raises(InputError, match="not a list of Mesos agents"):
        read_agents(document)


@pytest.mark.parametrize(
    ("name", "agents", "cpus"),
    [("agents", 11, 288), ("dcos-go-state", 2, 8), ("dcos-ui-state-summary", 6, 24)],
)
def test_real_lists_of_three_versions_are_read(shared, name, agents, cpus):
    found = read_agents(json.loads((shared / f"data/mesos/{name}.json").read_text()))
    assert len(found.hosts) == agents
    assert sum(host.resources.cpus for host in found.hosts.values()) == cpus * 1000


def test_an_agent_has_the_same_attributes_in_the_list_and_in_offers(shared):
    hosts = read_agents(json.loads((shared / "data/mesos/agents.json").read_text())).hosts
    line = (shared / "data/mesos/offers.jsonl").read_text().splitlines()[2]
    offers = read_event(json.loads(line)["event"]).events[0].offers
    listed = [offer for offer in offers if offer.agent_id in hosts]
    assert listed
    assert all(offer.attributes == hosts[offer.agent_id].attributes for offer in listed)
