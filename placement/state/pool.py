"""One pool: its hosts, its users, and every job of it by place."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from placement.queueing.dru import DruRanking
from placement.queueing.fifo import FifoRanking
from placement.queueing.parking import Parking
from placement.scheduling.window import Window
from placement.settings import PoolSettings
from placement.state.accounts import Accounts
from placement.state.agent import Agent
from placement.state.alarms import Alarm
from placement.state.entry import Entry, Place
from placement.state.fleet import Fleet

if TYPE_CHECKING:
    from placement.matching.peers import Peers
    from placement.state.state import State

_, _, _BACKOFF, _PARKED, _ASKING, _QUEUED, _BACKFILLED, _RUNNING = Place


class Pool:
    def __init__(self, state: State, name: str, settings: PoolSettings) -> None:
        self.state = state
        self.name = name
        self.settings = settings
        self.fleet = Fleet(settings.fitness)
        self.accounts = Accounts(name, settings, state.shares, state.quotas)
        self.ranking: DruRanking | FifoRanking = (
            DruRanking(self.accounts, self.fleet) if settings.ranking == "dru" else FifoRanking()
        )
        self.window = Window(settings)
        self.parking = Parking()
        self.counts = [0] * len(Place)
        self.groups: dict[tuple[str, str], Peers] = {}
        self.backfilled: dict[Entry, None] = {}
        self.claimants: dict[Entry, None] = {}
        """Jobs for which a host is held."""
        self.dying: dict[Entry, None] = {}
        self.resting: dict[Agent, None] = {}

        self.head: Entry | None = None
        self.head_since = 0.0
        self.guarded: Agent | None = None
        """The one host that lookahead keeps for the head."""
        self.nearest: tuple[float, Agent | None] = -math.inf, None
        """The host nearest to fitting the head, and when that was worked out."""
        self.paused = False
        self.idle = False
        """Nothing waits, and its offers have been declined."""

        self.epoch = 0
        """Counts the changes to the queue that could allow a launch."""
        self.untried = False
        """Something has changed that no cycle has tried yet."""
        self.cycle_due = False
        self.last_cycle = -math.inf

    @property
    def queued(self) -> int:
        return self.counts[_QUEUED]

    @property
    def wants_offers(self) -> bool:
        """Parked jobs count: they must not suppress the offers that would wake them."""
        counts = self.counts
        return bool(counts[_QUEUED] or counts[_PARKED] or counts[_BACKOFF] or counts[_ASKING])

    def put(self, entry: Entry, place: Place) -> None:
        """The only way that a job changes place."""
        old, entry.place = entry.place, place
        self.counts[old] -= 1
        self.counts[place] += 1
        if old is _QUEUED:
            entry.account.queued -= 1
        elif old is _BACKFILLED:
            del self.backfilled[entry]
        elif old is _PARKED:
            self.parking.remove(entry)
        if place is _QUEUED:
            entry.account.queued += 1
        elif place is _BACKFILLED:
            self.backfilled[entry] = None
        self.ranking.move(entry, old, place)
        # With the queue empty, the end of a running task leaves a cycle nothing to do.
        if not self.cycle_due and (old is not _RUNNING or self.queued or self.backfilled):
            self.request_cycle()

    def set_priority(self, entry: Entry, priority: int) -> None:
        self.ranking.move(entry, entry.place, Place.NOWHERE)
        entry.priority = priority
        self.ranking.move(entry, Place.NOWHERE, entry.place)
        self.touch()

    def touch(self) -> None:
        """Something changed that could allow a launch on offers that were tried before."""
        self.epoch += 1
        self.untried = True
        if not self.cycle_due:
            self.request_cycle()

    def request_cycle(self) -> None:
        if not self.cycle_due:
            self.cycle_due = True
            at = max(self.state.now, self.last_cycle + self.settings.cycle.interval)
            self.state.alarms.set(Alarm.CYCLE, self, at)

    def set_head(self, entry: Entry | None, now: float) -> None:
        if self.head is not None:
            self.head.head_time += now - self.head_since
            self.state.alarms.cancel(Alarm.STALL, self)
        self.head, self.head_since = entry, now

    def head_wait(self, now: float) -> float:
        return self.head.head_time + now - self.head_since if self.head else 0.0
