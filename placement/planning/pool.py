"""One pool: all that a plan is made from."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.cluster.agent import OfferSet
from placement.cluster.changes import Changes
from placement.cluster.fleet import Fleet
from placement.effects import Effects
from placement.model.resources import Resources
from placement.planning.passes import Passes
from placement.planning.policies import policy_for
from placement.planning.waste import Waste
from placement.planning.window import Window
from placement.queue.accounts import Accounts
from placement.queue.batches import Batch
from placement.queue.entry import Entry
from placement.queue.queue import Queue
from placement.queue.runtimes import RunTimes
from placement.rules.inquiries import Inquiries
from placement.settings import PoolSettings


@dataclass(slots=True)
class Guard:
    """The room that a blocked job is gathering."""

    entry: Entry
    rows: list[int]
    begins: float
    """When the job could start there, or infinity if that is not known."""
    slack: dict[int, Resources]
    """By row, what the job will not need, and so any other may have."""
    searched_at: float


class KeptHosts(NamedTuple):
    """What an overdue batch keeps from its owner's later jobs."""

    begins: NDArray[np.float64]
    """By row, when one of its jobs could start there. Infinity where the host is not kept."""
    searched_at: float
    version: int
    """Of the fleet."""


class Pool:
    def __init__(
        self,
        accounts: Accounts,
        jobs: Mapping[str, Entry],
        effects: Effects,
        inquiries: Inquiries,
        runtimes: RunTimes,
    ) -> None:
        self.name = accounts.pool
        self.settings = settings = accounts.settings
        self.jobs = jobs
        """Of every pool, since an agent may change pool while it has tasks."""
        self.changes = Changes(effects, self, settings.cycle.interval)
        self.fleet = Fleet(self.name, settings, effects, self.changes)
        self.queue = Queue(self.fleet, accounts, effects, inquiries, runtimes)
        self._follow(settings)
        self.guards: dict[Entry, Guard] = {}
        """As last planned, so that a guard stays put unless another host is clearly better."""
        self.kept_hosts: dict[Batch, KeptHosts | None] = {}
        self.gathering: tuple[float, Set[int]] = -math.inf, frozenset()
        """The rows that the head guards, and when that was worked out."""
        self.kept_offers: dict[OfferSet, None] = {}
        """Those that are kept past `offers.hold`, since they gather for a job."""
        self.passes = Passes(self.queue)
        self.refused_without_cpus = False
        """Such offers are declined for long, so a job that needs no cpus has to ask for them."""
        self.idle = False
        """Nothing waits, and its offers have been declined."""

    def change_settings(self, settings: PoolSettings) -> None:
        self.settings = settings
        self.fleet.follow(settings)
        self.changes.interval = settings.cycle.interval
        self._follow(settings)
        self.queue.reload_terms()

    def _follow(self, settings: PoolSettings) -> None:
        self.policy = policy_for(settings)
        self.window = Window(settings.window, shrinks=self.policy.shrinks)
        # A wrong expectation is mended by reclaim, so without that only limits count.
        self.learns = self.policy.learns and settings.backfill.reclaim
        self.waste = Waste(settings.rebalancer)
        self.rebalances = settings.rebalancer.enabled and settings.ranking == "dru"
