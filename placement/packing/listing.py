"""The kernel's choice in plain Python, for a few hosts. It spares loading numba, and its calls."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from placement.model.devices import fit
from placement.model.resources import Resources
from placement.packing.amounts import Mask
from placement.settings import FitnessName

_SIGNS = {"best-fit": 0.5, "first-fit": 0.0, "spread": -0.5, "aligned": 0.0}
"""What the shares left of cpus and of memory add to a cost. `aligned` lists one host only."""
_ROUNDING = 2.0**16


def fittest(
    fitness: FitnessName,
    offers: Mapping[int, tuple[Resources, Resources]],
    need: Resources,
    allowed: Mask | None,
    bonus: NDArray[np.float64] | None,
) -> int:
    """The best row, or -1. `offers` has what is free on each row, and its size.

    The arithmetic is the kernel's, step for step, so that the same hosts tie.
    """
    cpus, mem, sign, wide = need[0], need[1], _SIGNS[fitness], any(need[2:])
    best, best_cost = -1, math.inf
    for row, (free, size) in offers.items():
        if free[0] < cpus or free[1] < mem or (allowed is not None and not allowed[row]):
            continue
        if wide and fit(free, need) is None:
            continue
        left = _share_left(free[0], size[0], cpus) + _share_left(free[1], size[1], mem)
        cost = _ROUNDING + sign * left
        if bonus is not None:
            cost -= bonus[row]
        if cost < best_cost or (cost == best_cost and row < best):
            best, best_cost = row, cost
    return best


def _share_left(free: int, size: int, need: int) -> float:
    return free and (free / size if size > free else 1.0) * (1.0 - need * (1 / free))
