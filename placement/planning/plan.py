"""A plan: placements, victims and guards. Nothing of it is real until it is committed."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse, tee
from operator import attrgetter
from typing import NamedTuple

from placement.cluster.agent import Agent, Ends, in_time_order
from placement.model.records import Stop
from placement.model.resources import Resources
from placement.packing.amounts import Mask
from placement.planning.placer import Placer, Slot, both
from placement.planning.pool import Guard, KeptHosts, Pool
from placement.planning.room import Room
from placement.queue.accounts import Allowance
from placement.queue.batches import Batch
from placement.queue.entry import Entry
from placement.queue.vetting import Vetting
from placement.rules.request import Moment, Request

LATE = 5.0
"""Seconds past its expected end after which a task is taken to have outlived it."""
_TASKS = attrgetter("tasks")


class Clearing(NamedTuple):
    """Hosts to claim for a job, one for each member, and the jobs that must make way."""

    claimant: Entry
    agents: tuple[Agent, ...]
    victims: list[Entry]
    stop: Stop


class Plan:
    def __init__(self, pool: Pool, moment: Moment) -> None:
        self.placements: dict[Entry, tuple[Slot, ...]] = {}
        self.clearings: list[Clearing] = []
        self.guards: list[Guard] = []
        self.kept_hosts: dict[Batch, KeptHosts | None] = {}
        self.express: list[Entry] = []
        """Short jobs that pass a head that fits."""
        self.passed: list[Entry] = []
        """The jobs whose room they took."""
        self.questions: dict[Request, None] = {}
        """Jobs whose extenders must be asked again."""
        self.considered = 0
        self.more_to_try = False
        """Whether another plan could place more, once this one is committed."""
        self.partial = False
        """Only new jobs were tried, and what the last plan found about the others stands."""
        self.retry_at = math.inf
        """When the passing of time alone may call for a new plan."""
        self.reclaim_at = math.inf
        """The same for reclaim alone."""

        self.pool = pool
        self.fleet = fleet = pool.fleet
        self.learns = pool.learns
        self.moment = moment
        self.now = moment.now
        self.allowance = Allowance()
        self.vetting = Vetting(pool.queue, moment, self.allowance)
        [unread] = tee(self.vetting.sift(pool.queue.order(self.allowance)), 1)
        self.ranked: Callable[[], Iterator[Entry]] = unread.__copy__  # type: ignore[attr-defined]
        """The queue from its start, ranked lazily and only once. It must not change meanwhile."""
        self.free_cpus = fleet.offered_cpus
        """On all hosts together: a cheap way to pass over jobs that cannot fit."""
        self.unclaimed: Mask | None = None
        self._placer: Placer | None = None
        self._ends: dict[Agent, Ends] = {}
        self.claimants: Sequence[Entry] = ()
        """The jobs that hosts are held for, and that have yet to be launched."""
        if fleet.claims:
            claims = fleet.claims.values()
            self.unclaimed = ~fleet.mask(agent for claim in claims for agent in claim.agents)
            self.claimants = [pool.jobs[claim.job.id] for claim in claims if not claim.launched]
            for claimant in self.claimants:
                self.allowance.promise(claimant)

    def unplaced(self) -> Iterator[Entry]:
        return filterfalse(self.placements.__contains__, filterfalse(_TASKS, self.ranked()))

    def first_unplaced(self) -> Entry | None:
        return next(self.unplaced(), None)

    def place(self, entry: Entry, among: Mask | None = None) -> tuple[Slot, ...]:
        """Put the job on the best unclaimed hosts of `among`, if it fits there."""
        return self._place(entry, among if self.unclaimed is None else both(among, self.unclaimed))

    def place_on_claim(self, entry: Entry) -> tuple[Slot, ...]:
        return self._place(entry, self.fleet.mask(self.fleet.claims[entry.id].agents))

    def take_back(self, entry: Entry) -> None:
        assert self._placer is not None
        self._placer.take_back(entry, self.placements.pop(entry))
        self.allowance.take_back(entry)
        self.free_cpus += entry.total.cpus

    def clear(self, clearing: Clearing) -> None:
        self.clearings.append(clearing)
        self.allowance.promise(clearing.claimant)
        self.unclaimed = both(self.unclaimed, ~self.fleet.mask(clearing.agents))

    def is_claiming(self, entry: Entry) -> bool:
        return entry.id in self.fleet.claims or (
            bool(self.clearings) and any(each.claimant is entry for each in self.clearings)
        )

    def may_fit(self, entry: Entry) -> bool:
        """False if the job could use only a few hosts, and none has the room on offer."""
        known = self.vetting.known_hosts(entry)
        if known is None or known.rows is None:
            return True
        agents, need = self.fleet.agents, entry.need
        return any(
            agents[row].offered.covers(need) and self.free_on(agents[row]).covers(need)
            for row in known.rows
        )

    def free_on(self, agent: Agent) -> Resources:
        return self.room(agent).free if agent.row in self.moment.added else agent.spare

    def room(self, agent: Agent) -> Room:
        """What is free there, once this plan's jobs have started."""
        room = Room(agent.spare, len(agent.tasks), agent.exclusive_tasks)
        if agent.row in self.moment.added:
            for job, held in self.moment.added[agent.row]:
                room = room.taking(job, held)
        return room

    def runtime(self, entry: Entry) -> float:
        """How long the job is taken to run, or infinity."""
        if self.learns:
            return entry.expected_runtime()
        return math.inf if entry.job.max_runtime is None else entry.job.max_runtime

    def ends(self, agent: Agent) -> Ends:
        """Of the tasks there, with those of this plan. Do not change the list."""
        now, ends = self.now, self._ends.get(agent)
        if ends is None:
            ends = self._ends[agent] = agent.expected_ends(now) if self.learns else agent.limits()
        if added := self.moment.added.get(agent.row):
            jobs = self.pool.jobs
            more = [(now + self.runtime(jobs[job.id]), held) for job, held in added]
            return in_time_order(ends + more)
        return ends

    def _place(self, entry: Entry, among: Mask | None) -> tuple[Slot, ...]:
        if entry.total.cpus > self.free_cpus or (
            entry.account.capped and not self.allowance.admits(entry)
        ):
            return ()
        if entry.rules and not self.may_fit(entry):
            return ()
        if self._placer is None:
            self._placer = Placer(self.moment, self.fleet.tables(), self.questions)
        slots = self._placer.place(entry, among)
        if slots:
            self.placements[entry] = slots
            self.allowance.start(entry)
            self.free_cpus -= entry.total.cpus
        return slots
