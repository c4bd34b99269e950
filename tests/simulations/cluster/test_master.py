import math

import pytest

from placement.actions import Kill, Launch, Reconcile, Task
from placement.events import AgentLost, OfferRescinded
from placement.model.lifecycle import TaskState
from placement.model.offers import Part
from placement.model.resources import Resources, total
from simulations.cluster.agent import Agent
from simulations.cluster.clock import Clock
from simulations.cluster.master import Master
from simulations.settings import Latency
from tests.fixtures.traces import entry

JOB = entry("job", runtime=10)


def cpus(amount, reservation=""):
    return Part(Resources.of(cpus=amount), (), reservation)


def ports(begin, end):
    return Part(Resources.of(ports=end - begin + 1), ((begin, end),))


class Cluster:
    """Agent `a` has 8 cpus, 2 more reserved, and ten ports. Agent `b` has 4 cpus."""

    def __init__(self):
        self.clock, self.heard = Clock(), []
        latency = Latency(offer=1, launch=0.5, kill=2)
        self.master = Master(self.clock, latency, {"job": JOB}, self.heard.append)
        self.master.supply(Agent("a", "a", [cpus(8), cpus(2, "batch"), ports(100, 109)]))
        self.master.supply(Agent("b", "b", [cpus(4)]))
        self.offers = {}
        self.run_until(0)

    def run_until(self, time):
        allocator = self.master.allocator
        while min(self.clock.next_at, allocator.next_at) <= time:
            if self.clock.next_at <= allocator.next_at:
                self.clock.step()
            else:
                self.offers.update((offer.id, offer) for offer in allocator.allocate())
        self.clock.now = time

    def held(self, agent_id):
        return tuple(self.master.agents[agent_id].offers)

    def offered_cpus(self, agent_id):
        parts = [part for offer in self.held(agent_id) for part in self.offers[offer].parts]
        return total(part.resources for part in parts).cpus / 1000

    def accept(self, *tasks, offer_ids=None, ids=None, role="*"):
        ids = ids or [f"job.{number}" for number in range(1, len(tasks) + 1)]
        tasks = tuple(Task(id, JOB.job, tuple(parts)) for id, parts in zip(ids, tasks, strict=True))
        self.master.accept(Launch(1, "a", role, offer_ids or self.held("a"), tasks, 10))
        self.run_until(self.clock.now + 1)

    def states(self):
        return [(event.task_id, event.state) for event in self.heard if hasattr(event, "state")]


@pytest.fixture
def cluster():
    return Cluster()


def test_a_task_runs_after_the_launch_delay_and_frees_its_resources_when_done(cluster):
    cluster.accept([cpus(7), cpus(2, "batch")])
    assert cluster.states() == [("job.1", TaskState.RUNNING)]
    assert cluster.offered_cpus("a") == 1
    cluster.run_until(10.4)
    assert len(cluster.heard) == 1
    cluster.run_until(11)
    assert cluster.states()[-1] == ("job.1", TaskState.FINISHED)
    assert (len(cluster.held("a")), cluster.offered_cpus("a")) == (2, 10)


def test_an_offer_used_twice_drops_the_task(cluster):
    used = cluster.held("a")
    cluster.accept([cpus(1)])
    cluster.accept([cpus(1)], offer_ids=used, ids=["job.2"])
    assert cluster.states()[-1] == ("job.2", TaskState.DROPPED)
    assert cluster.heard[-1].reason == "REASON_INVALID_OFFERS"


def test_offers_of_two_agents_drop_the_task_and_both_come_back(cluster):
    both = cluster.held("a") + cluster.held("b")
    cluster.accept([cpus(1)], offer_ids=both)
    assert cluster.states() == [("job.1", TaskState.DROPPED)]
    assert (cluster.offered_cpus("a"), cluster.offered_cpus("b")) == (10, 4)
    assert not set(both) & set(cluster.held("a") + cluster.held("b"))


def test_another_roles_offer_drops_the_task(cluster):
    cluster.accept([cpus(1)], role="other")
    assert cluster.states() == [("job.1", TaskState.DROPPED)]


