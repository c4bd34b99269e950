"""Resources by row, so that one question can be put to every host at once."""

import numpy as np
from numpy.typing import NDArray

from placement.model.resources import Resources

Mask = NDArray[np.bool_]

BUILT_IN = ("cpus", "mem", "disk", "gpus", "ports")


class Amounts:
    """A growable matrix of resources. A named scalar gets a column when a row first holds it."""

    def __init__(self) -> None:
        self.rows = 0
        self._columns = {name: index for index, name in enumerate(BUILT_IN)}
        self._matrix = np.zeros((len(BUILT_IN), 8), np.int64)

    def grow(self, rows: int) -> None:
        """Have at least this many rows. New ones hold nothing."""
        if rows > self._matrix.shape[1]:
            self._matrix = np.pad(self._matrix, ((0, 0), (0, rows)))
        self.rows = max(self.rows, rows)

    def set(self, row: int, resources: Resources) -> None:
        self._matrix[:5, row] = resources[:5]
        self._matrix[5:, row] = 0
        for name, amount in resources.scalars:
            if name not in self._columns:
                self._columns[name] = len(self._columns)
                self._matrix = np.pad(self._matrix, ((0, 1), (0, 0)))
            self._matrix[self._columns[name], row] = amount

    def covering(self, need: Resources) -> Mask:
        mask = np.ones(self.rows, np.bool_)
        for name, amount in (*zip(BUILT_IN, need[:5], strict=True), *need.scalars):
            if amount:
                mask &= self.column(name) >= amount
        return mask

    def nearest(self, need: Resources, allowed: Mask) -> int:
        """The allowed row that lacks the least of `need`, or -1 if none is allowed."""
        rows = np.flatnonzero(allowed)
        if not len(rows):
            return -1
        worst, summed = np.zeros((2, len(rows)))
        for name, amount in (*zip(BUILT_IN, need[:5], strict=True), *need.scalars):
            if amount:
                missing = np.maximum(amount - self.column(name)[rows], 0) / amount
                worst, summed = np.maximum(worst, missing), summed + missing
        return int(rows[np.lexsort((summed, worst))[0]])

    def column(self, resource: str) -> NDArray[np.int64]:
        if resource not in self._columns:
            return np.zeros(self.rows, np.int64)
        return self._matrix[self._columns[resource], : self.rows]
