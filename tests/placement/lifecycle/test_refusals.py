import pytest

from placement.actions import Launch
from placement.events import KillRequested, RefusalsLifted, Subscribed, TasksRefused
from placement.model.constraints import Constraint
from placement.model.resources import Resources
from tests.fixtures.cluster import Cluster, job


def refused(wanted, instead=None):
    """On two hosts of 2 cpus."""
    cluster = Cluster()
    cluster.answers_launches = False
    cluster.add_host("a", 2)
    cluster.add_host("b", 2)
    cluster.submit(wanted)
    launches, cluster.unanswered = cluster.unanswered, []
    cluster.answers_launches = True
    task_ids = tuple(task.id for launch in launches for task in launch.tasks)
    cluster.send(TasksRefused(task_ids, "not today", instead))
    for launch in launches:
        cluster.reoffer(launch.agent_id)
    cluster.wait(600)
    return cluster


@pytest.mark.parametrize("gang", [1, 2])
@pytest.mark.parametrize("lifting", [RefusalsLifted(("j",)), Subscribed()])
def test_a_refused_job_waits_at_no_cost_and_holds_nobody_up(gang, lifting):
    cluster = refused(job("j", 2, gang=gang))
    assert len(cluster.sent(Launch)) == gang
    assert cluster.why("j").summary.endswith("the cluster refuses it: not today.")
    cluster.submit(job("later", 2))
    assert not cluster.attempt("later").backfilled
    cluster.finish("later")
    cluster.send(lifting)
    for name in "ab":
        cluster.reoffer(name)
    cluster.wait(10)
    assert (cluster.outcomes("j"), cluster.records["j"].failures) == ([None] * gang, 0)


def test_a_refused_job_that_was_killed_stays_so():
    cluster = refused(job("j"))
    cluster.send(KillRequested("j"))
    cluster.send(RefusalsLifted(("j",)))
    cluster.wait(10)
    assert (cluster.state("j"), cluster.outcomes("j")) == ("killed", [])


def test_a_job_is_placed_again_as_the_cluster_would_run_it():
    elsewhere = (Constraint.parse("hostname=b"),)
    cluster = refused(job("j", 1), job("j", 2, overhead=Resources.of(1), constraints=elsewhere))
    (task,) = cluster.sent(Launch)[-1].tasks
    assert (cluster.attempt("j").host, task.parts[0].resources.cpus) == ("b", 2000)
    assert cluster.outcomes("j") == [None]
