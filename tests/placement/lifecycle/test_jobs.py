import pytest

from placement import RefusedError, events
from tests.fixtures.cluster import Cluster, job


def test_a_job_fails_unless_it_has_started_in_time(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("early", start_by=60), job("late", start_by=60))
    cluster.wait(30)
    cluster.restart()
    cluster.wait(30)
    assert (cluster.state("early"), cluster.state("late")) == ("running", "failed")
    assert cluster.records["late"].reason == "it had not started in time, after 60 s"


@pytest.mark.parametrize("ranking", ["dru", "fifo"])
def test_the_operators_latest_choice_goes_first_also_after_a_restart(ranking):
    cluster = Cluster(ranking=ranking)
    cluster.submit(job("a"), job("b"), job("c"))
    for job_id in "bc":
        cluster.send(events.MovedToFront(job_id))
        cluster.wait(1)
    for _ in range(2):
        assert [record.job.id for record in cluster.view.queue("default", 9)] == ["c", "b", "a"]
        cluster.restart()


def test_a_pool_gives_a_default_limit_and_refuses_one_above_its_maximum():
    cluster = Cluster(pools={"default": {"runtime": {"default": "1h", "max": "3h"}}})
    cluster.submit(job("j"), job("elsewhere", pool="other"))
    assert [record.job.max_runtime for record in cluster.records.values()] == [3600, None]
    with pytest.raises(RefusedError, match="pool default allows at most 3 h"):
        cluster.engine.admit([job("long", max_runtime=20_000)], 0)


def test_a_job_that_no_known_host_could_run_is_told_of_beforehand(cluster):
    assert cluster.view.no_host_for(job("j", 8)) is None
    cluster.add_host("h", 4)
    assert cluster.view.no_host_for(job("j", 4)) is None
    assert "needs 8 cpus, the largest has 4 cpus" in cluster.view.no_host_for(job("j", 8))
    assert cluster.view.no_host_for(job("j", pool="x")) == "no host is known in pool x"


def test_thousands_of_patterns_are_tested_over_several_events(cluster):
    names = [f"host-{n}" for n in range(400)]
    cluster.hosts = dict.fromkeys(names, (job("j", 1, 1).resources, {}))
    cluster.send(events.AgentsReported({name: cluster.host(name) for name in names}))
    cluster.hosts = {}
    wheres = [";".join(f"hostname~[h{n}-{n}{m}]*" for m in range(32)) for n in range(10)]
    jobs = [job(f"j{n}", where=f"{wheres[n % 10]};hostname~[h{n}]o*") for n in range(10)]
    jobs += [job(f"k{n}", where=wheres[n].replace("*", "?*")) for n in range(10)]
    cluster.send(events.JobsSubmitted(tuple(jobs)))
    assert cluster.pool().backing_off
    cluster.settle()
    assert cluster.pool().queued == 20
