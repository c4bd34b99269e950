"""One pool: all that a plan is made from."""

import math
from collections.abc import Container, Mapping, Sequence, Set
from dataclasses import dataclass

from placement.cluster.agent import OfferSet
from placement.cluster.census import Census
from placement.cluster.changes import Changes
from placement.cluster.fleet import Fleet
from placement.effects import Effects
from placement.model.resources import Resources
from placement.planning.policies import policy_for
from placement.planning.preemption import LostWork
from placement.planning.timeline import Start
from placement.planning.window import Window
from placement.queue.accounts import Accounts
from placement.queue.entry import Entry, Status
from placement.queue.queue import Queue
from placement.queue.runtimes import RunTimes
from placement.rules.inquiries import Inquiries
from placement.settings import PoolSettings

_GUARANTEES_WEIGHED_WITHIN = 15.0


@dataclass(slots=True, eq=False)
class Guard:
    """The room that a blocked job is gathering."""

    entry: Entry
    start: Start
    slack: dict[int, Resources | None]
    """By guarded row, what the job will not need there, and so any other may have."""
    searched_at: float


class Pool:
    def __init__(
        self,
        accounts: Accounts,
        jobs: Mapping[str, Entry],
        fleets: dict[str, Fleet],
        effects: Effects,
        inquiries: Inquiries,
        runtimes: RunTimes,
        census: Census,
    ) -> None:
        self.name = accounts.pool
        self.settings = settings = accounts.settings
        self.jobs = jobs
        """Of every pool, since an agent may change pool while it has tasks."""
        self.changes = Changes(effects, self, settings.cycle.interval)
        self.fleet = fleets[self.name] = Fleet(
            self.name, settings, effects, self.changes, fleets, census
        )
        self.queue = Queue(self.fleet, accounts, effects, inquiries, runtimes)
        self._follow(settings)
        self.guards: dict[Entry, Guard] = {}
        """As last planned, so that a guard stays put unless another host is clearly better."""
        self.gathering: tuple[float, Set[int]] = -math.inf, frozenset()
        """The rows that the head guards, and when that was worked out."""
        self.kept_offers: dict[OfferSet, None] = {}
        """Those that are kept past `offers.hold`, since they gather for a job."""
        self.lost_work = LostWork()
        self._rebalanced_at = -math.inf
        self.rebalancings = 0
        """Counts the cycles that weighed the claims of every owner, and not only the head's."""
        self.refused_without_cpus = False
        """Such offers are declined for long, so a job that needs no cpus has to ask for them."""
        self.idle = False
        """Nothing waits, and its offers have been declined."""

    def change_settings(self, settings: PoolSettings) -> None:
        self.settings = settings
        self.fleet.follow(settings)
        self.changes.interval = settings.cycle.interval
        self._follow(settings)

    def remember_guards(self, guards: Sequence[Guard], placed: Container[Entry]) -> None:
        """A plan works out only those that it needs, so the others stand."""
        latest = {guard.entry: guard for guard in guards}
        for entry, guard in self.guards.items():
            if (
                len(latest) < self.guard_depth
                and entry.status is Status.QUEUED
                and entry not in placed
            ):
                latest.setdefault(entry, guard)
        self.guards = latest

    @property
    def next_rebalancing(self) -> float:
        interval = self.settings.rebalancer.interval
        if self.queue.accounts.any_guarantee and not self.policy.is_baseline:
            return self._rebalanced_at + min(interval, _GUARANTEES_WEIGHED_WITHIN)
        return (
            self._rebalanced_at + interval if self.rebalances and interval < math.inf else math.inf
        )

    def note_rebalancing(self, now: float) -> None:
        self.rebalancings += 1
        self._rebalanced_at = now

    def _follow(self, settings: PoolSettings) -> None:
        self.policy = policy = policy_for(settings)
        self.window = Window(settings.window, shrinks=not policy.is_baseline)
        depth = settings.window.guard_depth
        self.guard_depth = depth if policy.max_guards is None else policy.max_guards
        self.reclaims = settings.backfill.reclaim and not policy.is_baseline
        """Reclaim mends a wrong expectation, so without it only limits count."""
        fair = settings.rebalancer.enabled and settings.ranking == "dru"
        self.rebalances = fair and not policy.is_baseline
