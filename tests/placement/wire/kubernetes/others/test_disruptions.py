import pytest

from placement.wire.kubernetes.others.catalog import Catalog, Kind
from placement.wire.kubernetes.others.disruptions import shielded, would_be_replaced
from tests.fixtures.pods import IGNORES_DISRUPTIONS, pod

FAILS_ON_ANY_STATUS = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}


@pytest.mark.parametrize(
    ("spec", "failed", "survives"),
    [
        ({}, 0, True),
        ({}, 6, False),
        ({"backoffLimit": 0}, 0, False),
        ({"parallelism": 7}, 0, False),
        ({"parallelism": 7, "completions": 2}, 0, True),
        ({"backoffLimit": 2**31 - 1, "backoffLimitPerIndex": 0}, 0, False),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORES_DISRUPTIONS}, 0, True),
        (
            {"podFailurePolicy": {"rules": [FAILS_ON_ANY_STATUS, *IGNORES_DISRUPTIONS["rules"]]}},
            0,
            False,
        ),
    ],
)
def test_a_job_survives_by_its_failure_policy_or_with_a_retry_for_each_pod(spec, failed, survives):
    catalog, metadata = Catalog(), {"name": "j", "namespace": "ns", "uid": "j"}
    spec = {"backoffLimit": 6, "parallelism": 1} | spec
    catalog.set(Kind.JOB, {"metadata": metadata, "spec": spec, "status": {"failed": failed}})
    assert would_be_replaced(pod("p", owner="Job/j"), catalog) is survives


@pytest.mark.parametrize(
    ("owner", "replaced"),
    [(None, False), ("Job/unseen", False), ("SparkApplication/x", False), ("RayCluster/x", True)],
)
def test_other_pods_are_replaced_if_their_controller_is_known_to_do_that(owner, replaced):
    assert would_be_replaced(pod("p", owner=owner), Catalog()) is replaced


def test_a_budget_exposes_only_as_many_as_it_can_spare_and_counts_those_that_leave():
    pods = [pod(name, labels={"app": "db"}, nodeName="n") for name in "abcd"] + [pod("other")]
    budget = {"spec": {"selector": {"matchLabels": {"app": "db"}}}}
    budget["status"] = {"disruptionsAllowed": 2}
    assert shielded(pods, [budget]) == {"ns-a", "ns-b"}
    pods[3]["metadata"]["deletionTimestamp"] = "now"
    assert shielded(pods, [budget]) == {"ns-a", "ns-b"}
