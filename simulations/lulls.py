"""Skips the stretches in which nothing happens but offers being declined and coming back unchanged.

An agent that went once round that circle will go round again in the same time. So its next offer is
put off by as many whole rounds as fit before anything else is due, and the engine is then just
where it would have been.
"""

import math
from collections import Counter

from simulations.cluster.agent import Agent
from simulations.cluster.allocator import Allocator


class Lulls:
    def __init__(self, allocator: Allocator, hold: float) -> None:
        """`hold` is the shortest time after which the engine lets an offer expire."""
        self.disturbed_at = -math.inf
        """When anything but that circle last happened."""
        self.declined: list[Agent] = []
        """Since the last `skip`, once for each offer."""
        self._allocator = allocator
        self._hold = hold
        self._skipped_at = -math.inf
        self._news: list[float] = []
        """When the agents come back whose offers were away at the disturbance, latest first."""

    def skip(self, now: float, horizon: float) -> None:
        """`horizon` is when anything else is next due."""
        allocator, declined, news = self._allocator, Counter(self.declined), self._news
        self.declined.clear()
        if self._skipped_at <= self.disturbed_at:
            news[:] = sorted(allocator.times_due(but_for=declined), reverse=True)
        self._skipped_at = now
        while news and news[-1] < now:
            news.pop()
        if news and news[-1] < horizon:
            horizon = news[-1]  # That offer may yet start something.
        for agent, offers in declined.items():
            due, offered_at = agent.offer_due, agent.offered_at
            period = due - offered_at
            # Several offers expire with the first of them, so theirs was no whole round. One that
            # was kept for a job shows the next round only if nothing has happened since.
            whole = offers == 1 and (
                offered_at > self.disturbed_at or now == offered_at + self._hold
            )
            if whole and period and due + period <= horizon < math.inf:
                rounds = (horizon - due) // period
                allocator.offer_at(agent, allocator.tick(due + rounds * period))
