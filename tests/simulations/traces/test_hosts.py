import json

import pytest

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.resources import Resources
from simulations.traces.hosts import read_hosts

COOK = [
    {
        "hostname": "a",
        "attributes": {"rack": "r1"},
        "resources": {
            "cpus": {"*": 6, "batch": 2},
            "mem": {"*": 1024},
            "ports": {"*": [{"begin": 1, "end": 10}]},
        },
    }
]
AGENT = {
    "id": "S1",
    "hostname": "a",
    "attributes": {"rack": "r1"},
    "resources": {"cpus": 8, "mem": 1024, "ports": "[1-10]"},
}


@pytest.mark.parametrize(
    "content",
    [
        "host,cpus,mem,ports,rack\na,8,1024,10,r1\n",
        "Hostname;Cores;RAM (GB);ports;rack;zone\na;8,0;1;[1-8, 5-10];r1;\n",
        '{"host": "a", "cpus": 8, "mem": "1G", "ports": 10, "rack": "r1"}',
        json.dumps(COOK),
        json.dumps({"slaves": [AGENT]}),
    ],
    ids=["csv", "spreadsheet", "json lines", "cook", "mesos"],
)
def test_every_format_gives_the_same_host(saved, content):
    assert read_hosts(saved(content)) == [
        Host("a", Resources.of(8, 1024, ports=10), (("rack", "r1"),))
    ]


def test_other_columns_are_attributes_in_either_letter_case(saved):
    (host,) = read_hosts(saved("HOST,CPUS,MEM,POOL,Rack,gpu\na,1,1,p,R1,a100\n"))
    assert [host.values(name) for name in ("pool", "rack", "Rack", "gpu")] == [
        ("p",),
        ("R1",),
        ("R1",),
        ("a100",),
    ]


def test_an_attribute_that_looks_like_a_misspelt_resource_is_pointed_out(saved, caplog):
    read_hosts(saved("host,cpus,mem,gups\na,1,1,4\n"))
    assert "'gups' is read as an attribute; did you mean gpus?" in caplog.text


def test_agents_that_share_a_name_stay_apart_and_inactive_ones_are_reported(saved, caplog):
    agents = [AGENT, AGENT | {"id": "S2"}, AGENT | {"id": "S3", "active": False}]
    assert [host.name for host in read_hosts(saved(json.dumps({"slaves": agents})))] == ["a", "a~2"]
    assert "inactive agents left out: 1" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("host,cpus,mem\n", "it has no hosts"),
        ('{"slaves": []}', "it has no hosts"),
        ("job,cpus,mem\na,1,1\n", "line 1: no column for host"),
        ("host,cpus,mem\na,1,1\na,1,1\n", "line 3: host: 'a' is also on line 2"),
        ("host,cpus,mem,ports\na,1,1,9-1\n", "line 2: ports: a range ends before it begins"),
        ("host,cpus,mem,ports\na,1,1," + "111-" * 60, "line 2: ports: .* is not a number"),
        ('[{"hostname": "a", "resources": {"cpus": 1}}]', "line 1: resources: expected amounts"),
        ('{"slaves": [{"id": "S1", "hostname": "a"}]}', "agent 1: .*resources"),
    ],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_hosts(saved(content))


@pytest.mark.parametrize(
    ("name", "count"),
    {
        "google-2011/hosts-all.csv.gz": 12477,
        "alibaba-2023/hosts.csv": 1523,
        "cook/example-hosts.json": 5,
        "mesos/agents.json": 11,
        "mesos/dcos-go-state.json": 2,
        "mesos/dcos-ui-state-summary.json": 6,
    }.items(),
)
def test_real_host_files(shared, name, count):
    hosts = read_hosts(shared / "data" / name)
    assert len(hosts) == count
    assert all(host.resources.cpus and host.resources.mem for host in hosts)


def test_a_servers_own_list_is_a_hosts_file_less_its_lost_hosts(saved, caplog):
    size = {"cpus": 4, "mem": 512, "disk": 0, "gpus": 2, "ports": 10, "fpga": 1}
    entry = {"name": "a", "pool": "batch", "size": size, "attributes": [["disk", "ssd"]]}
    [host] = read_hosts(saved(json.dumps([entry | {"status": "lost"}, entry], indent=2)))
    assert host.resources == Resources.of(4, 512, gpus=2, ports=10, scalars={"fpga": 1})
    assert (host.name, host.attributes) == ("a", (("disk", "ssd"), ("pool", "batch")))
    assert "lost hosts left out: 1" in caplog.text


def test_gpus_include_the_devices_that_a_host_names(saved):
    agent = {"id": "1", "hostname": "a", "resources": {"cpus": 1, "mem": 1, "gpus": 1, "gpu0": 1}}
    assert read_hosts(saved(json.dumps({"slaves": [agent]})))[0].resources.gpus == 2000
    assert read_hosts(saved("host,cpus,mem,scalars\na,1,1,gpu0=1;gpu1=1"))[0].resources.gpus == 2000


def test_json_may_end_in_a_comment_with_no_line_break(saved):
    assert len(read_hosts(saved('```json\n[{"host": "a", "cpus": 1, "mem": 1}]\n```'))) == 1


NODE_YAML = """apiVersion: v1
kind: Node
metadata: {name: a, labels: {rack: r1}}
status:
  allocatable: {cpu: 1500m, memory: 2Gi, nvidia.com/gpu: "2"}
"""


def test_kubectls_yaml_and_its_columns_give_the_same_hosts(saved):
    a = Host("a", Resources.of(1.5, 2048, gpus=2), (("rack", "r1"),))
    assert read_hosts(saved(NODE_YAML)) == [a]
    columns = "HOST CPU   MEM GPU    rack\na    1500m 2Gi 2      r1\nb    1     1Gi <none> <none>\n"
    assert read_hosts(saved(columns)) == [a, Host("b", Resources.of(1, 1024))]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("spec: a: b\n", "line 6: bad YAML"),
        ("a: &a [1]\nb: *a\n", "an alias"),
        ("a: " + "[" * 200, "too deep"),
        ("---\n- 1\n", "expected the output of kubectl"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_yaml_is_refused(saved, more, message):
    with pytest.raises(InputError, match=message):
        read_hosts(saved(NODE_YAML + more))


def test_a_unit_in_the_heading_holds_for_a_number_with_an_exponent(saved):
    assert read_hosts(saved("host,cpus,mem (GB)\na,1,4.0E+01\n"))[0].resources.mem == 40960_000
