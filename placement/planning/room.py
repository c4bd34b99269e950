"""What one host would have room for, if some tasks left and others came."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from placement.cluster.agent import Agent, LiveTask
from placement.model.devices import fit
from placement.model.jobs import Job
from placement.model.resources import Resources
from placement.rules.gangs import most_per_host
from placement.rules.request import Request


class Room(NamedTuple):
    free: Resources
    tasks: int
    exclusive_tasks: int

    def fit(self, request: Request) -> Resources | None:
        """What one task of the job would hold here, if there is room for it."""
        if self.exclusive_tasks or (self.tasks and request.job.exclusive):
            return None
        return fit(self.free, request.need)

    def members(self, request: Request) -> int:
        """How many of the job's members there is room for."""
        if self.free.cpus < request.need.cpus:
            return 0
        room, most, count = self, most_per_host(request.job), 0
        while count < most and (held := room.fit(request)):
            count += 1
            if count < most:
                room = room.taking(request.job, held)
        return count

    def freeing(self, job: Job, held: Resources) -> Room:
        return Room(self.free.plus(held), self.tasks - 1, self.exclusive_tasks - job.exclusive)

    def taking(self, job: Job, held: Resources) -> Room:
        return Room(self.free.minus(held), self.tasks + 1, self.exclusive_tasks + job.exclusive)

    def keeping(self, tasks: Iterable[LiveTask], agent: Agent) -> Room:
        """With those of the tasks put back that run on this agent and were counted as freed."""
        room = self
        for task in tasks:
            if task.agent is agent and not task.dying:
                room = room.taking(task.job, task.held)
        return room
