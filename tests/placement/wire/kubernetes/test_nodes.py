import pytest

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.resources import Resources
from placement.wire.kubernetes.nodes import read_node, read_nodes
from placement.wire.kubernetes.selection import Selection, parse_selector

LABELS = {"pool": "batch", "size": "8"}
TAINT = {"key": "gpu", "value": "a100", "effect": "NoSchedule"}


def node(name="n", ready="True", labels=LABELS, **spec):
    size = {"cpu": "3900m", "memory": "16Gi", "pods": "110", "hugepages-1Gi": "0"}
    status = {"allocatable": size, "conditions": [{"type": "Ready", "status": ready}]}
    metadata = {"name": name, "labels": labels}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def test_a_list_of_nodes_gives_the_hosts_that_could_take_a_pod():
    items = [
        node("a"),
        node("b", "Unknown"),
        node("c", unschedulable=True),
        node("d", taints=[TAINT]),
    ]
    hosts, closed, tainted = read_nodes({"kind": "List", "items": items})
    size = Resources.of(3.9, 16384, scalars={"pods": 110})
    assert hosts == [Host(name, size, tuple(LABELS.items())) for name in "ad"]
    assert (closed, tainted) == (["b", "c"], ["d"])


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"kind": "Pod"}, "it is a Pod"),
        ({"metadata": {}}, "name is missing"),
        ({"metadata": {"name": "n"}}, "status.allocatable lacks cpu or memory"),
        (node() | {"status": {"allocatable": {"cpu": "many"}}}, "cpu: 'many' is not a quantity"),
        (7, "a field has the wrong type"),
    ],
)
def test_a_bad_item_is_named(item, message):
    with pytest.raises(InputError, match=f"^node 2: {message}"):
        read_nodes({"kind": "List", "items": [node(), item]})


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("", True),
        ("pool=batch, size==8", True),
        ("pool=batch,size=9", False),
        ("pool!=batch", False),
        ("zone!=a", True),
        ("pool in (web, batch),size notin (1,2)", True),
        ("zone in (a)", False),
        ("pool,!spot", True),
        ("!pool", False),
    ],
)
def test_selectors_mean_what_they_do_to_kubectl(selector, matches):
    assert Selection(selector, {}).allows(read_node(node())) is matches


@pytest.mark.parametrize("selector", ["a=b,", "a b", "a in b", "=b", "a=(b)", "!a=b"])
def test_what_is_no_selector_is_refused(selector):
    with pytest.raises(ValueError, match="is not like pool=batch"):
        parse_selector(selector)


def affinity(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [*terms]}}
    return {"affinity": {"nodeAffinity": required}}


def term(key, operator, value, field="matchExpressions"):
    return {field: [{"key": key, "operator": operator, "values": [value]}]}


@pytest.mark.parametrize(
    ("spec", "matches"),
    [
        ({"nodeSelector": {"pool": "web"}}, False),
        (affinity(term("size", "Gt", "8")), False),
        (affinity(term("size", "Gt", "8"), term("size", "Lt", "9")), True),
        (affinity(term("pool", "Gt", "1"), {}), False),
        (affinity(term("metadata.name", "In", "n", "matchFields")), True),
    ],
)
def test_the_template_narrows_the_nodes_as_the_kubelet_would(spec, matches):
    assert Selection("", spec).allows(read_node(node())) is matches


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "operator": "Exists"}, True),
        ({"key": "gpu", "value": "a100", "effect": "NoSchedule"}, True),
        ({"key": "gpu"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_a_taint_keeps_us_off_unless_tolerated_or_a_mere_preference(toleration, tolerated):
    tainted = read_node(node(taints=[TAINT, {"key": "x", "effect": "PreferNoSchedule"}]))
    assert Selection("", {"tolerations": [toleration]}).allows(tainted) is tolerated


def test_a_windows_node_has_no_shell_for_us():
    assert not Selection("", {}).allows(read_node(node(labels={"kubernetes.io/os": "windows"})))
