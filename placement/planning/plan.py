"""A plan: placements, victims and guards. Nothing of it is real until it is committed."""

import math
from collections.abc import Iterator
from itertools import filterfalse, tee
from operator import attrgetter
from typing import NamedTuple

from placement.cluster.agent import Agent
from placement.model.records import Stop
from placement.model.resources import total
from placement.packing.amounts import Mask
from placement.planning.placer import Placer, Slot, both
from placement.planning.pool import Guard, Pool
from placement.planning.timeline import Timeline
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry, Rank
from placement.queue.runnable import Runnable
from placement.rules.request import Moment, Request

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
        self.clearings: dict[Entry, Clearing] = {}
        self.lost = 0.0
        """The work of its victims, in seconds of the whole pool."""
        self.guards: list[Guard] = []
        self.questions: dict[Request, None] = {}
        """Jobs whose extenders must be asked again."""
        self.considered = 0
        self.more_to_try = False
        """Whether another plan could place more, once this one is committed."""
        self.retry_at = self.reclaim_at = self.rebalance_at = math.inf
        """When time alone may allow a placement, the head's claim, and another job's."""

        self.pool = pool
        self.fleet = fleet = pool.fleet
        self.moment = moment
        self.now = moment.now
        self.allowance = Allowance()
        self.runnable = Runnable(pool.queue, moment, self.allowance)
        self.ranks: dict[Entry, Rank] = {}
        """Of the jobs that have been read from the queue."""
        self._unread: Iterator[Entry] | None = None
        self.free_cpus = fleet.offered_cpus
        """On all hosts together: a cheap way to pass over jobs that cannot fit."""
        self.unclaimed: Mask | None = None
        self._placer: Placer | None = None
        self._timeline: Timeline | None = None
        self.claimants: list[Entry] = []
        """The jobs that hosts are held for, and that have yet to be launched."""
        if fleet.claims:
            claims = fleet.claims.values()
            self.unclaimed = ~fleet.mask(agent for claim in claims for agent in claim.agents)
            self.claimants = [pool.jobs[claim.job.id] for claim in claims if not claim.launched]
            for claimant in self.claimants:
                self.allowance.promise(claimant)

    @property
    def timeline(self) -> Timeline:
        """Ask only once the claimants have been tried on their hosts."""
        if self._timeline is None:
            pool = self.pool
            self._timeline = Timeline(self.fleet, self.moment, pool.jobs, learns=pool.reclaims)
            for claimant in filterfalse(self.placements.__contains__, self.claimants):
                self._timeline.claim(claimant, self.fleet.claims[claimant.id].agents)
        return self._timeline

    def ranked(self) -> Iterator[Entry]:
        """The queue from its start, ranked lazily and only once. It must not change meanwhile."""
        if self._unread is None:
            order = self.pool.queue.order(self.now, self.allowance, self.ranks)
            [self._unread] = tee(self.runnable.among(order), 1)
        return self._unread.__copy__()  # type: ignore[attr-defined,no-any-return]

    def has_passed(self, backfilled: Entry, head: Entry | None) -> bool:
        """By the rank that it started with. Its owner's falling usage does not make that good."""
        if head is None or head.queued_at > backfilled.tasks[0].launched_at:
            return False
        started_with, ahead = backfilled.rank_at_launch, self.ranks.get(head)
        return bool(started_with and ahead and ahead < started_with)

    def unplaced(self) -> Iterator[Entry]:
        return filterfalse(self.placements.__contains__, filterfalse(_TASKS, self.ranked()))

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
        claimant, agents, victims, _ = clearing
        self.clearings[claimant] = clearing
        self.allowance.promise(claimant)
        self.unclaimed = both(self.unclaimed, ~self.fleet.mask(agents))
        self.timeline.evict(task for victim in victims for task in victim.tasks)
        self.timeline.claim(claimant, agents)

    def is_claiming(self, entry: Entry) -> bool:
        return entry.id in self.fleet.claims or entry in self.clearings

    def may_fit(self, entry: Entry) -> bool:
        """False if the job could use only a few hosts, and none has the room on offer."""
        known = self.runnable.known_hosts(entry)
        if known is None or known.rows is None:
            return True
        agents, need, added = self.fleet.agents, entry.need, self.moment.added
        return any(
            agents[row].offered.covers(
                total((held for _, held in added[row]), need) if row in added else need
            )
            for row in known.rows
        )

    def _place(self, entry: Entry, among: Mask | None) -> tuple[Slot, ...]:
        if entry.total.cpus > self.free_cpus or (
            entry.account.capped and not self.allowance.admits(entry)
        ):
            return ()
        if entry.rules and not self.may_fit(entry):
            return ()
        if self._placer is None:
            fleet = self.fleet
            self._placer = Placer(
                self.moment, fleet.tables(), self.questions, fleet.scarcity.tiers()
            )
        slots = self._placer.place(entry, among)
        if slots:
            self.placements[entry] = slots
            self.allowance.start(entry)
            self.free_cpus -= entry.total.cpus
        return slots
