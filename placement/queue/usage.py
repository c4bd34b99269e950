"""Measures of usage: over a share, and over time."""

import math
from typing import NamedTuple

from placement.model.resources import Resources
from placement.model.units import DAY

WHOLE_SHARE = 1 - 1e-9
"""The DRU of someone who has just their share, however it was rounded."""
HALF_LIFE = DAY


class Divisors(NamedTuple):
    """A share in thousandths. A resource that does not count is infinite."""

    cpus: float
    mem: float
    gpus: float

    def dru(self, usage: Resources) -> float:
        return max(usage.cpus / self.cpus, usage.mem / self.mem, usage.gpus / self.gpus)


class Remembered:
    """Usage as a mean over time, with a half-life."""

    __slots__ = ("_cpus", "_gpus", "_mem", "at")

    def __init__(self) -> None:
        self.at = -math.inf
        self._cpus = self._mem = self._gpus = 0.0

    def advance(self, now: float, used: Resources) -> None:
        """`used` is what was held since the last call."""
        if now != self.at:
            self._cpus, self._mem, self._gpus = self.mean(now, used)
            self.at = now

    def add(self, held: Resources, began: float, ended: float) -> None:
        weight = _kept(self.at - ended) - _kept(self.at - began)
        self._cpus += weight * held.cpus
        self._mem += weight * held.mem
        self._gpus += weight * held.gpus

    def dru(self, now: float, used: Resources, share: Divisors) -> float:
        cpus, mem, gpus = self.mean(now, used)
        return max(cpus / share.cpus, mem / share.mem, gpus / share.gpus)

    def mean(self, now: float, used: Resources) -> tuple[float, float, float]:
        kept = _kept(now - self.at)
        cpus, mem, _, gpus, _, _ = used
        return (
            cpus + kept * (self._cpus - cpus),
            mem + kept * (self._mem - mem),
            gpus + kept * (self._gpus - gpus),
        )


def _kept(seconds: float) -> float:
    return math.exp2(-seconds / HALF_LIFE) if seconds > 0 else 1.0
