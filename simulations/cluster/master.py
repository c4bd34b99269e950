"""A model of a Mesos master and its agents, which refuses what a real one refuses."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from placement.actions import Kill, Launch, Reconcile, Task
from placement.events import AgentLost, Event, OfferRescinded
from placement.model.lifecycle import TaskState
from placement.model.offers import Part
from placement.wire.mesos.faults import task_update
from simulations.cluster.agent import Agent, ModelTask, subtract
from simulations.cluster.allocator import Allocator
from simulations.cluster.clock import Clock
from simulations.settings import Latency
from simulations.traces.trace import TraceJob

_is_task_id = re.compile(r"(?!\.\.?$)[^/\\\x00-\x1f\x7f]{1,255}").fullmatch


class Master:
    """Calls take effect at once. What they cause reaches `tell` later, by way of the clock."""

    def __init__(
        self,
        clock: Clock,
        latency: Latency,
        jobs: Mapping[str, TraceJob],
        tell: Callable[[Event], None],
    ) -> None:
        self.allocator = Allocator(clock, latency.offer)
        self.agents: dict[str, Agent] = {}
        self.tasks: dict[str, ModelTask] = {}
        """Those that hold resources."""
        self.refusals: Counter[TaskState] = Counter()
        """Tasks turned down: DROPPED for their offers, ERROR for what they asked."""
        self._clock = clock
        self._launch_delay = latency.launch
        self._kill_delay = latency.kill
        self._jobs = jobs
        self._tell = tell

    # The scheduler's calls

    def accept(self, launch: Launch) -> None:
        allocator = self.allocator
        agent = self.agents.get(launch.agent_id)
        offered: list[Part] = []
        valid = bool(launch.offer_ids)
        for offer_id in launch.offer_ids:
            if agent and offer_id in agent.offers and launch.role == agent.offers[offer_id].role:
                offered += agent.offers.pop(offer_id).parts
                del allocator.offered[offer_id]
            else:
                valid = False
                self.decline((offer_id,), 0)
        for task in launch.tasks:
            if not agent or not valid:
                self._refuse(task, launch, TaskState.DROPPED, "REASON_INVALID_OFFERS")
                continue
            left = subtract(offered, task.parts)
            # A trace may call its jobs anything, so only what the engine adds is judged.
            well_formed = _is_task_id(task.id.removeprefix(task.job.id))
            if left is None or task.id in self.tasks or not well_formed:
                self._refuse(task, launch, TaskState.ERROR, "REASON_TASK_INVALID")
            else:
                offered = left
                self._stage(task, agent)
        if agent and offered:
            agent.free += offered
            allocator.offer_at(agent, allocator.tick(self._clock.now))

    def decline(self, offer_ids: Iterable[str], refuse_seconds: float) -> None:
        allocator = self.allocator
        due = allocator.tick(self._clock.now + refuse_seconds)
        for agent in filter(None, map(allocator.take_back, offer_ids)):
            # A filter hides only what was declined, so it does not put off an offer of more.
            allocator.offer_at(agent, min(due, agent.offer_due))

    def kill(self, kill: Kill) -> None:
        task = self.tasks.get(kill.task_id)
        if task:
            delay = min(self._kill_delay, kill.grace_seconds)
            self._clock.at(self._clock.now + delay, self._stop, task)
        else:
            self._answer(kill.task_id, kill.agent_id)

    def reconcile(self, reconcile: Reconcile) -> None:
        everything = ((task.id, task.agent.id) for task in self.tasks.values())
        for task_id, agent_id in reconcile.tasks or everything:
            self._answer(task_id, agent_id)

    # What happens to the cluster

    def supply(self, agent: Agent) -> None:
        """Add an agent, or take note that its supply, attributes or maintenance have changed."""
        self.agents[agent.id] = agent
        self.rescind(agent)
        agent.recount()
        self.allocator.offer_at(agent, self._clock.now)

    def rescind(self, agent: Agent) -> None:
        offer_ids = list(agent.offers)
        self.decline(offer_ids, 0)
        for offer_id in offer_ids:
            self._soon(OfferRescinded(offer_id))

    def remove(self, agent: Agent) -> None:
        """The agent is gone for good, and its tasks with it."""
        del self.agents[agent.id]
        self.rescind(agent)
        for task in list(agent.tasks.values()):
            self._release(task)
            self._soon(task.status(TaskState.GONE, "REASON_AGENT_REMOVED"))
        agent.supply = ()
        agent.recount()
        self._soon(AgentLost(agent.id))

    # A task's life

    def _stage(self, task: Task, agent: Agent) -> None:
        _, _, runtime, fails = self._jobs[task.job.id]
        staged = ModelTask(task.id, agent, task.parts, runtime, fails)
        self.tasks[task.id] = agent.tasks[task.id] = staged
        self._clock.at(self._clock.now + self._launch_delay, self._start, staged)

    def _start(self, task: ModelTask) -> None:
        if task.id in task.agent.tasks:
            self._clock.at(self._clock.now + task.runtime, self._finish, task)
            self._report(task, TaskState.RUNNING)

    def _finish(self, task: ModelTask) -> None:
        if task.id in task.agent.tasks:
            self._release(task)
            self._report(task, TaskState.FAILED if task.fails else TaskState.FINISHED)

    def _stop(self, task: ModelTask) -> None:
        if task.id in task.agent.tasks:
            self._release(task)
            self._report(task, TaskState.KILLED)

    def _release(self, task: ModelTask) -> None:
        agent = task.agent
        del self.tasks[task.id], agent.tasks[task.id]
        agent.free += task.parts
        if agent.overdrawn:
            agent.recount()
        self.allocator.offer_at(agent, self.allocator.tick(self._clock.now))

    def _report(self, task: ModelTask, state: TaskState) -> None:
        """An update from the task's agent, as opposed to the master's own answers."""
        task.state = state
        self._tell(task.status(state))

    def _answer(self, task_id: str, agent_id: str) -> None:
        task = self.tasks.get(task_id)
        missing = TaskState.GONE if agent_id in self.agents else TaskState.UNKNOWN
        state = task.state if task else missing
        self._soon(task_update(task_id, state, agent_id, None, "REASON_RECONCILIATION"))

    def _refuse(self, task: Task, launch: Launch, state: TaskState, reason: str) -> None:
        self.refusals[state] += 1
        self._soon(task_update(task.id, state, launch.agent_id, None, reason))

    def _soon(self, event: Event) -> None:
        self._clock.at(self._clock.now, self._tell, event)
