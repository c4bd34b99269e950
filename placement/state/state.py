"""Everything that the engine knows, and the actions that the current event has led to."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from placement.actions import Action, Save
from placement.extenders.inquiries import Inquiries
from placement.matching.eligibility import candidates
from placement.model.lifecycle import JOB_MOVES, JobState
from placement.model.offers import Offer
from placement.model.records import JobRecord
from placement.plugins import Plugin
from placement.settings import Quota, Settings, Share
from placement.state.accounts import Accounts
from placement.state.agent import Agent, Lot
from placement.state.alarms import Alarms
from placement.state.entry import Entry
from placement.state.pool import Pool


@dataclass(slots=True, eq=False)
class PendingLaunch:
    """An ACCEPT that Mesos has not yet shown to have arrived."""

    id: int
    lot: Lot
    offer_ids: tuple[str, ...]
    offers: dict[str, Offer]
    """Those that could still go to the stash."""
    entries: list[Entry]
    fenced: bool = False


@dataclass(slots=True)
class Tally:
    offers: Counter[str] = field(default_factory=Counter)
    preemptions: Counter[str] = field(default_factory=Counter)
    offers_stashed: int = 0
    launch_failures: int = 0
    launches: int = 0
    hint_errors: int = 0
    plugin_errors: int = 0
    extender_errors: int = 0
    flush_rescues: int = 0


class State:
    def __init__(self, settings: Settings, plugins: tuple[Plugin, ...]) -> None:
        self.settings = settings
        self.plugins = plugins
        self.now = -math.inf
        self.actions: list[Action] = []
        self.emit = self.actions.append
        self.alarms = Alarms(self.actions)
        self.tally = Tally()
        self.inquiries = Inquiries(self, candidates)

        self.jobs: dict[str, Entry] = {}
        self.next_number = 0
        self.dependants: dict[str, dict[Entry, None]] = {}
        self.recently_ended: OrderedDict[str, JobState] = OrderedDict()
        self.pools: dict[str, Pool] = {}
        self.shares: dict[tuple[str | None, str], Share] = {}
        self.quotas: dict[tuple[str | None, str], Quota] = {}

        self.agents: dict[str, Agent] = {}
        self.cordons: dict[str, bool] = {}
        """By hostname: whether it is being drained too."""
        self.offers: dict[str, Lot | PendingLaunch] = {}
        self.declines: dict[float, list[str]] = {}
        """By filter. Gathered, so that each event ends with a few calls however many offers."""
        self.launches: dict[int, PendingLaunch] = {}
        self.next_launch = 0

        self.connected = False
        self.suppressed = False
        self.revived_at = -math.inf
        self.unanswered_revives = 0
        self.unconfirmed: dict[Entry, None] = {}
        """Live attempts that the master is being asked about."""
        self.reconcile_rounds = 0

    def pool(self, name: str) -> Pool:
        pool = self.pools.get(name)
        if pool is None:
            pool = self.pools[name] = Pool(self, name, self.settings.for_pool(name))
            pool.request_cycle()
        return pool

    def accounts(self, pool: str) -> Accounts:
        """A pool's accounts, without bringing the pool into being."""
        if pool in self.pools:
            return self.pools[pool].accounts
        return Accounts(pool, self.settings.for_pool(pool), self.shares, self.quotas)

    def save(self, entry: Entry, record: JobRecord) -> None:
        old = entry.record.state
        assert record.state is old or record.state in JOB_MOVES[old], (entry.record, record)
        entry.record = record
        self.emit(Save(record))
