"""Refusals at submission."""

import math

import pytest

from placement import actions, events
from placement.errors import RefusedError
from placement.model.constraints import Group, GroupRule
from placement.model.jobs import Job
from placement.model.resources import Resources
from tests.fixtures.cluster import Cluster, job

QUOTAS = {"ann": {"cpus": 4, "mem": "2G", "gpus": 0}, "ben": {"count": 0}}
OVER = "quota: it alone needs {}, and the quota of {} is {}"
BAD_ID = "id: an id has 1 to 240 bytes, with no slash or control character"
BAD_AMOUNT = "resources: an amount is negative or absurdly large"


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (job("held"), "id: another job has this id"),
        (job("fine"), "id: another job has this id"),
        *((job(id_), BAD_ID) for id_ in ("", "a/b", "a\\b", "a\n", "x" * 241, "é" * 121, "\ud800")),
        (Job("j", Resources(cpus=-1)), BAD_AMOUNT),
        (job("j", mem=1e18), BAD_AMOUNT),
        (job("j", scalars={"fpga": -2}), BAD_AMOUNT),
        (job("j", gpus=1.5), "gpus: ask for whole gpus or for a part of one, not for 1.5"),
        (job("j", max_attempts=0), "max_attempts: it must be at least 1"),
        *(
            (job("j", max_runtime=limit), "max_runtime: it must be a number of seconds")
            for limit in (-1, math.inf, math.nan)
        ),
        (job("j", 5, user="ann"), OVER.format("5 cpus", "ann", "4 cpus")),
        (job("j", 1, 3072, user="ann"), OVER.format("3 GB", "ann", "2 GB")),
        (job("j", gpus=1, user="ann"), OVER.format("1 gpu", "ann", "0 gpus")),
        (job("j", user="ben"), OVER.format("1 task", "ben", "0 tasks")),
        (job("j", group=Group("old")), "group: group old already has other rules"),
        (job("j", group=Group("new", soft=True)), "group: group new already has other rules"),
        (job("j", after=("held", "typo")), "after: there is no job typo"),
        (job("j", after=("j",)), "after: a cycle: j waits for j"),
    ],
)
def test_one_bad_job_turns_its_whole_batch_down_with_the_reason(bad, reason):
    cluster = Cluster(quotas=QUOTAS)
    cluster.submit(job("held", group=Group("old", GroupRule.UNIQUE)))
    answer = cluster.send(events.JobsSubmitted((job("fine", group=Group("new")), bad)))
    assert answer == [actions.Refuse(bad.id, reason)]
    assert [waiting.id for waiting in cluster.view.waiting()] == ["held"]


def test_jobs_at_the_very_limits_are_taken():
    cluster = Cluster(quotas=QUOTAS, pools={"roomy": {"quotas": {"ann": {"cpus": 64}}}})
    cluster.submit(
        job("é" * 120),
        job("at quota", 4, 2048, user="ann"),
        job("at.pool.quota", 64, user="ann", pool="roomy"),
        job("too big for any host", 1e6),
    )
    assert len(cluster.view.waiting()) == 4


def test_admitting_numbers_a_batch_and_changes_nothing(cluster):
    cluster.submit(job("first"))
    batch = [job("a", pool="new"), job("b", after=("a", "a"))]
    records = cluster.engine.admit(batch, 5)
    assert [(r.number, r.submitted_at, r.awaiting) for r in records] == [(1, 5, ()), (2, 5, ("a",))]
    assert cluster.engine.admit(batch, 5) == records
    assert [pool.name for pool in cluster.view.pools(5)] == ["default"]
    with pytest.raises(RefusedError, match=r"^job first: id: another job has this id$"):
        cluster.engine.admit([job("first")], 5)
