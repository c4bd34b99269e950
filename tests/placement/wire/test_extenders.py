import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.events import ExtenderAnswered
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources
from placement.wire import extenders as wire
from tests.fixtures.extenders import extender_call
from tests.fixtures.traces import host


def request(*arguments, **options):
    return json.loads(wire.encode_request(extender_call(*arguments, **options)))


def answer(verb, reply, **settings):
    return wire.decode_reply(extender_call(verb, **settings), json.dumps(reply).encode())


def nodes(*names):
    return {"items": [{"metadata": {"name": name}} for name in names]}


def victims(name, *ids):
    return {"NodeNameToMetaVictims": {name: {"Pods": [{"UID": each} for each in ids]}}}


@pytest.mark.parametrize("prefix", ["http://x/api", "http://x/api/", "http://x/api//"])
@pytest.mark.parametrize("verb", ["v1/fit", "/v1/fit"])
def test_prefix_and_verb_are_joined_by_one_slash(prefix, verb):
    assert wire.url(extender_call(url=prefix, filter_verb=verb)) == "http://x/api/v1/fit"


@pytest.mark.parametrize("verb", ["filter", "prioritize"])
def test_a_request_has_nodes_or_names_and_null_for_the_other(verb):
    full, short = request(verb), request(verb, node_cache_capable=True)
    assert list(full) == list(short) == ["Pod", "Nodes", "NodeNames"]
    assert [node["metadata"]["name"] for node in full["Nodes"]["items"]] == ["a", "b"]
    assert (full["NodeNames"], short["Nodes"], short["NodeNames"]) == (None, None, ["a", "b"])
    assert full["Pod"] == short["Pod"]


def test_victims_are_pods_or_ids_and_null_for_the_other():
    full, short = request("preempt"), request("preempt", node_cache_capable=True)
    [pod] = full["NodeNameToVictims"]["a"]["Pods"]
    assert (pod["metadata"]["uid"], pod["spec"]["nodeName"]) == ("victim", "a")
    assert pod["status"] == {"phase": "Running"}
    assert short["NodeNameToMetaVictims"] == {
        "a": {"Pods": [{"UID": "victim"}], "NumPDBViolations": 0}
    }
    assert (full["NodeNameToMetaVictims"], short["NodeNameToVictims"]) == (None, None)


def test_a_job_is_a_pod_without_its_secrets():
    need = Resources.of(0.5, 128, 0.5, 2, 3, {"licence": 1.5})
    secrets = {"command": "run --password x", "env": (("KEY", "x"),)}
    job = Job("id", need, "ann", name="nightly", image="alpine", labels=(("a", "b"),), **secrets)
    amounts = {
        "cpu": "500m",
        "memory": "128Mi",
        "ephemeral-storage": "524288",
        "nvidia.com/gpu": "2",
        "offerpack/ports": "3",
        "licence": "1500m",
    }
    resources = {"requests": amounts, "limits": amounts}
    assert request(job=job)["Pod"] == {
        "metadata": {
            "name": "id",
            "namespace": "ann",
            "uid": "id",
            "labels": {"a": "b"},
            "annotations": {"offerpack/name": "nightly", "offerpack/pool": "default"},
        },
        "spec": {
            "containers": [{"name": "main", "image": "alpine", "resources": resources}],
            "priority": 50,
        },
        "status": {"phase": "Pending"},
    }


def test_a_host_is_a_node_with_its_attributes_as_labels():
    attributes = ("rack", "r1"), ("tag", "x"), ("tag", "y")
    [node] = wire.node_list([Host("h", Resources.of(8, 1024), attributes)])["items"]
    labels = {"rack": "r1", "tag": "x,y", "kubernetes.io/hostname": "h"}
    assert node["metadata"] == {"name": "h", "uid": "h", "labels": labels}
    assert node["status"]["allocatable"] == {"cpu": "8", "memory": "1024Mi"}


def test_agents_that_share_a_hostname_are_one_node():
    twins = [host("h", 1), host("h", 2)]
    assert len(request(hosts=twins)["Nodes"]["items"]) == 1
    assert request(hosts=twins, node_cache_capable=True)["NodeNames"] == ["h"]


