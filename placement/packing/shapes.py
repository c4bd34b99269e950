"""The typical shapes of jobs, by which the fitness `aligned` prices a host's free resources.

A job's *volume* is the sum of the shares of the cluster that it takes of each resource. A host is
worth the volume of work that it could still run, averaged over the typical shapes, and each shape
stops at whichever resource runs out first. So a resource that is left over anyway is free, and one
that holds most shapes back is dear. A job goes where it takes the least worth away.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Sixteen slices of the window, thinner towards the ends: odd shapes are the ones that can use up
# odd leftovers. The mean job joins them, so that a balanced host is worth more than a skewed one
# even when every job is skewed.
_EDGES = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_WEIGHTS = np.append(np.diff(_EDGES) * 15 / 16, 1 / 16)


class Shapes(NamedTuple):
    unit: NDArray[np.float64]
    """By resource: the volume of one thousandth of it."""
    yields: NDArray[np.float64]
    """By shape and resource: the weighted volume of work that one thousandth serves, or 0."""


def no_shapes(resources: int) -> Shapes:
    """Every price is 0, which leaves best fit."""
    return Shapes(np.zeros(resources), np.zeros((0, resources)))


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
    return Shapes(unit, work[:, None] / np.where(shapes > 0, shapes, np.inf))
