"""The one test for preemption. What nobody stated must pay:

size * time saved * (1 + waited / a day)  >=  price * loss
"""

import math
from typing import NamedTuple

from placement.model.resources import Resources
from placement.model.units import DAY, MINUTE, format_duration
from placement.queue.entry import Entry


def size(entry: Entry, pool: Resources) -> float:
    """Its largest part of the pool."""
    cpus, mem, _, gpus, _, _ = entry.total
    return max(
        cpus / (pool.cpus or math.inf), mem / (pool.mem or math.inf), gpus / (pool.gpus or math.inf)
    )


def gain(claimant: Entry, pool: Resources, saved: float, now: float) -> float:
    waited = max(0.0, now - claimant.record.submitted_at)
    return size(claimant, pool) * saved * (1 + waited / DAY)


def work_done(victim: Entry, pool: Resources, now: float) -> float:
    """In seconds of the whole pool."""
    return size(victim, pool) * max(0.0, now - victim.tasks[0].launched_at)


def loss(victim: Entry, pool: Resources, now: float) -> float:
    """Starting again costs something too, and nobody should be the victim every time."""
    return work_done(victim, pool, now + MINUTE) * (1 + victim.preemptions)


class LostWork:
    """What a pool has lately thrown away, in seconds of the whole pool. It decays over a day."""

    def __init__(self) -> None:
        self._seconds, self._at = 0.0, -math.inf

    def lately(self, now: float) -> float:
        return self._seconds * math.exp(min(0.0, self._at - now) / DAY)

    def add(self, seconds: float, now: float) -> None:
        self._seconds, self._at = self.lately(now) + seconds, now


def price(lost_lately: float, waste: float) -> float:
    """1, plus 1 for each `waste` of a pool-day."""
    return 1 + lost_lately / (waste * DAY) if waste else math.inf


class Weighing(NamedTuple):
    saved: float
    gain: float
    price: float
    loss: float
    """Of the victims that must be paid for."""

    @property
    def pays(self) -> bool:
        return not self.loss or math.inf > self.price * self.loss <= self.gain

    def __str__(self) -> str:
        if self.saved == math.inf:
            return "no other start is in sight"
        words = f"that saves about {format_duration(self.saved)} of waiting"
        if not self.loss:
            return words
        worth = f"which is worth {self.gain / self.loss:,.2f} times the work lost"
        return f"{words}, {worth}, where {self.price:,.2f} times is required"
