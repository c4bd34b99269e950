"""Amounts that change over a run, cut into equal bins without losing their peaks."""

from typing import NamedTuple

import numpy as np

from simulations.results.columns import Floats, Indices

BINS = 240


class Level(NamedTuple):
    mean: Floats
    """Over each bin. NaN where there is no value."""
    high: Floats
    """The most at any moment of each bin."""
    peak_at: float
    """When it first reached the greatest of those."""
    span: float

    @classmethod
    def of_bins(cls, values: Floats, span: float) -> "Level":
        """Of what is known only once for each bin."""
        return cls(values, values, int(np.nan_to_num(values).argmax()) * span / len(values), span)

    @property
    def peak(self) -> float:
        return float(np.nan_to_num(self.high).max())

    def coarser(self, times: int) -> "Level":
        mean, high = self.mean.reshape(-1, times), self.high.reshape(-1, times)
        return self._replace(mean=mean.mean(axis=1), high=high.max(axis=1))


class Steps(NamedTuple):
    """Each value holds from its time, the first of which is 0, until the next."""

    times: Floats
    values: Floats

    def at(self, times: Floats) -> Floats:
        return self.values[np.searchsorted(self.times, times, "right") - 1]


class Intervals:
    """Sorted once, to be summed with many weights."""

    def __init__(self, starts: Floats, ends: Floats, span: float) -> None:
        times = np.concatenate([[0], starts, ends]).clip(0, span)
        self._order = np.argsort(times, kind="stable")
        times = times[self._order]
        self._settled = np.append(times[1:] > times[:-1], True)
        """Only the last change at each moment leaves a level that lasts."""
        self._times, self._span = times[self._settled], span

    def level(self, weights: Floats | float = 1.0) -> Level:
        """The total weight of the intervals under way."""
        return level_of_steps(*self.steps(weights), self._span)

    def part_of(self, whole: Steps, weights: Floats) -> Level:
        """The same, over what there was at each moment."""
        own = self.steps(weights)
        times = np.sort(np.concatenate([own.times, whole.times]), kind="stable")
        return level_of_steps(times, fraction(own.at(times), whole.at(times)), self._span)

    def steps(self, weights: Floats | float) -> Steps:
        each = np.broadcast_to(weights, len(self._order) // 2)
        sums = np.concatenate([[0], each, -each])[self._order].cumsum()[self._settled]
        return Steps(self._times, sums.round(6))


def level_of_steps(times: Floats, values: Floats, span: float) -> Level:
    edges = np.linspace(0, span, BINS + 1)
    areas = np.append(0, (values * np.diff(times, append=span)).cumsum())
    mean = np.diff(np.interp(edges, np.append(times, span), areas)) * (BINS / span)
    high = Steps(times, values).at(edges[:-1])
    np.maximum.at(high, bin_of(times, span), values)
    return Level(mean.clip(0), high, float(times[values.argmax()]), span)


def bin_of(times: Floats, span: float) -> Indices:
    return np.clip(times * (BINS / span), 0, BINS - 1).astype(np.intp)


def fraction(part: Floats, whole: Floats) -> Floats:
    return np.asarray(np.divide(part, whole, out=np.zeros(np.shape(part)), where=whole > 1e-9))
