"""What one host would have room for, if some tasks left and others came."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placement.cluster.agent import Agent
from placement.model.jobs import Job
from placement.model.resources import Resources
from placement.queue.entry import Entry


class Room(NamedTuple):
    free: Resources
    tasks: int
    exclusive_tasks: int

    @classmethod
    def of(cls, agent: Agent) -> Room:
        """Work already being killed counts as freed, and what it is killed for as taken."""
        room = cls(agent.spare, len(agent.tasks), agent.exclusive_tasks)
        for task in agent.tasks if agent.fleet.dying else ():
            if task.dying:
                room = room.freeing(task.job, task.held)
        for claim in agent.claims:
            if not claim.launched:
                room = room.taking(claim.job, claim.need)
        return room

    def fits(self, entry: Entry) -> bool:
        return (
            self.free.covers(entry.need)
            and not self.exclusive_tasks
            and not (self.tasks and entry.job.exclusive)
        )

    def freeing(self, job: Job, held: Resources) -> Room:
        return Room(self.free.plus(held), self.tasks - 1, self.exclusive_tasks - job.exclusive)

    def taking(self, job: Job, held: Resources) -> Room:
        return Room(self.free.minus(held), self.tasks + 1, self.exclusive_tasks + job.exclusive)

    def without(self, victims: Iterable[Entry]) -> Room:
        room = self
        for victim in victims:
            room = room.freeing(victim.job, victim.need)
        return room

    def needed(self, entry: Entry, victims: Sequence[Entry]) -> list[Entry]:
        """`victims`, which suffice, less the needless ones. Later ones are spared first."""
        room, kept = self.without(victims), []
        for victim in reversed(victims):
            if (smaller := room.taking(victim.job, victim.need)).fits(entry):
                room = smaller
            else:
                kept.append(victim)
        return kept[::-1]
