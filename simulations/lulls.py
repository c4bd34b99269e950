"""Skips the stretches in which nothing happens but offers being declined and coming back unchanged.

An agent that went once round that circle undisturbed will go round again in the same time. So its
next offer is put off by as many whole rounds as fit before anything else is due, and the engine
is then just where it would have been.
"""

import math
from collections import Counter

from simulations.cluster.agent import Agent
from simulations.cluster.allocator import Allocator


class Lulls:
    def __init__(self, allocator: Allocator) -> None:
        self.disturbed_at = -math.inf
        """When anything but that circle last happened."""
        self.declined: list[Agent] = []
        """Since the last `skip`, once for each offer."""
        self._allocator = allocator
        self._seen_disturbance = math.nan
        self._news_until = -math.inf

    def skip(self, now: float, horizon: float) -> None:
        """`horizon` is when anything else is next due."""
        allocator, disturbed_at = self._allocator, self.disturbed_at
        # Several offers expire with the first of them, so theirs was no whole round.
        calm = [
            agent
            for agent, offers in Counter(self.declined).items()
            if offers == 1 and agent.offered_at > disturbed_at
        ]
        self.declined.clear()
        if self._seen_disturbance != disturbed_at and now > disturbed_at:
            # An agent that has not been offered since then may yet start something.
            self._seen_disturbance = disturbed_at
            self._news_until = allocator.last_due(offered_by=disturbed_at)
        for agent in calm if now >= self._news_until else ():
            due = agent.offer_due
            period = due - agent.offered_at
            if due + period <= horizon < math.inf and period:
                rounds = (horizon - due) // period
                allocator.offer_at(agent, allocator.tick(due + rounds * period))
