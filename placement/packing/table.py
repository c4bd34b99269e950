"""The free resources of all hosts, and the choice of one for each job."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import compress, islice, repeat
from typing import TYPE_CHECKING, get_args

import numpy as np
from numpy.typing import NDArray

from placement.errors import InputError
from placement.model.devices import fit, holding
from placement.model.resources import NOTHING, Resources
from placement.packing.amounts import BUILT_IN, Amounts, Mask
from placement.packing.listing import fittest
from placement.packing.shapes import no_shapes, typical_shapes
from placement.settings import FitnessName

if TYPE_CHECKING:
    from placement.packing.kernel import Index

_NO_OFFER = -1
"""As a row's free cpus, which then cover no need at all."""
_NO_MASK, _NO_BONUS = np.zeros(0, np.bool_), np.zeros(0)
_NEEDS_REMEMBERED = 1024
_NEWS_PER_WINDOW = 64
"""A long window is mostly the last one over again, so only this much of it counts as new."""
_MOST_LISTED = 128
_ROWS_PER_CALL = 16
"""Python looks through about this many rows in the time of one call to the kernel."""
_ROWS_PER_LOAD = 1_000_000
"""And through this many in the time that it takes to load."""

_write_built_in = struct.Struct(f"{len(BUILT_IN)}q").pack_into


def load_kernel() -> None:
    """Load or compile the kernel now, and not when a table first needs it."""
    import_module("placement.packing.tuples")
    # A first call also settles the types of its arguments.
    pair = Amounts.of([NOTHING, NOTHING])
    table = HostTable.filled("aligned", pair.copy(), pair, pair)
    table.place(NOTHING)
    table.place_each(pair, slice(2), [np.ones(2, np.bool_)], np.zeros(2, np.intp))


