"""The real engine with the least of a cluster around it, so that one event can be timed alone."""

import time
from collections.abc import Iterable, Sequence
from itertools import count, islice

from placement import events
from placement.actions import Action, Kill, Launch, Timer
from placement.engine import Engine
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.lifecycle import TaskState
from placement.model.offers import Offer, Part
from placement.model.resources import Resources
from placement.settings import Settings


class Rig:
    """Tasks start and die at once, and what is free is offered again. No timer fires by itself."""

    def __init__(self, hosts: Sequence[Host], settings: Settings | None = None) -> None:
        self.engine = Engine(settings or Settings())
        self.now = 0.0
        self.seconds = 0.0
        """All the time spent in the engine."""
        self._offer_ids = count()
        self._free = {host.name: host.resources for host in hosts}
        self._tasks: dict[str, tuple[str, Resources]] = {}
        """The agent and size of each, oldest first."""
        self._handle(events.Subscribed())
        self._handle(events.AgentsReported({host.name: host for host in hosts}))
        self._offer(self._free.items())

    def submit(self, jobs: Iterable[Job]) -> None:
        self._handle(events.JobsSubmitted(tuple(jobs)))

    def fire(self, timer: Timer, after: float) -> tuple[float, list[Action]]:
        """Returns how long the engine took over this one event, and its actions."""
        self.now += after
        before = self.seconds
        actions = self._handle(events.TimerFired(timer))
        seconds = self.seconds - before
        self._carry_out(actions)
        return seconds, actions

    def finish(self, leaving: int) -> None:
        """End the oldest tasks."""
        ending = [*islice(self._tasks, max(len(self._tasks) - leaving, 0))]
        self._offer([self._end(task_id, TaskState.FINISHED) for task_id in ending])

    def _carry_out(self, actions: Sequence[Action]) -> None:
        offers = []
        for action in actions:
            if isinstance(action, Launch):
                agent = action.agent_id
                for task in action.tasks:
                    self._tasks[task.id] = agent, task.job.resources
                    self._free[agent] = self._free[agent].minus(task.job.resources)
                    self._handle(events.TaskUpdated(task.id, TaskState.RUNNING, agent))
                offers.append((agent, self._free[agent]))
            elif isinstance(action, Kill):
                offers.append(self._end(action.task_id, TaskState.KILLED))
        self._offer(offers)

    def _end(self, task_id: str, state: TaskState) -> tuple[str, Resources]:
        agent, freed = self._tasks.pop(task_id)
        self._free[agent] = self._free[agent].plus(freed)
        self._handle(events.TaskUpdated(task_id, state, agent))
        return agent, freed

    def _offer(self, amounts: Iterable[tuple[str, Resources]]) -> None:
        offers = tuple(
            Offer(f"offer-{next(self._offer_ids)}", name, name, (Part(free),))
            for name, free in amounts
            if free.cpus or free.mem
        )
        self._handle(events.OffersReceived(offers))

    def _handle(self, event: events.Event) -> list[Action]:
        began = time.perf_counter()
        actions = self.engine.handle(event, self.now)
        self.seconds += time.perf_counter() - began
        return actions
