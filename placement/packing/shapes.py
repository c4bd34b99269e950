"""The typical shapes of jobs, by which the fitness `aligned` prices a host's free resources.

A job's *volume* is the sum of the shares of the cluster that it takes of each resource. A host is
worth the volume of work that it could still run, averaged over the typical shapes, and each shape
stops at whichever resource runs out first. So a resource that is left over anyway is free, and one
that holds most shapes back is dear. A job goes where it takes the least worth away.

Gpus are worth only what can still be given out of them. That is less than what is free if a device
has a remainder that few parts fill, or if the host has too little of something else to feed them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placement.model.resources import MILLI
from placement.packing.amounts import GPUS

# Sixteen slices of the window, thinner towards the ends: odd shapes are the ones that can use up
# odd leftovers. The mean job joins them, so that a balanced host is worth more than a skewed one
# even when every job is skewed.
_EDGES = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_WEIGHTS = np.append(np.diff(_EDGES) * 15 / 16, 1 / 16)

_PARTS_OFFERED = 20
"""How many of the coming parts a device is taken to have its pick of."""
_SMALLEST_PART = 10
"""A smaller one counts as this, which bounds the work of `_usable`."""


class Shapes(NamedTuple):
    unit: NDArray[np.float64]
    """By resource: the volume of one thousandth of it."""
    yields: NDArray[np.float64]
    """By shape and resource: the weighted volume of work that one thousandth serves, or 0."""
    feeds: NDArray[np.float64]
    """By resource: the gpus that it feeds in the mean gpu job, or 0. Empty if no job wants any."""
    usable: NDArray[np.float64]
    """By what is free of a device: how much of that is likely to be given out."""


def no_shapes(resources: int) -> Shapes:
    """Every price is 0, which leaves best fit."""
    return Shapes(np.zeros(resources), np.zeros((0, resources)), np.zeros(0), np.zeros(0))


def typical_shapes(needs: NDArray[np.int64], sizes: NDArray[np.int64]) -> Shapes:
    """Both have a row for each resource, and a column for each job or host."""
    supply = sizes.sum(axis=1, dtype=np.float64)
    unit = np.divide(1, supply, out=np.zeros(len(supply)), where=supply > 0)
    needs = needs[:, (needs <= sizes.max(axis=1, keepdims=True)).all(axis=0) & needs.any(axis=0)]
    if not needs.size:
        return no_shapes(len(unit))
    # Like shapes side by side: by which resources they use, then from memory-heavy to cpu-heavy.
    uses = ((needs > 0) * 0.5 ** np.arange(len(unit))[:, None]).sum(axis=0)
    order = np.lexsort((needs[0] / np.maximum(needs[1], 1), uses))
    volume_so_far = np.cumsum((unit[:, None] * needs).sum(axis=0)[order])
    picked = order[np.searchsorted(volume_so_far, volume_so_far[-1] * _MIDDLES)]
    shapes = np.vstack([needs[:, picked].T, needs.mean(axis=1)])
    work = (shapes * unit).sum(axis=1) * _WEIGHTS
    yields = work[:, None] / np.where(shapes > 0, shapes, np.inf)
    if len(needs) <= GPUS or not needs[GPUS].any():
        return no_shapes(len(unit))._replace(unit=unit, yields=yields)
    needs = needs[:, needs[GPUS] > 0]
    mean = needs.mean(axis=1)
    return Shapes(unit, yields, mean[GPUS] / np.where(mean > 0, mean, np.inf), _usable(needs[GPUS]))


def _usable(gpus: NDArray[np.int64]) -> NDArray[np.float64]:
    """Of the parts offered to it, a device takes the one that leaves least waste, and so on.

    If none of them fits, all that is free is wasted. The table is built from small amounts up.
    """
    free = np.arange(MILLI + 1)
    waste = free.astype(np.float64)
    parts, counts = np.unique(np.maximum(gpus[gpus < MILLI], _SMALLEST_PART), return_counts=True)
    smallest = parts[0] if len(parts) else len(free)
    for start in range(smallest, len(free), smallest):  # No amount depends on one in its own block.
        block = free[start : start + smallest]
        left = block[:, None] - parts
        after = np.where(left >= 0, waste[left], block[:, None])
        order = after.argsort(axis=1, kind="stable")
        worse = (1 - counts[order].cumsum(axis=1) / counts.sum()) ** _PARTS_OFFERED
        chosen = -np.diff(worse, axis=1, prepend=1)
        waste[block] = (chosen * np.take_along_axis(after, order, axis=1)).sum(axis=1)
    waste[MILLI] *= (counts.sum() / len(gpus)) ** _PARTS_OFFERED  # A job may take it whole.
    return free - waste
