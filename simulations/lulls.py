"""Skips the stretches in which nothing happens but offers expiring and coming back unchanged.

An agent that went once round that circle undisturbed will go round again in the same time. So its
next offer is put off by as many whole rounds as fit before anything else is due, and the engine
is then just where it would have been.
"""

import math
from collections.abc import Callable

from placement.actions import Decline, Timer
from placement.events import Event, TimerFired
from simulations.cluster.agent import Agent
from simulations.cluster.clock import Clock
from simulations.cluster.master import Master

_EXPIRY = TimerFired(Timer.OFFERS)
_EXPIRY_POSITION = list(Timer).index(Timer.OFFERS)


class Lulls:
    def __init__(self, clock: Clock, master: Master, timers: list[float]) -> None:
        self.stirred_at = -math.inf
        """When anything but that circle last happened."""
        self._clock = clock
        self._master = master
        self._timers = timers
        self._expired_at = -math.inf
        self._news_until = -math.inf
        self._declined: list[Agent] = []

    def decline(self, decline: Decline) -> None:
        self._declined += self._master.decline(decline.offer_ids, decline.refuse_seconds)

    def expire_offers(self, deliver: Callable[[Event], None]) -> None:
        now, allocator = self._clock.now, self._master.allocator
        if self._expired_at <= self.stirred_at:
            # Offers that the engine has not had since the stir may yet start something.
            self._news_until = allocator.last_due()
        self._expired_at = now
        self._declined.clear()
        deliver(_EXPIRY)
        if now < self._news_until:
            return
        horizon = min(self._clock.next_at, *self._timers[:_EXPIRY_POSITION])
        for agent in self._declined:
            due = agent.offer_due
            if agent.offered_at > self.stirred_at and due < horizon:
                period = due - agent.offered_at
                skipped = (horizon - due) // period * period if horizon < math.inf else math.inf
                allocator.offer_at(agent, allocator.tick(due + skipped))
