"""What one host would have room for, if some tasks left and others came."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placement.model.resources import Resources
from placement.state.agent import Agent
from placement.state.entry import Entry


class Room(NamedTuple):
    free: Resources
    tasks: int
    exclusive_tasks: int

    @classmethod
    def of(cls, agent: Agent) -> Room:
        """Work already being killed counts as freed, and what it is killed for as taken."""
        room = cls(agent.spare, len(agent.tasks), agent.exclusive_tasks).without(agent.dying)
        for claimant in agent.held_for:
            if claimant.agent is None:
                room = room.taking(claimant)
        return room

    def fits(self, entry: Entry) -> bool:
        return (
            self.free.covers(entry.need)
            and not self.exclusive_tasks
            and not (self.tasks and entry.record.job.exclusive)
        )

    def without(self, victims: Iterable[Entry]) -> Room:
        free, tasks, exclusive_tasks = self
        for victim in victims:
            free = free.plus(victim.need)
            tasks -= 1
            exclusive_tasks -= victim.record.job.exclusive
        return Room(free, tasks, exclusive_tasks)

    def taking(self, entry: Entry) -> Room:
        exclusive = entry.record.job.exclusive
        return Room(self.free.minus(entry.need), self.tasks + 1, self.exclusive_tasks + exclusive)

    def needed(self, entry: Entry, victims: Sequence[Entry]) -> list[Entry]:
        """`victims`, which suffice, less the needless ones. Later ones are spared first."""
        room, kept = self.without(victims), []
        for victim in reversed(victims):
            if (smaller := room.taking(victim)).fits(entry):
                room = smaller
            else:
                kept.append(victim)
        return kept[::-1]
