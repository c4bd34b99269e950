"""One pool: all that a plan is made from."""

import math
from collections.abc import Mapping

from placement.cluster.agent import Agent
from placement.cluster.changes import Changes
from placement.cluster.fleet import Fleet
from placement.effects import Effects
from placement.planning.policies import policy_for
from placement.planning.window import Window
from placement.queue.accounts import Accounts
from placement.queue.entry import Entry
from placement.queue.queue import Queue
from placement.rules.inquiries import Inquiries
from placement.settings import PoolSettings


class Pool:
    def __init__(
        self, accounts: Accounts, jobs: Mapping[str, Entry], effects: Effects, inquiries: Inquiries
    ) -> None:
        self.name = accounts.pool
        self.settings = settings = accounts.settings
        self.jobs = jobs
        """Of every pool, since an agent may change pool while it has tasks."""
        self.changes = Changes(effects, self, settings.cycle.interval)
        self.fleet = Fleet(self.name, settings, effects, self.changes)
        self.queue = Queue(self.fleet, accounts, effects, inquiries)
        self.policy = policy_for(settings)
        self.window = Window(settings.window, shrinks=self.policy.shrinks)
        self.guarded: Agent | None = None
        """The one host that lookahead keeps for the head."""
        self.nearest: tuple[float, Agent | None] = -math.inf, None
        """The host nearest to fitting the head, and when that was worked out."""
        self.idle = False
        """Nothing waits, and its offers have been declined."""

    def change_settings(self, settings: PoolSettings) -> None:
        self.settings = self.fleet.settings = settings
        self.changes.interval = settings.cycle.interval
        self.policy = policy_for(settings)
        self.window = Window(settings.window, shrinks=self.policy.shrinks)
        self.queue.reload_terms()
