"""Skips the stretches in which nothing happens but offers being declined and coming back unchanged.

An agent that went once round that circle will go round again in the same time. So its next offer is
put off by as many whole rounds as fit before anything else is due, and the engine is then just
where it would have been.
"""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse

from simulations.cluster.agent import Agent
from simulations.cluster.allocator import Allocator

_ROUNDING = 1e-6


class Lulls:
    def __init__(self, allocator: Allocator, hold: float) -> None:
        """`hold` is the shortest time after which the engine lets an offer expire."""
        self.disturbed_at = -math.inf
        """When anything but that circle last happened."""
        self.declined: list[Agent] = []
        """Since the last `skip`, once for each offer."""
        self._allocator = allocator
        self._hold = hold
        self._circling: set[Agent] = set()
        """Declined since the disturbance, so that their offers will come back as no news."""
        self._news: list[float] | None = None
        """When the other agents will be offered, latest first."""
        self._skipped_at = -math.inf

    def before_decline(self, offer_ids: Iterable[str]) -> None:
        """An agent with more to offer than that is not in the circle."""
        agents = filter(None, map(self._allocator.offered.get, offer_ids))
        self.declined += filterfalse(self._allocator.awaiting.__contains__, agents)

    def skip(self, now: float, horizon: float) -> None:
        """`horizon` is when anything else is next due."""
        if self._skipped_at <= self.disturbed_at:
            self._circling, self._news = set(), None
        self._skipped_at = now
        self._circling.update(self.declined)
        for agent, offers in Counter(self.declined).items():
            due = agent.offer_due
            period = due - agent.offered_at
            # Several offers expire with the first of them, so theirs was no whole round.
            if offers == 1 and due + period <= horizon < math.inf and self._repeats(agent, now):
                rounds = (min(horizon, self._next_news(now)) - due) // period
                if rounds > 0:
                    self._allocator.offer_at(agent, self._allocator.tick(due + rounds * period))
        self.declined.clear()

    def _repeats(self, agent: Agent, now: float) -> bool:
        """Whether the next round will take as long as the one that has just ended."""
        began, due = agent.offered_at, agent.offer_due
        ends = 2 * due - began
        if began == due or abs(self._allocator.tick(ends) - ends) > _ROUNDING:
            return False  # A revive brought it between two ticks.
        # One that was kept for a job shows the next only if nothing has happened since.
        return began > self.disturbed_at or now == began + self._hold

    def _next_news(self, now: float) -> float:
        """When an offer comes that was away at the disturbance, and so may yet start something."""
        if self._news is None:
            others = self._allocator.awaiting - self._circling
            self._news = sorted((agent.offer_due for agent in others), reverse=True)
        while self._news and self._news[-1] < now:
            self._news.pop()
        return self._news[-1] if self._news else math.inf
