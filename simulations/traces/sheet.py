"""Turns batches of rows into typed columns, and names the cell that cannot be read."""

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any

from placement.errors import InputError
from placement.model.resources import Resources
from placement.model.units import quote
from simulations.traces.columns import RESOURCE_COLUMNS, Column, Heading, match_headings, squeeze
from simulations.traces.notation import POINT, DecimalMarks, decimal_marks, plain_number
from simulations.traces.tables import Rows
from simulations.traces.text import Text

NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "null", "none", "\\n"})
"""How exports write a missing number."""

_BARE_NUMBER = re.compile(r"[\d.]+(?:[eE][-+]?\d+)?")
_KUBECTL_EMPTY = "<none>"
TOTALS = frozenset({"total", "totals", "grand total", "total:"})


class Sheet:
    """Holds what one batch teaches about the next: the decimal mark, and the names seen."""

    def __init__(self, text: Text, columns: Sequence[Column]) -> None:
        self._text = text
        self._columns = {column.name: column for column in columns}
        self._marks: DecimalMarks | None = None
        self._line_of_key: dict[str, int] = {}
        self._shapes: dict[tuple[Any, ...], Resources] = {}
        self._rows = Rows(0, (), (), ())
        self._known: dict[str, tuple[Heading, list[str]]] = {}
        self.others: dict[str, list[str]] = {}
        """The cells under each heading that names no known column."""

    def load(self, rows: Rows) -> None:
        """Make these the rows that the other methods read."""
        self._rows, self._known, self.others = rows, {}, {}
        try:
            headings = match_headings(rows.header, self._columns.values())
        except InputError as error:
            raise self.header_error(error) from None
        for index, heading in enumerate(headings):
            found = [row[index].strip() for row in rows.cells]
            if _KUBECTL_EMPTY in found:
                found = ["" if cell == _KUBECTL_EMPTY else cell for cell in found]
            if heading.column and not _only_sounds_alike(heading, found):
                self._known[heading.column.name] = heading, found
            elif heading.text in self.others:
                raise self.header_error(f"the column {quote(heading.text)} appears twice")
            elif heading.text:
                self.others[heading.text] = found
            elif index and any(found):  # A first column without a heading is a row index.
                row = next(row for row, cell in enumerate(found) if cell)
                raise self.error(row, f"column {index + 1} has a value but no heading")
        if self._marks is None:
            self._marks = decimal_marks(
                cell
                for name, (_, found) in self._known.items()
                if self._columns[name].numeric
                for cell in set(found)
            )

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def require(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self._known]:
            raise self.header_error(
                f"no column for {' or '.join(missing)}; the file needs {', '.join(names)}"
            )

    def misspellings(self) -> dict[str, str]:
        """Each unknown heading that is close to the name of a column that the table lacks."""
        absent = {squeeze(name): name for name in self._columns if name not in self._known}
        return {
            heading: absent[near]
            for heading in self.others
            for near in get_close_matches(squeeze(heading), absent, n=1, cutoff=0.75)
        }

    def heading(self, name: str) -> str:
        """As the file has it, or empty."""
        return self._known[name][0].text if name in self._known else ""

    def unit(self, name: str) -> str:
        """That its heading carries, or empty."""
        return self._known[name][0].unit if name in self._known else ""

    def unread_gpus(self) -> list[str]:
        """Headings that speak of gpus, over numbers, in a table that gives none."""
        return [
            heading
            for heading, found in self.others.items()
            if "gpus" not in self and "gpu" in heading.lower()
            if any(cell.replace(".", "", 1).isdigit() for cell in found)
        ]

    def cells(self, name: str) -> list[str]:
        return self._known[name][1]

    def values(self, name: str, parse: Callable[[str], Any] | None = None) -> list[Any]:
        """Each distinct text is parsed once, so equal values are one object too."""
        column = self._columns[name]
        if name not in self._known:
            return [column.default] * len(self._rows.cells)
        heading, found = self._known[name]
        read = partial(_read, column, parse or column.parse, heading.unit, self._marks_for(name))
        parsed: dict[str, Any] = dict.fromkeys(found)
        for cell in parsed:
            try:
                parsed[cell] = read(cell)
            except InputError as error:
                raise self.error(found.index(cell), f"{heading.text}: {error}") from None
        return list(map(parsed.__getitem__, found))

    def keys(self, name: str) -> list[str]:
        """A column whose values tell the rows apart."""
        keys: list[str] = self.values(name)
        for key, line in zip(keys, self._rows.lines, strict=True):
            if key in self._line_of_key:
                raise self._text.error(
                    line, f"{name}: {quote(key)} is also on line {self._line_of_key[key]}"
                )
            self._line_of_key[key] = line
        if len(keys) > 1 and keys[-1].lower() in TOTALS:
            raise self.error(len(keys) - 1, f"this looks like a row of totals, not a {name}")
        return keys

    def resources(self) -> list[Resources]:
        amounts = zip(*(self.values(column.name) for column in RESOURCE_COLUMNS), strict=True)
        shapes = self._shapes
        return [shapes.get(shape) or self._add_shape(shape) for shape in amounts]

    def error(self, row: int, cause: object) -> InputError:
        return self._text.error(self._rows.lines[row], cause)

    def header_error(self, cause: object) -> InputError:
        return self._text.error(self._rows.header_line, cause)

    def _add_shape(self, shape: tuple[Any, ...]) -> Resources:
        resources = Resources._make(shape)
        self._shapes[resources] = resources
        return resources

    def _marks_for(self, name: str) -> DecimalMarks:
        if self._marks is not None:
            return self._marks
        if self._rows.delimiter == ",":
            return POINT
        if name in ("cpus", "gpus"):  # Nobody has thousands of these and groups the digits.
            return {".": True, ",": True}
        return {} if self._rows.delimiter == ";" else {".": True}


def _only_sounds_alike(heading: Heading, found: list[str]) -> bool:
    """A column `gpu` may give `gpus`, but not if it holds words such as `a100`."""
    column = heading.column
    if not column or column.required or not column.numeric or column.units:
        return False
    return squeeze(heading.text) in map(squeeze, column.aliases) and any(
        cell[:1].isalpha() and cell.lower() not in NO_VALUE for cell in found
    )


def _read(
    column: Column, parse: Callable[[str], Any], unit: str, marks: DecimalMarks, cell: str
) -> Any:
    if not cell or (column.numeric and cell.lower() in NO_VALUE):
        if column.required:
            raise InputError("the value is missing")
        return column.default
    if column.numeric:
        if not (cell.isdigit() or (marks is POINT and cell.replace(".", "", 1).isdigit())):
            cell = plain_number(cell, marks)
        if unit and _BARE_NUMBER.fullmatch(cell):
            cell = f"{cell} {unit}"
    return parse(cell)
