"""What one host would have room for, if some tasks left and others came."""

from __future__ import annotations

from typing import NamedTuple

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

    @property
    def overbooked(self) -> bool:
        negative = min(self.free[:5]) < 0 or any(amount < 0 for _, amount in self.free.scalars)
        return negative or (self.exclusive_tasks > 0 and self.tasks > 1)
