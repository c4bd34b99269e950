"""What each kind of bad end costs a job and its host."""

import pytest

from placement import Resources, TaskState, actions, events
from placement.model.jobs import Uri
from placement.model.lifecycle import Fault
from tests.fixtures.cluster import Cluster, job


def end(cluster, job_id, fault, **fields):
    cluster.update(job_id, TaskState.FAILED, fault=fault, **fields)
    cluster.wait(11)


def test_a_job_that_cannot_be_set_up_on_a_second_host_fails_and_says_so():
    cluster = Cluster(bad_hosts={"failures": 1})
    for name in "abc":
        cluster.add_host(name, 1)
    cluster.submit(job("j", max_attempts=5))
    for _ in range(2):
        end(cluster, "j", Fault.SETUP, message="no such file", exit_code=1)
    record = cluster.records["j"]
    assert (record.state, cluster.outcomes("j")) == ("failed", ["lost", "failed"])
    assert record.reason == "it could not be set up on 2 hosts: no such file"
    assert [attempt.exit_code for attempt in record.attempts] == [None, None]
    assert {host.status for host in cluster.view.hosts(cluster.now)} == {"ready"}


def test_on_the_only_host_the_first_failure_to_set_up_is_the_jobs(cluster):
    cluster.add_host("a", 1)
    cluster.submit(job("j"))
    end(cluster, "j", Fault.SETUP)
    assert (cluster.state("j"), cluster.outcomes("j")) == ("failed", ["failed"])


def test_evictions_never_cost_a_retry():
    cluster = Cluster(tasks={"max_free_retries": 0})
    cluster.add_host("a", 1)
    cluster.submit(job("j", free_retries=False))
    for _ in range(3):
        end(cluster, "j", Fault.EVICTED)
    assert cluster.outcomes("j") == ["preempted"] * 3 + [None]


def test_a_limit_that_the_cluster_enforced_reads_as_our_own(cluster):
    cluster.add_host("a", 1)
    cluster.submit(job("j", max_runtime=600))
    end(cluster, "j", Fault.LIMIT)
    assert cluster.records["j"].reason == "it ran past its limit of 10 min"


@pytest.mark.parametrize(("real_update", "exit_code"), [(True, 3), (False, None)])
def test_a_replayed_failure_waits_for_the_real_one(cluster, real_update, exit_code):
    cluster.add_host("a", 1)
    cluster.submit(job("j"))
    cluster.fail("j", reason="REASON_RECONCILIATION")
    assert cluster.state("j") == "running"
    if real_update:
        cluster.update("j", TaskState.FAILED, message="exit 3", exit_code=3, uuid="u")
    cluster.wait(30)
    assert (cluster.state("j"), cluster.attempt("j").exit_code) == ("failed", exit_code)


def test_an_orphan_that_answers_each_kill_is_killed_only_now_and_then(cluster):
    cluster.answers_kills = False
    for _ in range(210):
        cluster.send(events.TaskUpdated("ghost.1", TaskState.RUNNING, "a"))
        cluster.wait(0.1)
    assert len(cluster.sent(actions.Kill)) == 5


def test_a_launch_may_be_refused_for_only_some_of_its_tasks(cluster):
    cluster.answers_launches = False
    cluster.add_host("a", 2)
    cluster.submit(job("kept"), job("refused"))
    [launch] = cluster.unanswered
    cluster.send(events.LaunchFailed(launch.id, "429", task_ids=("refused.1",)))
    assert (cluster.outcomes("kept"), cluster.outcomes("refused")) == ([None], [])
    assert cluster.pool().offers_held == 0 and cluster.pool().used == Resources.of(1, 1)


def test_no_attempt_ends_before_it_starts_when_the_clock_was_set_back(cluster):
    cluster.now = 1000
    cluster.add_host("a", 1)
    cluster.submit(job("j"), job("next"))
    cluster.now = 400
    cluster.filters.clear()
    cluster.restart()
    cluster.finish("j")
    assert cluster.records["j"].ended_at == cluster.attempt("j").ended_at == 1000
    assert cluster.attempt("next").started_at == cluster.attempt("next").launched_at == 1000


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("no size for 'ann@https://ann:s3cret%21@h/f?sig=s3cret%3D'", "no size for 'ann@URI 1'"),
        ("sent on to https://mirror/f?other=s3cret", "sent on to a URI"),
        ("cannot open 'f?sig=s3cret='", "cannot open 'f?***'"),
        ("nonnumeric port: 's3cret!@h'", "nonnumeric port: '***@h'"),
    ],
)
def test_what_a_cluster_says_of_a_uri_is_kept_without_its_secrets(cluster, said, shown):
    cluster.add_host("a", 1)
    cluster.submit(job("j", uris=(Uri("https://ann:s3cret%21@h/f?sig=s3cret%3D"),)))
    end(cluster, "j", Fault.SETUP, message=said)
    reasons = {cluster.records["j"].reason, cluster.attempt("j").reason}
    assert reasons == {f"it could not be set up on 1 host: {shown}"}
