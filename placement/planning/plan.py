"""A plan: placements, victims and guards. Nothing of it is real until it is committed."""

import math
from operator import itemgetter
from typing import NamedTuple

from placement.cluster.agent import Agent
from placement.model.records import Stop
from placement.model.resources import Resources
from placement.packing.amounts import Amounts, Mask
from placement.planning.placer import Placer, Slot, both
from placement.planning.pool import Pool
from placement.planning.room import Room
from placement.queue.accounts import Allowance
from placement.queue.entry import Entry
from placement.queue.walk import Walk
from placement.rules.request import Moment, Request


class Clearing(NamedTuple):
    """Hosts to claim for a job, and the jobs that must make way there."""

    claimant: Entry
    agents: tuple[Agent, ...]
    victims: list[Entry]
    stop: Stop


class Plan:
    def __init__(self, pool: Pool, moment: Moment) -> None:
        self.placements: dict[Entry, tuple[Slot, ...]] = {}
        self.clearings: list[Clearing] = []
        self.guarded = pool.guarded
        self.questions: dict[Request, None] = {}
        """Jobs whose extenders must be asked again."""
        self.considered = 0

        self.pool = pool
        self.fleet = pool.fleet
        self.moment = moment
        self.now = moment.now
        self.allowance = Allowance()
        self.walk = Walk(pool.queue, moment, self.allowance)
        self.free_cpus = pool.fleet.offered_cpus
        """On all hosts together: a cheap way to pass over jobs that cannot fit."""
        self._placer: Placer | None = None
        self._unclaimed: Mask | None = None
        if self.fleet.claims:
            claims = self.fleet.claims.values()
            self._unclaimed = ~self.fleet.mask(agent for claim in claims for agent in claim.agents)

    def place(self, entry: Entry, among: Mask | None = None) -> tuple[Slot, ...]:
        """Put the job on the best unclaimed hosts of `among`, if it fits there."""
        self.considered += 1
        return self._place(entry, both(among, self._unclaimed))

    def place_on_claim(self, entry: Entry) -> None:
        if self._place(entry, self.fleet.mask(self.fleet.claims[entry.id].agents)):
            self.considered += 1

    def take_back(self, entry: Entry) -> None:
        slots = self.placements.pop(entry)
        assert self._placer is not None
        self._placer.take_back(entry, slots)
        self.allowance.take_back(entry)
        self.free_cpus += entry.need.cpus

    def clear(self, clearing: Clearing) -> None:
        self.clearings.append(clearing)
        self._unclaimed = both(self._unclaimed, ~self.fleet.mask(clearing.agents))

    def is_claiming(self, entry: Entry) -> bool:
        return entry.id in self.fleet.claims or any(c.claimant is entry for c in self.clearings)

    def room(self, agent: Agent) -> Room:
        """What is free there now."""
        room = Room(agent.spare, len(agent.tasks), agent.exclusive_tasks)
        for job, held in self.moment.added.get(agent.row, ()):
            room = room.taking(job, held)
        return room

    def ends(self, agent: Agent) -> list[tuple[float, Resources]]:
        """When each task there will have ended by its limit, soonest first, and what it holds."""
        ends = [(task.ends_by, task.held) for task in agent.tasks if task.ends_by < math.inf]
        for job, held in self.moment.added.get(agent.row, ()):
            if job.max_runtime is not None:
                ends.append((self.now + job.max_runtime, held))
        return sorted(ends, key=itemgetter(0))

    def spare(self) -> Amounts:
        spare = self.fleet.spare().copy() if self.moment.added else self.fleet.spare()
        for row in self.moment.added:
            spare.set(row, self.room(self.fleet.agents[row]).free)
        return spare

    def _place(self, entry: Entry, among: Mask | None) -> tuple[Slot, ...]:
        if entry.need.cpus > self.free_cpus or not self.allowance.admits(entry):
            return ()
        if self._placer is None:
            self._placer = Placer(self.moment, self.fleet.tables())
            self._placer.unjudged = self.questions
        slots = self._placer.place(entry, among)
        if slots:
            self.placements[entry] = slots
            self.allowance.start(entry)
            self.free_cpus -= entry.need.cpus
        return slots