def test_the_third_of_three_rounded_thirds_is_an_error(cluster):
    cluster.accept(*[[cpus(8 / 3)]] * 3)
    assert dict(cluster.states()) == {
        "job.1": TaskState.RUNNING,
        "job.2": TaskState.RUNNING,
        "job.3": TaskState.ERROR,
    }


@pytest.mark.parametrize(
    "parts",
    [
        [cpus(9)],
        [cpus(1, "unknown")],
        [ports(109, 110)],
        [ports(100, 101), ports(101, 102)],
        [Part(Resources.of(ports=1))],
    ],
)
def test_a_task_must_name_parts_that_were_offered(cluster, parts):
    cluster.accept(parts)
    assert cluster.states() == [("job.1", TaskState.ERROR)]
    assert cluster.offered_cpus("a") == 10


@pytest.mark.parametrize("task_id", ["", ".", "..", "a/b", "a\\b", "a\nb", "x" * 256])
def test_a_bad_task_id_is_an_error(cluster, task_id):
    cluster.accept([cpus(1)], ids=[task_id])
    assert cluster.states() == [(task_id, TaskState.ERROR)]


def test_a_live_id_used_again_is_an_error_while_the_first_task_runs_on(cluster):
    cluster.accept([cpus(1)])
    cluster.accept([cpus(1)])
    cluster.run_until(20)
    states = [state for _, state in cluster.states()]
    assert states == [TaskState.RUNNING, TaskState.ERROR, TaskState.FINISHED]


@pytest.mark.parametrize(("grace", "gone_at"), [(10, 3), (0.5, 1.5)])
def test_a_kill_takes_its_delay_or_the_grace_period_if_shorter(cluster, grace, gone_at):
    cluster.accept([cpus(1)])
    cluster.master.kill(Kill("job.1", "a", grace))
    cluster.run_until(gone_at - 0.1)
    assert cluster.master.tasks
    cluster.run_until(gone_at)
    assert not cluster.master.tasks
    cluster.run_until(60)
    assert cluster.states()[1:] == [("job.1", TaskState.KILLED)]


def test_killing_or_reconciling_a_stranger_answers_gone_if_its_agent_is_known(cluster):
    cluster.master.kill(Kill("x", "a", 0))
    cluster.master.reconcile(Reconcile((("y", "z"),)))
    cluster.run_until(0)
    assert cluster.states() == [("x", TaskState.GONE), ("y", TaskState.UNKNOWN)]


def test_a_filter_holds_until_it_expires_or_more_comes_free(cluster):
    cluster.accept([cpus(1)])
    cluster.master.decline(cluster.held("a") + cluster.held("b"), 30)
    cluster.run_until(11)
    assert (cluster.offered_cpus("a"), cluster.offered_cpus("b")) == (10, 0)
    cluster.run_until(31)
    assert cluster.offered_cpus("b") == 4


def test_nothing_is_offered_from_suppress_until_revive_which_clears_filters(cluster):
    cluster.master.decline(cluster.held("a"), 0)
    cluster.master.decline(cluster.held("b"), 3600)
    cluster.master.allocator.suppress()
    assert cluster.master.allocator.next_at == math.inf
    cluster.run_until(50.5)
    cluster.master.allocator.revive()
    cluster.run_until(50.5)
    assert (cluster.offered_cpus("a"), cluster.offered_cpus("b")) == (10, 4)


def test_a_removed_agent_loses_its_offers_and_tasks(cluster):
    cluster.accept([cpus(1)])
    [offer_id] = cluster.held("a")
    cluster.master.remove(cluster.master.agents["a"])
    cluster.run_until(60)
    assert {OfferRescinded(offer_id), AgentLost("a")} < set(cluster.heard)
    assert cluster.states()[1:] == [("job.1", TaskState.GONE)]
    assert [agent.id for agent in cluster.master.allocator.offered.values()] == ["b"]


def test_a_supply_that_shrinks_below_what_runs_is_never_exceeded_by_offers(cluster):
    cluster.accept([cpus(6)])
    agent = cluster.master.agents["a"]
    agent.supply = [cpus(4)]
    cluster.master.supply(agent)
    cluster.run_until(5)
    assert cluster.offered_cpus("a") == 0
    cluster.run_until(11)
    assert cluster.offered_cpus("a") == 4
