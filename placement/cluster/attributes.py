"""Constraints as masks over host rows, so that constrained jobs stay on the compiled path."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from placement.model.constraints import Constraint, Operator
from placement.model.hosts import Host
from placement.packing.amounts import Mask

Scores = NDArray[np.float64]

SOFT_WEIGHT = 4.0
"""What meeting one soft constraint adds to a host's fitness, which itself lies in 0..1."""

_MAX_MASKS = 4096
"""More than a window has jobs, so that one cycle never evicts what the next will need."""
_MAX_COLUMNS = 256
_BY_NAME = frozenset({Operator.EQUALS, Operator.DIFFERS, Operator.IN})

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class _Column(NamedTuple):
    values: list[tuple[str, ...]]
    """By code. A host may have several values of one attribute."""
    codes: NDArray[np.intp]
    codes_with: dict[str, list[int]]


class AttributeIndex:
    """Tests each distinct value once. Results are cached and shared, so never write to them."""

    def __init__(self) -> None:
        self._hosts: list[Host] = []
        self._columns: dict[str, _Column] = {}
        self._masks: dict[Constraint, Mask] = {}
        self._hard: dict[tuple[Constraint, ...], Mask | None] = {}

    def set(self, row: int, host: Host) -> None:
        """Replace a row, or add the next one."""
        known = self._hosts[row] if row < len(self._hosts) else None
        if known is None or known.name != host.name or known.attributes != host.attributes:
            self._hosts[row : row + 1] = [host]
            self._columns.clear()
            self._masks.clear()
            self._hard.clear()

    def codes(self, attribute: str) -> NDArray[np.intp]:
        """A small number for each row's value of the attribute; 0 where it has none."""
        return self._column(attribute).codes

    def mask(self, constraint: Constraint) -> Mask:
        return _cached(self._masks, constraint, self._test, _MAX_MASKS)

    def hard(self, constraints: tuple[Constraint, ...]) -> Mask | None:
        """The rows that meet all the hard ones; None if there are none."""
        return _cached(self._hard, constraints, self._test_all, _MAX_MASKS)

    def soft(self, constraints: tuple[Constraint, ...]) -> Scores | None:
        """Each row's bonus for the soft ones that it meets; None if there are none."""
        masks = [self.mask(constraint) for constraint in constraints if constraint.soft]
        return np.add.reduce(masks, dtype=np.float64) * SOFT_WEIGHT if masks else None

    def _test_all(self, constraints: tuple[Constraint, ...]) -> Mask | None:
        masks = [self.mask(constraint) for constraint in constraints if not constraint.soft]
        return np.logical_and.reduce(masks) if masks else None

    def _test(self, constraint: Constraint) -> Mask:
        values, codes, codes_with = self._column(constraint.attribute)
        if constraint.operator not in _BY_NAME:
            return np.array([constraint.accepts(value) for value in values])[codes]
        named = np.zeros(len(values), np.bool_)
        named[[code for value in constraint.values for code in codes_with.get(value, ())]] = True
        return ~named[codes] if constraint.operator is Operator.DIFFERS else named[codes]

    def _column(self, attribute: str) -> _Column:
        return _cached(self._columns, attribute, self._read_column, _MAX_COLUMNS)

    def _read_column(self, attribute: str) -> _Column:
        numbers: dict[tuple[str, ...], int] = {(): 0}
        codes = [numbers.setdefault(host.values(attribute), len(numbers)) for host in self._hosts]
        codes_with: dict[str, list[int]] = {}
        for values, code in numbers.items():
            for value in values:
                codes_with.setdefault(value, []).append(code)
        return _Column(list(numbers), np.array(codes, np.intp), codes_with)


def _cached(
    cache: dict[_Key, _Value], key: _Key, make: Callable[[_Key], _Value], limit: int
) -> _Value:
    try:
        return cache[key]
    except KeyError:
        if len(cache) >= limit:
            cache.clear()
        value = cache[key] = make(key)
        return value
