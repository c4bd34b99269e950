"""The free resources of all hosts, and the choice of one for a job."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from placement.model.resources import NOTHING, Resources
from placement.packing.amounts import Amounts, Mask
from placement.settings import FitnessName


class HostTable:
    def __init__(self, fitness: FitnessName) -> None:
        self._fitness = fitness
        self._free, self._size = Amounts(), Amounts()
        self._offered: dict[int, Resources] = {}

    def grow(self, rows: int) -> None:
        self._free.grow(rows)
        self._size.grow(rows)

    def set(self, row: int, free: Resources, size: Resources) -> None:
        self._offered[row] = free
        self._free.set(row, free)
        self._size.set(row, size)

    def clear(self, row: int) -> None:
        self._offered.pop(row, NOTHING)

    def expect(self, needs: Sequence[Resources]) -> None:
        pass

    def place(
        self, need: Resources, allowed: Mask | None = None, bonus: NDArray[np.float64] | None = None
    ) -> int:
        fits = self.covering(need) if allowed is None else self.covering(need) & allowed
        if not fits.any():
            return -1
        score = np.zeros(len(fits))
        for name, amount in (("cpus", need.cpus), ("mem", need.mem)):
            size = self._size.column(name)
            score += (size - self._free.column(name) + amount) / np.maximum(size, 1) / 2
        score = {"first-fit": 0 * score, "spread": 1 - score}.get(self._fitness, score)
        row = int(np.where(fits, score if bonus is None else score + bonus, -np.inf).argmax())
        self._offered[row] = self._offered[row].minus(need)
        self._free.set(row, self._offered[row])
        return row

    def covering(self, need: Resources) -> Mask:
        offered = np.zeros(self._free.rows, np.bool_)
        offered[list(self._offered)] = True
        return offered & self._free.covering(need)
