"""Resources by row, so that one question can be put to every host at once."""

from bisect import bisect
from collections.abc import Container, Iterable, Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from placement.model.devices import name_of, number_of
from placement.model.resources import MILLI, Resources

Mask = NDArray[np.bool_]

BUILT_IN = ("cpus", "mem", "disk", "gpus", "ports")
GPUS = BUILT_IN.index("gpus")
MOST_SLOTS = 2**20


class Amounts:
    """A growable matrix of resources. A named scalar gets a column when a row first holds it."""

    def __init__(self) -> None:
        self.rows = 0
        self.columns = {name: index for index, name in enumerate(BUILT_IN)}
        self.matrix = np.zeros((len(BUILT_IN), 2), np.int64)
        """By column and row, with spare rows to make two or more. Growing replaces it."""
        self.numbers: list[int] = []
        """The devices that any row has held, in ascending order."""
        self.devices = np.zeros((2, 0), np.int64)
        """By row, and by place in `numbers`. Growing replaces it too."""

    @classmethod
    def of(cls, rows: Iterable[Resources]) -> Self:
        amounts = cls()
        *built_in, scalars = [*zip(*rows, strict=True)] or [()] * len(Resources._fields)
        amounts.grow(len(scalars))
        for column, values in enumerate(built_in):
            if any(values):
                amounts.matrix[column, : amounts.rows] = np.fromiter(values, np.int64, len(values))
        if any(scalars):
            for row, named in enumerate(scalars):
                for name, amount in named:
                    amounts._set_scalar(row, name, amount)
        return amounts

    def copy(self) -> Self:
        twin = type(self)()
        twin.rows, twin.columns, twin.matrix = self.rows, dict(self.columns), self.matrix.copy()
        twin.numbers, twin.devices = [*self.numbers], self.devices.copy()
        return twin

    def grow(self, rows: int) -> None:
        """Have at least this many rows. New ones hold nothing."""
        room = self.matrix.shape[1]
        if rows > room:
            more = max(rows, room + room // 2)
            self.matrix = _enlarged(self.matrix, len(self.columns), more)
            self.devices = _enlarged(self.devices, more, len(self.numbers))
        self.rows = max(self.rows, rows)

    def set(self, row: int, resources: Resources) -> None:
        cells = self.matrix[:, row]
        cells[0], cells[1], cells[2], cells[3], cells[4], scalars = resources
        if len(cells) > len(BUILT_IN):
            cells[len(BUILT_IN) :] = 0
        if self.numbers:
            self.devices[row] = 0
        for name, amount in scalars:
            self._set_scalar(row, name, amount)

    def get(self, row: int) -> Resources:
        return self._resources(self.matrix[:, row].tolist(), self.devices[row].tolist())

    def total(self, among: Mask | bool = True) -> Resources:
        # In floats, which lose nothing below 2**53 and cannot wrap around above it.
        sums = self.matrix[:, : self.rows].sum(axis=1, dtype=np.float64, where=among)
        devices = self.devices[: self.rows].T.sum(axis=1, where=among)
        return self._resources([*map(int, sums)], devices.tolist())

    def covering(self, need: Resources) -> Mask:
        """A fresh mask of the rows that have room for `need`, with its gpus by device."""
        mask = self.matrix[0, : self.rows] >= need.cpus
        if need.mem:
            mask &= self.matrix[1, : self.rows] >= need.mem
        if any(need[2:]):
            for name, amount in wanted(need._replace(cpus=0, mem=0)):
                mask &= self.room(name, amount) >= amount
        return mask

    def slots(self, need: Resources) -> NDArray[np.int64]:
        """How many tasks of this need each row has room for, up to `MOST_SLOTS`."""
        counts = np.where(self.covering(need), MOST_SLOTS, 0)
        for name, amount in wanted(need):
            if name == "gpus" and self.numbers:
                devices = self.devices[: self.rows]
                if amount < MILLI:
                    here = (devices // amount).sum(axis=1)
                else:
                    plain, whole = self._whole_gpus()
                    here = plain // amount + whole // amount
            else:
                here = self.column(name) // amount
            np.minimum(counts, np.maximum(here, 0), out=counts)
        return counts

    def room(self, resource: str, wanted: int) -> NDArray[np.int64]:
        """Each row's amount of a resource, as far as it serves one task that wants this much.

        For part of a gpu that is the freest device. For whole gpus it is the plain ones or the
        devices that are wholly free, whichever are more.
        """
        if resource != "gpus" or not (self.numbers or wanted % MILLI):
            return self.column(resource)
        if wanted % MILLI:
            return np.asarray(self.devices[: self.rows].max(axis=1, initial=0).clip(max=MILLI))
        return np.asarray(np.maximum(*self._whole_gpus()))

    def column(self, resource: str) -> NDArray[np.int64]:
        """Each row's amount of `cpus`, `mem`, `disk`, `gpus`, `ports` or a named scalar."""
        if resource not in self.columns:
            return np.zeros(self.rows, np.int64)
        return self.matrix[self.columns[resource], : self.rows]

    def within(self, resources: Container[str]) -> Mask:
        """The rows that hold nothing but these resources."""
        others = [column for name, column in self.columns.items() if name not in resources]
        return np.logical_not(self.matrix[others, : self.rows].any(axis=0))

    def _whole_gpus(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each row's plain gpus, and its devices that are wholly free, both in thousandths."""
        devices = self.devices[: self.rows]
        return self.column("gpus") - devices.sum(axis=1), (devices >= MILLI).sum(axis=1) * MILLI

    def _resources(self, cells: list[int], devices: list[int]) -> Resources:
        cpus, mem, disk, gpus, ports, *more = cells
        if not more and not devices:
            return Resources(cpus, mem, disk, gpus, ports)
        names = [*self.columns, *map(name_of, self.numbers)][len(BUILT_IN) :]
        named = zip(names, more + devices, strict=True)
        return Resources(cpus, mem, disk, gpus, ports, tuple(sorted(n for n in named if n[1])))

    def _set_scalar(self, row: int, name: str, amount: int) -> None:
        if (number := number_of(name)) is not None:
            if number not in self.numbers:
                place = bisect(self.numbers, number)
                self.numbers.insert(place, number)
                self.devices = np.insert(self.devices, place, 0, axis=1)
            self.devices[row, self.numbers.index(number)] = amount
            return
        if name not in self.columns:
            self.columns[name] = len(self.columns)
            self.matrix = _enlarged(self.matrix, len(self.columns), self.matrix.shape[1])
        self.matrix[self.columns[name], row] = amount


def _enlarged(matrix: NDArray[np.int64], height: int, width: int) -> NDArray[np.int64]:
    larger = np.zeros((height, width), np.int64)
    larger[: matrix.shape[0], : matrix.shape[1]] = matrix
    return larger


def wanted(need: Resources) -> Iterator[tuple[str, int]]:
    return (item for item in (*zip(BUILT_IN, need[:5], strict=True), *need.scalars) if item[1])
