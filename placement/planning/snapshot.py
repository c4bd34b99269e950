"""The what-if state of a search for victims.

Each step gives a new snapshot and leaves the old one intact. So a search can clear hosts for half a
gang, or try one set of victims after another, and simply drop what does not work out.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyrsistent import pmap
from pyrsistent.typing import PMap

from placement.cluster.agent import Agent
from placement.planning.plan import Plan
from placement.planning.room import Room
from placement.queue.entry import Entry

_NO_ROOMS: PMap[Agent, Room] = pmap()


class Snapshot(NamedTuple):
    """The hosts' room. Work that is being killed counts as freed, and claims as taken."""

    plan: Plan
    rooms: PMap[Agent, Room]
    """Only for hosts whose room is not simply what the plan leaves."""

    @classmethod
    def of(cls, plan: Plan, but_for: Entry | None = None) -> Snapshot:
        snapshot, fleet = cls(plan, _NO_ROOMS), plan.fleet
        for task in fleet.dying:
            snapshot = snapshot._with(
                task.agent, snapshot.room(task.agent).freeing(task.job, task.held)
            )
        for claimant in plan.claimants:
            if not (claimant is but_for or claimant in plan.placements):
                snapshot = snapshot.taking(claimant, fleet.claims[claimant.id].agents)
        return snapshot

    def room(self, agent: Agent) -> Room:
        return (self.rooms.get(agent) if self.rooms is not _NO_ROOMS else None) or self.plan.room(
            agent
        )

    def without(self, victims: Iterable[Entry]) -> Snapshot:
        snapshot = self
        for task in (task for victim in victims for task in victim.tasks if not task.dying):
            snapshot = snapshot._with(
                task.agent, snapshot.room(task.agent).freeing(task.job, task.held)
            )
        return snapshot

    def sparing(self, victim: Entry) -> Snapshot:
        snapshot = self
        for task in (task for task in victim.tasks if not task.dying):
            snapshot = snapshot._with(
                task.agent, snapshot.room(task.agent).taking(task.job, task.held)
            )
        return snapshot

    def taking(self, claimant: Entry, agents: Sequence[Agent]) -> Snapshot:
        snapshot = self
        for agent in agents:
            room = snapshot.room(agent)
            held = room.fit(claimant) or claimant.need
            snapshot = snapshot._with(agent, room.taking(claimant.job, held))
        return snapshot

    def is_overbooked(self, agent: Agent) -> bool:
        free, tasks, exclusive_tasks = self.room(agent)
        negative = min(free[:5]) < 0 or any(amount < 0 for _, amount in free.scalars)
        return negative or (exclusive_tasks > 0 and tasks > 1)

    def _with(self, agent: Agent, room: Room) -> Snapshot:
        return Snapshot(self.plan, self.rooms.set(agent, room))
