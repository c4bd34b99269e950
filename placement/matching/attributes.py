"""Constraints as masks over host rows, so that constrained jobs stay on the compiled path."""

import numpy as np
from numpy.typing import NDArray

from placement.model.constraints import Constraint
from placement.model.hosts import Host
from placement.packing.amounts import Mask

Scores = NDArray[np.float64]

SOFT_WEIGHT = 4.0
"""What meeting one soft constraint adds to a host's fitness, which itself lies in 0..1."""

_MAX_CACHED = 256


class AttributeIndex:
    """Tests each distinct value once. Results are cached and shared, so never write to them."""

    def __init__(self) -> None:
        self._hosts: list[Host] = []
        self._columns: dict[str, tuple[list[tuple[str, ...]], NDArray[np.intp]]] = {}
        self._masks: dict[tuple[Constraint, ...], Mask | None] = {}

    def set(self, row: int, host: Host) -> None:
        """Replace a row, or add the next one."""
        self._hosts[row : row + 1] = [host]
        self._columns.clear()
        self._masks.clear()

    def codes(self, attribute: str) -> NDArray[np.intp]:
        """A small number for each row's value of the attribute; 0 where it has none."""
        return self._column(attribute)[1]

    def mask(self, constraint: Constraint) -> Mask:
        values, codes = self._column(constraint.attribute)
        return np.array([constraint.accepts(value) for value in values])[codes]

    def hard(self, constraints: tuple[Constraint, ...]) -> Mask | None:
        """The rows that meet all the hard ones; None if there are none."""
        try:
            return self._masks[constraints]
        except KeyError:
            masks = [self.mask(constraint) for constraint in constraints if not constraint.soft]
        if len(self._masks) >= _MAX_CACHED:
            self._masks.clear()
        allowed = self._masks[constraints] = np.logical_and.reduce(masks) if masks else None
        return allowed

    def soft(self, constraints: tuple[Constraint, ...]) -> Scores | None:
        """Each row's bonus for the soft ones that it meets; None if there are none."""
        masks = [self.mask(constraint) for constraint in constraints if constraint.soft]
        return np.sum(masks, axis=0) * SOFT_WEIGHT if masks else None

    def _column(self, attribute: str) -> tuple[list[tuple[str, ...]], NDArray[np.intp]]:
        if attribute not in self._columns:
            if len(self._columns) >= _MAX_CACHED:
                self._columns.clear()
            numbers: dict[tuple[str, ...], int] = {(): 0}
            codes = [numbers.setdefault(h.values(attribute), len(numbers)) for h in self._hosts]
            self._columns[attribute] = list(numbers), np.array(codes, np.intp)
        return self._columns[attribute]