class HostTable:
    """Long-lived: rows change between passes, and the index catches up when a job is placed.

    A small table starts as a plain list of offers. It turns to the kernel, for good, once it has
    grown, or has spent as long on its choices as loading the kernel takes.
    """

    def __init__(self, fitness: FitnessName) -> None:
        if fitness not in get_args(FitnessName):
            raise InputError(f"fitness: {fitness!r} is none of {', '.join(get_args(FitnessName))}")
        self.held = NOTHING
        """What the last `place` that found a row took there: its need, and its devices."""
        self._fitness = fitness
        self._free, self._size = Amounts(), Amounts()
        self._index: Index | None = None
        self._indexed = self._free.matrix, self._size.matrix, self._free.devices
        self._wide = False
        """Until a job asks for more than cpus and memory, the index holds only those."""
        self._changed: set[int] = set()
        self._listed: dict[int, tuple[Resources, Resources]] | None = {}
        """What is free on each row with an offer, and its size. The arrays lag on `_changed`."""
        self._rows_left = _ROWS_PER_LOAD
        self._need = np.zeros(len(BUILT_IN), np.int64)
        self._taken = np.zeros(0, np.bool_)
        self._recent: deque[Resources] = deque(maxlen=_NEEDS_REMEMBERED)
        self._typical = Amounts()
        self._news = 0

    @classmethod
    def filled(
        cls, fitness: FitnessName, free: Amounts, size: Amounts, needs: Amounts
    ) -> HostTable:
        """A table with an offer in every row, expecting `needs`. It takes over `free`."""
        table = cls(fitness)
        table._free, table._size, table._typical = free, size, needs
        free.matrix[0, free.rows :] = _NO_OFFER
        table._listed = None
        if table._may_list(free.rows):
            table._listed = {row: (free.get(row), size.get(row)) for row in range(free.rows)}
        return table

    def grow(self, rows: int) -> None:
        """Have at least this many rows. New ones have no offer."""
        if not self._may_list(rows):
            self._stop_listing()
        known, matrix = self._free.rows, self._free.matrix
        self._free.grow(rows)
        self._size.grow(rows)
        if self._free.matrix is not matrix or not known:
            self._free.matrix[0, known:] = _NO_OFFER
            self._index = None

    def set(self, row: int, free: Resources, size: Resources) -> None:
        """`size` is what is offered plus what we run there."""
        if self._listed is None:
            self._free.set(row, free)
            self._size.set(row, size)
        else:
            self._listed[row] = free, size
        self._changed.add(row)

    def clear(self, row: int) -> None:
        """No offer is in hand, so the row is never chosen, even for a need of nothing."""
        if self._listed is None:
            self._free.matrix[0, row] = _NO_OFFER
        else:
            self._listed.pop(row, None)
        self._changed.add(row)

    def free(self) -> Amounts:
        """What is free now. A row without an offer has negative cpus. Do not write to it."""
        if self._listed is not None:
            for row in self._changed:
                if row in self._listed:
                    self._free.set(row, self._listed[row][0])
                else:
                    self._free.matrix[0, row] = _NO_OFFER
            self._changed.clear()
        return self._free

    def roomiest(self) -> list[tuple[int, int, int]]:
        """Free cpus, memory and gpus: what fits in none of these fits on no row."""
        if self._listed is not None:
            return [(free[0], free[1], free[3]) for free, _ in self._listed.values()]
        rows = np.flatnonzero(self._free.column("cpus") != _NO_OFFER)
        cpus, mem, _, gpus = self._free.matrix[:4, rows]
        order = np.argsort(-cpus)
        cpus, mem = cpus[order], np.maximum.accumulate(mem[order])
        steps = np.flatnonzero(np.diff(mem, prepend=-1))
        most_gpus = repeat(int(gpus.max(initial=0)))
        return [*zip(cpus[steps].tolist(), mem[steps].tolist(), most_gpus, strict=False)]

    def covering(self, need: Resources) -> Mask:
        """The rows with an offer that have room now."""
        return self.free().covering(need)

    def slots(self, need: Resources) -> NDArray[np.int64]:
        """How many tasks of this need each row has room for now."""
        return self.free().slots(need)

    def expect(self, window: Iterable[Resources]) -> None:
        """Show `aligned` the window before a pass. New prices cost a new index, so they lag."""
        if self._fitness != "aligned" or self._free.rows < 2:
            return
        needs = [*islice(window, _NEEDS_REMEMBERED)]
        self._recent.extend(needs)
        self._news += min(len(needs), _NEWS_PER_WINDOW)
        if 2 * self._news > self._typical.rows:
            self._typical, self._news, self._index = Amounts.of(self._recent), 0, None

    def place(
        self, need: Resources, allowed: Mask | None = None, bonus: NDArray[np.float64] | None = None
    ) -> int:
        """Take `need` from the best row and return it, or -1. Ties go to the first row.

        `bonus` is added to each row's fitness, which lies in 0..1.
        """
        rows = self._free.rows
        # The kernel checks no bounds.
        if (allowed is not None and len(allowed) != rows) or (
            bonus is not None and len(bonus) != rows
        ):
            raise ValueError(f"a mask or bonus must have one entry for each of the {rows} rows")
        if self._listed is not None:
            return self._place_listed(self._listed, need, allowed, bonus)
        if not self._wide and any(need[2:]):
            self._wide, self._index = True, None
        index = self._index
        if index is None or self._changed:
            index = self._catch_up()
        if not self._write_need(need):
            return -1
        mask = _NO_MASK if allowed is None else allowed
        scores, top = (_NO_BONUS, 0.0) if bonus is None else (bonus, bonus[bonus.argmax()])
        patience = 16 + rows // 256
        row: int = self._kernel.place(index, self._need, mask, scores, top, patience, self._taken)
        if row == self._kernel.UNDECIDED:
            among = np.arange(rows) if allowed is None else allowed.nonzero()[0]
            row = self._kernel.place_among(index, self._need, among, scores, self._taken)
        if row >= 0:
            self.held = need
            if need.gpus and self._free.numbers:
                self.held = holding(need, [*compress(self._free.numbers, self._taken.tolist())])
        return row

    def give_back(self, row: int, held: Resources) -> None:
        """Undo a `place`. A row that has been cleared since stays without an offer."""
        if self._listed is None:
            free, size = self._free.get(row), self._size.get(row)
        else:
            free, size = self._listed.get(row, (Resources(_NO_OFFER), NOTHING))
        if free.cpus != _NO_OFFER:
            self.set(row, free.plus(held), size)

    def place_each(
        self, needs: Amounts, jobs: slice, masks: Sequence[Mask], mask_of: NDArray[np.intp]
    ) -> tuple[NDArray[np.int64], Mask]:
        """`place` these rows of `needs` in turn, each under its mask, in one compiled call.

        Returns the row of each, and its devices as a flag for each of the free `Amounts.numbers`.
        """
        self._stop_listing()
        if not self._wide and needs.matrix[2:, jobs].any():
            self._wide, self._index = True, None
        index = self._catch_up()
        wanted = np.stack([needs.column(name)[jobs] for name in self._names()], axis=1)
        if needs.columns.keys() - self._free.columns.keys():
            wanted[~needs.within(self._free.columns)[jobs], 0] = np.iinfo(np.int64).max
        allowed = [mask.nonzero()[0] for mask in masks]
        starts = np.cumsum([0, *map(len, allowed)])
        choices = mask_of.astype(np.int64)
        taken = np.zeros((len(choices), len(self._taken)), np.bool_)
        self._kernel.place_each(
            index, wanted, np.stack(masks), np.concatenate(allowed), starts, choices, taken
        )
        return choices, taken

    def _may_list(self, rows: int) -> bool:
        return rows <= (1 if self._fitness == "aligned" else _MOST_LISTED)

    def _place_listed(
        self,
        listed: dict[int, tuple[Resources, Resources]],
        need: Resources,
        allowed: Mask | None,
        bonus: NDArray[np.float64] | None,
    ) -> int:
        row = fittest(self._fitness, listed, need, allowed, bonus)
        if row >= 0:
            free, size = listed[row]
            self.held = (need.gpus and fit(free, need)) or need
            self.set(row, free.minus(self.held), size)
        self._rows_left = min(self._rows_left + _ROWS_PER_CALL - len(listed), _ROWS_PER_LOAD)
        if self._rows_left < 0:
            self._stop_listing()
        return row

    def _stop_listing(self) -> None:
        if self._listed is not None:
            self.free()
            for row, (_, size) in self._listed.items():
                self._size.set(row, size)
            self._listed = None

    def _write_need(self, need: Resources) -> bool:
        """Returns False if it names a scalar that no host ever had."""
        cpus, mem, disk, gpus, ports, scalars = need
        _write_built_in(self._need.data, 0, cpus, mem, disk, gpus, ports)
        if len(self._need) > len(BUILT_IN):
            self._need[len(BUILT_IN) :] = 0
        for name, amount in scalars:
            if name not in self._free.columns:
                return False
            self._need[self._free.columns[name]] = amount
        return True

    def _catch_up(self) -> Index:
        index, changed = self._index, self._changed
        free, size, devices = self._indexed
        if (
            index is None
            or free is not self._free.matrix
            or size is not self._size.matrix
            or devices is not self._free.devices
            or len(changed) > 32 + self._free.rows // 3
        ):
            index = self._index = self._new_index()
        else:
            self._kernel.refile(index, np.fromiter(changed, np.int64, len(changed)))
        changed.clear()
        return index

    def _new_index(self) -> Index:
        from placement.packing import kernel

        self._kernel = kernel
        self._need = np.zeros(len(self._free.columns), np.int64)
        self._indexed = free, size, devices = (
            self._free.matrix,
            self._size.matrix,
            self._free.devices,
        )
        self._wide |= bool(self._typical.matrix[2:].any())
        names = self._names()
        shapes = no_shapes(len(names))
        if self._fitness == "aligned":
            needs = np.stack([self._typical.column(name) for name in names])
            sizes = np.stack([self._size.column(name) for name in names])
            shapes = typical_shapes(needs[:, self._typical.within(names)], sizes)
        if not self._wide:
            devices = devices[:, :0]
        self._taken = np.zeros(devices.shape[1], np.bool_)
        return kernel.new_index(self._fitness, free[: len(names)], size, devices, shapes)

    def _names(self) -> list[str]:
        return [*self._free.columns][: None if self._wide else 2]
