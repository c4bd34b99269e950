"""The model master, with all that goes wrong in a cluster and all that Mesos does about it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from placement.actions import Acknowledge, Kill, Task
from placement.events import AgentLost, AgentsReported, Event, OffersReceived, TaskUpdated
from placement.model.lifecycle import TaskState
from simulations.cluster.agent import Agent, ModelTask
from simulations.cluster.clock import Clock
from simulations.cluster.master import Master
from simulations.settings import Latency
from simulations.traces.trace import TraceJob

_RESEND_SECONDS = 10


class FallibleMaster(Master):
    def __init__(
        self,
        clock: Clock,
        latency: Latency,
        jobs: Mapping[str, TraceJob],
        tell: Callable[[Event], None],
    ) -> None:
        super().__init__(clock, latency, jobs, tell)
        self.history: dict[str, ModelTask] = {}
        """Every task that was ever launched."""
        self.given_up: set[str] = set()
        """Tasks of which Mesos itself lost track, so that another attempt is excused."""
        self.unacknowledged: dict[str, list[TaskUpdated]] = {}
        """By task, oldest first. Only the oldest is sent, again and again."""
        self.on_launch: Callable[[Task, Agent], None] = lambda task, agent: None
        self._unreachable: set[str] = set()
        self._recovering: set[str] = set()

    def allocate(self) -> None:
        offers = self.allocator.allocate()
        for offer in offers:
            if self._is_away(offer.agent_id):
                self.allocator.take_back(offer.id)
        if offers := tuple(offer for offer in offers if not self._is_away(offer.agent_id)):
            self._tell(OffersReceived(offers))

    def report_agents(self) -> None:
        listed = {id: agent.host() for id, agent in self.agents.items() if not self._is_away(id)}
        self._tell(AgentsReported(listed, complete=True))

    def end_session(self) -> None:
        self.decline(list(self.allocator.offered), 0)
        self.allocator.suppress()

    def acknowledge(self, call: Acknowledge) -> None:
        pending = self.unacknowledged.get(call.task_id)
        if pending and pending[0].uuid == call.uuid and not self._is_away(call.agent_id):
            del pending[0]
            if pending:
                self._send(pending[0])
            else:
                del self.unacknowledged[call.task_id]

    def kill(self, kill: Kill) -> None:
        """Mesos passes on the KILL of any task that it knows, and one that has ended ignores it."""
        if self._is_away(kill.agent_id):
            self._answer(kill.task_id, kill.agent_id)
        elif kill.task_id in self.tasks or kill.task_id not in self.unacknowledged:
            super().kill(kill)

    # Faults

    def remove(self, agent: Agent) -> None:
        self._unreachable.discard(agent.id)
        self._recovering.discard(agent.id)
        for task_id in self._known_on(agent):
            self.given_up.add(task_id)
            self.unacknowledged.pop(task_id, None)
        super().remove(agent)

    def partition(self, agent: Agent) -> None:
        """Its tasks go on running, out of the master's sight."""
        self._unreachable.add(agent.id)
        self.rescind(agent)
        for task_id in self._known_on(agent):
            self.given_up.add(task_id)
            self._soon(self.history[task_id].status(TaskState.UNREACHABLE, "REASON_AGENT_REMOVED"))
        self._soon(AgentLost(agent.id))

    def evict(self, task: ModelTask) -> None:
        self._release(task)
        self._report(task, TaskState.KILLED, "REASON_CONTAINER_PREEMPTED")

    def fail_over(self) -> None:
        """The new master says nothing of an agent's tasks until it registers again."""
        self._recovering = self.agents.keys() - self._unreachable

    def heal(self, agent: Agent) -> None:
        if agent.id in self._unreachable:
            self._unreachable.remove(agent.id)
            for task in agent.tasks.values():
                self._soon(task.status(task.state, "REASON_AGENT_REREGISTERED"))
            self.register(agent)

    def register(self, agent: Agent) -> None:
        self._recovering.discard(agent.id)
        self.allocator.offer_at(agent, self._clock.now)
        self.report_agents()

    # How these change a task's life

    def _stage(self, task: Task, agent: Agent) -> None:
        self.on_launch(task, agent)
        super()._stage(task, agent)
        self.history[task.id] = self.tasks[task.id]

    def _report(self, task: ModelTask, state: TaskState, reason: str = "") -> None:
        task.state = state
        pending = self.unacknowledged.setdefault(task.id, [])
        pending.append(replace(task.status(state, reason), uuid=f"{task.id}/{state}"))
        if len(pending) == 1:
            self._send(pending[0])

    def _send(self, update: TaskUpdated) -> None:
        if update in self.unacknowledged.get(update.task_id, ()):
            self._clock.at(self._clock.now + _RESEND_SECONDS, self._send, update)
            if not self._is_away(update.agent_id):
                self._soon(update)

    def _answer(self, task_id: str, agent_id: str) -> None:
        if agent_id in self._unreachable:
            self.given_up.add(task_id)
            self._soon(TaskUpdated(task_id, TaskState.UNREACHABLE, agent_id))
        elif agent_id in self._recovering:
            return
        elif pending := self.unacknowledged.get(task_id):
            self._soon(self.history[task_id].status(pending[0].state, "REASON_RECONCILIATION"))
        else:
            super()._answer(task_id, agent_id)

    def _is_away(self, agent_id: str) -> bool:
        return agent_id in self._unreachable or agent_id in self._recovering

    def _known_on(self, agent: Agent) -> list[str]:
        known = self.tasks | self.unacknowledged
        return [task_id for task_id in known if self.history[task_id].agent is agent]
