"""Faults that storms brought out, each cut down to its cause."""

from placement import actions, events
from placement.model.hosts import Host
from placement.model.lifecycle import JobState, TaskState
from placement.model.offers import Part
from placement.model.resources import Resources
from simulations.cluster.agent import Agent
from simulations.cluster.clock import Clock
from simulations.faults.master import FallibleMaster
from simulations.settings import Latency
from tests.fixtures.cluster import Cluster, job


def test_a_killed_job_stops_counting_against_its_owners_share(cluster):
    cluster.add_host("h", cpus=2)
    cluster.submit(job("killed", user="ann"), job("kept", user="ann"))
    cluster.send(events.KillRequested("killed"))
    cluster.settle()
    cluster.submit(job("filler", user="bob"))
    cluster.submit(job("anns", user="ann"), job("bobs", user="bob"))
    cluster.finish("kept", "filler")
    cluster.submit(job("anns next", user="ann"), job("bobs next", user="bob"))
    cluster.finish("anns")
    assert cluster.live().keys() == {"bobs", "anns next"}


def test_with_no_grace_an_unreachable_task_waits_quietly_for_the_master():
    cluster = Cluster(tasks={"unreachable_grace": 0})
    cluster.add_host("h", cpus=1)
    cluster.submit(job("a"))
    cluster.update("a", TaskState.UNREACHABLE)
    cluster.send(events.Disconnected("gone"))
    cluster.wait(60)
    assert cluster.state("a") is JobState.RUNNING


def test_a_reported_host_does_not_grow_when_an_offer_overtakes_a_tasks_end(cluster):
    size = Resources.of(4, 10_000)
    cluster.add_host("h", cpus=4)
    cluster.submit(job("ended unheard", cpus=4))
    cluster.offer("h", Part(size))
    cluster.send(events.AgentsReported({"h": Host("h", size)}, complete=True))
    cluster.send(events.JobsSubmitted((job("too big", cpus=8),)))
    assert "the largest has 4 cpus" in cluster.view.why("too big", cluster.now).summary


def test_killing_a_task_that_has_ended_unheard_brings_no_stale_word_that_it_runs():
    clock, told = Clock(), []
    master = FallibleMaster(clock, Latency(), {}, told.append)
    master.supply(Agent.of(Host("h", Resources.of(1))))
    master.unacknowledged["a.1"] = [events.TaskUpdated("a.1", TaskState.RUNNING, "h", "uuid")]
    master.kill(actions.Kill("a.1", "h", 0))
    master.kill(actions.Kill("stranger.1", "h", 0))
    while clock.next_at == 0:
        clock.step()
    assert [(update.task_id, update.state) for update in told] == [("stranger.1", TaskState.GONE)]
