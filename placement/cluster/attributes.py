"""Constraints as masks over host rows, so that constrained jobs stay on the compiled path."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import translate
from itertools import count
from operator import attrgetter
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from placement.model.constraints import Constraint, Operator
from placement.model.hosts import HOSTNAME, Attributes, Host
from placement.packing.amounts import Mask

Scores = NDArray[np.float64]

SOFT_WEIGHT = 4.0
"""What meeting one soft constraint adds to a host's fitness, which itself lies in 0..1."""

_MAX_MASKS = 4096
"""More than a window has jobs, so that one cycle never evicts what the next will need."""
_MAX_COLUMNS = 256
_CACHE_BYTES = 2**26
_BY_NAME = frozenset({Operator.EQUALS, Operator.DIFFERS, Operator.IN})
_COMPILING = 500
"""A pattern costs about as much to compile as to try on this many values."""
_MASKING = 60

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass(slots=True)
class _Column:
    numbers: dict[tuple[str, ...], int]
    """The code of each set of values. A host may have several values of one attribute."""
    codes: NDArray[np.intp]
    codes_with: dict[str, list[int]]


@dataclass(slots=True)
class _Cached(Generic[_Value]):
    value: _Value
    changes: int
    """How many changes of rows it has seen."""


class AttributeIndex:
    """Tests each distinct value once. Results are cached and shared, so never write to them.

    A cached result catches up with changed rows when it is next asked for.
    """

    def __init__(self, hosts: Iterable[Host] = ()) -> None:
        self.effort = 0
        """Values tested one by one so far, by which a caller can spread the work over events."""
        self._hosts = [*hosts]
        self._changed: list[int] = []
        self._first_alike: NDArray[np.intp] | None = None
        """For each row, the first with the same attributes."""
        self._columns: dict[str, _Cached[_Column]] = {}
        self._masks: dict[Constraint, _Cached[Mask]] = {}
        self._hard: dict[tuple[Constraint, ...], _Cached[Mask]] = {}

    def set(self, row: int, host: Host) -> None:
        """Replace a row, or add the next one."""
        known = self._hosts[row] if row < len(self._hosts) else None
        if known is None or known.name != host.name or known.attributes != host.attributes:
            self._hosts[row : row + 1] = [host]
            self._changed.append(row)
            self._first_alike = None
            if len(self._changed) > 4 * len(self._hosts) + 64:
                for stale in (self._changed, self._columns, self._masks, self._hard):
                    stale.clear()

    def codes(self, attribute: str) -> NDArray[np.intp]:
        """A small number for each row's value of the attribute; 0 where it has none."""
        return self._column(attribute).codes

    def mask(self, constraint: Constraint) -> Mask:
        return self._tested(self._masks, constraint, (constraint,), self._test)

    def hard(self, constraints: tuple[Constraint, ...]) -> Mask | None:
        """The rows that meet all the hard ones; None if there are none."""
        known = self._hard.get(constraints)
        if known and known.changes == len(self._changed):
            return known.value
        hard = tuple(constraint for constraint in constraints if not constraint.soft)
        return self._tested(self._hard, constraints, hard, self._test_all) if hard else None

    def knows(self, constraints: tuple[Constraint, ...]) -> bool:
        """Whether `hard` would cost next to nothing."""
        known = self._hard.get(constraints)
        return known is not None and known.changes == len(self._changed)

    def soft(self, constraints: tuple[Constraint, ...]) -> Scores | None:
        """Each row's bonus for the soft ones that it meets; None if there are none."""
        masks = [self.mask(constraint) for constraint in constraints if constraint.soft]
        return np.add.reduce(masks, dtype=np.float64) * SOFT_WEIGHT if masks else None

    def _tested(
        self,
        cache: dict[_Key, _Cached[Mask]],
        key: _Key,
        constraints: tuple[Constraint, ...],
        test: Callable[[_Key], Mask],
    ) -> Mask:
        known, hosts, changes = cache.get(key), self._hosts, len(self._changed)
        if known is None or changes - known.changes > len(hosts) // 8:
            if len(cache) >= max(_MAX_MASKS, _CACHE_BYTES // (len(hosts) + 1024)):
                cache.clear()
            known = cache[key] = _Cached(test(key), changes)
        elif rows := self._changed[known.changes :]:
            mask = np.pad(known.value, (0, len(hosts) - len(known.value)))
            mask[rows] = [all(each.allows(hosts[row]) for each in constraints) for row in rows]
            self.effort += 8 * len(rows) * len(constraints)
            known.value, known.changes = mask, changes
        return known.value

    def _test_all(self, constraints: tuple[Constraint, ...]) -> Mask:
        masks = [self.mask(constraint) for constraint in constraints if not constraint.soft]
        accepted: Mask = np.logical_and.reduce(masks)
        return accepted

    def _test(self, constraint: Constraint) -> Mask:
        column = self._column(constraint.attribute)
        accepted: list[str] = [*constraint.values]
        if constraint.operator is Operator.MATCHES:
            accepted = [*filter(re.compile(translate(accepted[0])).match, column.codes_with)]
            self.effort += _COMPILING + len(column.codes_with)
        elif constraint.operator not in _BY_NAME:
            accepted = [value for value in column.codes_with if constraint.accepts((value,))]
            self.effort += 4 * len(column.codes_with)
        self.effort += _MASKING + len(accepted)
        named = np.zeros(len(column.numbers), np.bool_)
        named[[code for value in accepted for code in column.codes_with.get(value, ())]] = True
        mask = named[column.codes]
        return ~mask if constraint.operator is Operator.DIFFERS else mask

    def _column(self, attribute: str) -> _Column:
        known, hosts = self._columns.get(attribute), self._hosts
        if known is None:
            if len(self._columns) >= _MAX_COLUMNS:
                self._columns.clear()
            known = self._columns[attribute] = _Cached(self._new_column(attribute), 0)
        elif rows := self._changed[known.changes :]:
            column = known.value
            column.codes = np.pad(column.codes, (0, len(hosts) - len(column.codes)))
            column.codes[rows] = [_code(column, hosts[row].values(attribute)) for row in rows]
            self.effort += 4 * len(rows)
        known.changes = len(self._changed)
        return known.value

    def _new_column(self, attribute: str) -> _Column:
        """Many hosts have the same attributes, and only the first of them is searched."""
        hosts, column = self._hosts, _Column({(): 0}, np.zeros(len(self._hosts), np.intp), {})
        self.effort += 4 * len(hosts)
        if attribute.lower() == HOSTNAME:
            column.codes[:] = [_code(column, (host.name,)) for host in hosts]
            return column
        if self._first_alike is None:
            first: dict[Attributes, int] = {}
            rows = map(first.setdefault, map(attrgetter("attributes"), hosts), count())
            self._first_alike = np.fromiter(rows, np.intp, len(hosts))
        for row in np.flatnonzero(self._first_alike == np.arange(len(hosts))).tolist():
            column.codes[row] = _code(column, hosts[row].values(attribute))
        column.codes = column.codes[self._first_alike]
        return column


def _code(column: _Column, values: tuple[str, ...]) -> int:
    code = column.numbers.get(values)
    if code is None:
        code = column.numbers[values] = len(column.numbers)
        for value in values:
            column.codes_with.setdefault(value, []).append(code)
    return code
