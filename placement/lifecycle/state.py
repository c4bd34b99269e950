"""Everything that the engine knows."""

import math
from collections import OrderedDict
from dataclasses import dataclass, field

from placement.actions import Save
from placement.cluster.agent import Agent, LiveTask, OfferSet
from placement.cluster.census import Census
from placement.cluster.fleet import Fleet
from placement.effects import Effects
from placement.events import HostCordoned, PastUsage, TaskUpdated
from placement.model.hosts import ClosedHost
from placement.model.lifecycle import JOB_MOVES, JobState
from placement.model.offers import Offer
from placement.model.records import JobRecord
from placement.planning.pool import Pool
from placement.plugins import Plugin
from placement.queue.accounts import Accounts
from placement.queue.dependencies import Dependencies
from placement.queue.entry import Entry
from placement.queue.queue import Queue
from placement.queue.runtimes import RunTimes
from placement.queue.vacancies import Vacancies
from placement.rules.inquiries import Inquiries
from placement.settings import Quota, Settings, Share, Team
from placement.teams import Roster, teams_in


@dataclass(slots=True, eq=False)
class PendingLaunch:
    """A launch that the cluster has not yet shown to have arrived."""

    id: int
    source: OfferSet
    offer_ids: tuple[str, ...]
    offers: dict[str, Offer]
    """Those that could still go to the stash."""
    tasks: list[LiveTask]
    fenced: bool = False
    unheard: int = 0


@dataclass(slots=True)
class Failures:
    """What has lately gone wrong on one agent."""

    rests: int = 0
    jobs: set[str] = field(default_factory=set)
    launches: int = 0
    launches_before: int = 0
    """How many had worked anywhere when the first of those failed."""


class State(Effects):
    def __init__(self, settings: Settings, plugins: tuple[Plugin, ...]) -> None:
        super().__init__()
        self.settings = settings
        self.plugins = plugins
        self.inquiries = Inquiries(self)

        self.jobs: dict[str, Entry] = {}
        self.next_number = 0
        self.dependencies = Dependencies(self.jobs, self.queue_of)
        self.runtimes = RunTimes()
        self.vacancies = Vacancies()
        self.past_usage: dict[str, list[PastUsage]] = {}
        """By pool, until it has a job or a host again."""
        self.recently_ended: OrderedDict[str, JobState] = OrderedDict()
        self.pools: dict[str, Pool] = {}
        self.fleets: dict[str, Fleet] = {}
        self.shares: dict[tuple[str | None, str], Share] = {}
        self.quotas: dict[tuple[str | None, str], Quota] = {}
        self.team_orders: dict[tuple[str | None, str], Team] = {}
        self.roster = Roster(settings.teams)

        self.agents: dict[str, Agent] = {}
        self.census = Census()
        self.unlisted: set[str] = set()
        """The ids of those that the last full report left out."""
        self.closed: dict[str, ClosedHost] = {}
        self.failures: dict[Agent, Failures] = {}
        self.cordons: dict[str, HostCordoned] = {}
        """By hostname."""
        self.offers: dict[str, OfferSet | PendingLaunch] = {}
        self.declines: dict[float, list[str]] = {}
        """By filter. Gathered, so that each event ends with a few calls however many offers."""
        self.tasks: dict[str, LiveTask] = {}
        self.untold: dict[LiveTask, TaskUpdated] = {}
        """Replayed failures, whose real update is awaited."""
        self.orphans: dict[str, str | None] = {}
        """Unknown tasks that were just killed, with their agent if heard of since."""
        self.launches: dict[int, PendingLaunch] = {}
        self.launching: dict[LiveTask, PendingLaunch] = {}
        self.unheard: dict[LiveTask, PendingLaunch] = {}
        """Those with no update yet, though another task of their launch has had one."""
        self.next_launch = 0
        self.refused: dict[str, None] = {}
        """The jobs that wait until the cluster will take their tasks."""

        self.connected = False
        self.suppressed = False
        self.revived_at = -math.inf
        self.unanswered_revives = 0
        self.unconfirmed: dict[LiveTask, None] = {}
        """Those that the master is being asked about."""
        self.reconcile_rounds = 0

    def pool(self, name: str) -> Pool:
        pool = self.pools.get(name)
        if pool is None:
            pool = self.pools[name] = Pool(
                self.accounts(name),
                self.jobs,
                self.fleets,
                self,
                self.inquiries,
                self.runtimes,
                self.census,
            )
            pool.changes.request_cycle()
            self.reload_accounts(pool)
            self.recall_usage(pool)
        return pool

    def queue_of(self, entry: Entry) -> Queue:
        return self.pools[entry.job.pool].queue

    def reload_accounts(self, pool: Pool) -> None:
        pool.queue.reload_accounts(teams_in(pool.name, self.settings, self.team_orders))

    def recall_usage(self, pool: Pool) -> None:
        if usages := self.past_usage.pop(pool.name, ()):
            for usage in usages:
                account = pool.queue.accounts.open(usage.user, usage.team, self.now)
                account.recall(usage.held, usage.began, usage.ended, self.now)
            pool.queue.ranking.reload()

    def accounts(self, pool: str) -> Accounts:
        """A pool's accounts, without bringing the pool into being."""
        if pool in self.pools:
            return self.pools[pool].queue.accounts
        accounts = Accounts(pool, self.settings.for_pool(pool), self.shares, self.quotas)
        accounts.reload(teams_in(pool, self.settings, self.team_orders), self.now)
        return accounts

    def save(self, entry: Entry, record: JobRecord) -> None:
        old, new = entry.record.state, record.state
        assert new is old or new in JOB_MOVES[old], (entry.record, record)
        entry.update(record)
        self.emit(Save(record))
