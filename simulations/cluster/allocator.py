"""When each agent's free resources are offered: allocation ticks, filters and suppression."""

import math
from heapq import heappop, heappush

from placement.model.offers import Offer, Part, merge
from placement.model.resources import NOTHING
from simulations.cluster.agent import Agent
from simulations.cluster.clock import Clock

_ROUNDING_TICKS = 1e-4
"""So that a time meant to be on a tick is not put off to the next by floating point."""


class Allocator:
    def __init__(self, clock: Clock, interval: float) -> None:
        self.next_at = math.inf
        """When `allocate` should next be called."""
        self.offered: dict[str, Agent] = {}
        """The agent of each offer that is still good."""
        self.awaiting: set[Agent] = set()
        """Those with an offer due."""
        self._clock = clock
        self._interval = interval
        self._suppressed = False
        self._due: dict[float, list[Agent]] = {}
        self._times: list[float] = []
        self._made = 0

    def tick(self, time: float) -> float:
        """The first allocation at or after this time."""
        if not self._interval or time == math.inf:
            return time
        tick = math.ceil(time / self._interval - _ROUNDING_TICKS) * self._interval
        return max(tick, self._clock.now)

    def offer_at(self, agent: Agent, time: float) -> None:
        """Offer what is then free. This replaces the agent's filter, as more resources would."""
        if time == agent.offer_due and time in self._due:
            return
        agent.offer_due = time
        self.awaiting.add(agent)
        if time in self._due:
            self._due[time].append(agent)
            return
        self._due[time] = [agent]
        heappush(self._times, time)
        if time < self.next_at and not self._suppressed:
            self.next_at = time

    def suppress(self) -> None:
        self._suppressed = True
        self.next_at = math.inf

    def revive(self) -> None:
        """Clear every filter and allocate at once."""
        agents = [a for time in self._due for a in self._due[time] if a.offer_due == time]
        self._suppressed = False
        self._due.clear()
        self._times.clear()
        self.next_at = math.inf
        for agent in agents:
            agent.offer_due = math.inf
            self.offer_at(agent, self._clock.now)

    def allocate(self) -> tuple[Offer, ...]:
        """Jump to `next_at`, and make the offers that are due."""
        now = self._clock.now = heappop(self._times)
        self.next_at = self._times[0] if self._times else math.inf
        offers = []
        for agent in self._due.pop(now):
            if agent.offer_due != now:
                continue
            agent.offer_due = math.inf
            self.awaiting.remove(agent)
            free = merge(agent.free) if len(agent.free) > 1 else agent.free
            agent.free = []
            by_role: dict[str, tuple[Part, ...]] = {}
            for part in free:
                if part.resources != NOTHING:
                    role = agent.other_roles.get(part.reservation, agent.role)
                    by_role[role] = (*by_role[role], part) if role in by_role else (part,)
            for role, parts in by_role.items():
                self._made += 1
                offer_id = f"O{self._made}"
                agent.offers[offer_id] = offer = Offer(
                    offer_id,
                    agent.id,
                    agent.hostname,
                    parts,
                    role,
                    agent.attributes,
                    agent.unavailable_at,
                    agent.unavailable_until,
                )
                agent.offered_at = now
                self.offered[offer_id] = agent
                offers.append(offer)
        return tuple(offers)

    def take_back(self, offer_id: str) -> Agent | None:
        """End an offer, freeing its resources. Returns its agent, unless it had ended already."""
        agent = self.offered.pop(offer_id, None)
        if agent:
            agent.free += agent.offers.pop(offer_id).parts
        return agent