@pytest.mark.parametrize(
    ("names_only", "reply", "passed"),
    [
        (False, {"Nodes": nodes("a"), "NodeNames": ["b"]}, "a"),
        (True, {"Nodes": nodes("a"), "NodeNames": ["b"]}, "b"),
        (True, {"Nodes": nodes("a"), "NodeNames": None}, "a"),
        (True, {"Nodes": nodes("a"), "NodeNames": []}, ""),
        (True, {"nodenames": ["a", "b"], "error": ""}, "ab"),
        (False, {"nodes": {"Items": [{"Metadata": {"Name": "b"}}]}}, "b"),
        (False, {"Nodes": {"items": None}, "FailedNodes": None}, ""),
        (False, {}, ""),
    ],
)
def test_the_survivors_are_read_as_kubernetes_reads_them(names_only, reply, passed):
    expected = ExtenderAnswered(7, passed=frozenset(passed))
    assert answer("filter", reply, node_cache_capable=names_only) == expected


def test_failures_only_give_reasons_each_on_one_short_line():
    failed, hopeless = {"a": "ignored", "b": "loses"}, {"b": "no\nway" + "!" * 1000}
    reply = {"Nodes": nodes("a"), "FailedNodes": failed, "FailedAndUnresolvableNodes": hopeless}
    found = answer("filter", reply)
    assert (found.passed, found.refusals) == ({"a"}, {"b": "no way".ljust(300, "!")})


def test_a_repeated_host_scores_twice_and_a_missing_score_is_nothing():
    reply = [{"Host": "a", "Score": 3}, {"host": "a", "score": 20}, {"Host": "b"}]
    assert answer("prioritize", reply).scores == {"a": 23, "b": 0}
    assert answer("prioritize", None) == ExtenderAnswered(7)


def test_a_reply_may_keep_change_or_drop_the_victims():
    assert answer("preempt", victims("a", "victim")).victims == {"a": ("victim",)}
    assert answer("preempt", victims("a", "other", "other")).victims == {"a": ("other",)}
    assert answer("preempt", {"NodeNameToMetaVictims": {}}) == ExtenderAnswered(7)
    assert answer("preempt", victims("a"), ignorable=True) == ExtenderAnswered(7)


@pytest.mark.parametrize(
    ("verb", "reply", "error"),
    [
        ("filter", {"Error": "out of\nlicences"}, "it reported: out of licences"),
        ("filter", {"Nodes": nodes("c")}, "node 'c', which it was not asked about"),
        ("filter", {"Nodes": nodes("A")}, "node 'A', which it was not asked about"),
        ("filter", {"NodeNames": ["c"]}, "node 'c', which it was not asked about"),
        ("filter", {"FailedNodes": {"c": "no"}}, "node 'c', which it was not asked about"),
        ("filter", {"FailedNodes": {"a": 1}}, "the reason for 'a' is not text"),
        ("filter", {"NodeNames": [["a"]]}, "a node's name is not text"),
        ("filter", {"NodeNames": "a"}, "NodeNames is not an array"),
        ("filter", [], "is not an object"),
        ("prioritize", {}, "the whole is not an array"),
        ("prioritize", [{"Host": "c", "Score": 1}], "node 'c', which it was not asked about"),
        ("prioritize", [{"Host": "a", "Score": "1"}], "the score of 'a' is not a number"),
        ("prioritize", [{"Host": "a", "Score": True}], "the score of 'a' is not a number"),
        ("prioritize", [{"Host": "a", "Score": float("nan")}], "the score of 'a' is not a number"),
        ("prioritize", [{"Host": "a", "Score": 10**400}], "the score of 'a' is not a number"),
        ("preempt", victims("b", "victim"), "node 'b', which it was not asked about"),
        ("preempt", victims("a", "stranger"), "job 'stranger', which is not on a"),
        ("preempt", victims("a"), "leaves a with no victims"),
    ],
)
def test_a_wrong_reply_is_an_error_that_says_what_is_wrong(verb, reply, error):
    assert error in answer(verb, reply, node_cache_capable=True).error


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b'{"Nodes":', b"\xff\xfe\xfd", b"[" * 10**6, b"9" * 10**4], ids=len
)
def test_what_is_not_json_is_an_error(body):
    assert wire.decode_reply(extender_call(), body).error == "the reply is not JSON"


KEYS = "Nodes NodeNames FailedNodes items metadata name Host Score NodeNameToMetaVictims Pods UID a"
REPLIES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from(["a", "c", "victim", "\ud800"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=8,
)


@given(REPLIES)
def test_no_reply_raises_or_brings_in_a_host_that_was_not_asked_about(reply):
    for verb in ("filter", "prioritize", "preempt"):
        found = answer(verb, reply, node_cache_capable=True)
        assert {*found.passed, *found.refusals, *found.scores, *found.victims} <= {"a", "b"}
        assert (found.error or "").isprintable()
