"""Finds the table in delimited text or in JSON objects, and hands it over in batches of rows."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from placement.errors import InputError
from simulations.traces.cells import as_text
from simulations.traces.columns import Column, match_headings
from simulations.traces.json_values import JsonObject
from simulations.traces.text import Text

_BATCH = 8192
_DELIMITERS = ",;\t| "
_MAX_COLUMNS = 1000
_MAX_LINES_ABOVE_HEADER = 100


class Rows(NamedTuple):
    header_line: int
    header: Sequence[str]
    lines: Sequence[int]
    cells: Sequence[Sequence[str]]
    """Row by row, each as wide as the header."""
    delimiter: str = ","


def delimited_rows(text: Text, columns: Sequence[Column], expected: str) -> Iterator[Rows]:
    """At least one batch. Titles, comments, empty rows and repeats of the header are passed."""
    header_line, delimiter, header = _find_header(text, columns, expected)
    numbered = _numbered_rows(text, header_line, delimiter, header)
    while True:
        batch = list(islice(numbered, _BATCH))
        lines, rows = zip(*batch, strict=True) if batch else ((), ())
        yield Rows(header_line, header, lines, rows, delimiter)
        if len(batch) < _BATCH:
            return


def json_rows(text: Text, objects: Iterable[tuple[int, JsonObject]]) -> Iterator[Rows]:
    """Objects as rows under the union of their keys, whatever their letter case."""
    objects = iter(objects)
    while batch := list(islice(objects, _BATCH)):
        spelling: dict[str, str] = {}
        rows = [
            {spelling.setdefault(key.lower(), key): as_text(value) for key, value in row.items()}
            for _, row in batch
        ]
        header = list(spelling.values())
        if len(header) > _MAX_COLUMNS:
            raise text.error(batch[0][0], f"the objects have over {_MAX_COLUMNS} different keys")
        cells = [[row.get(key, "") for key in header] for row in rows]
        yield Rows(batch[0][0], header, [line for line, _ in batch], cells)


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def first_lines(text: Text) -> Iterator[tuple[int, str]]:
    """The numbered lines among which a header may be."""
    filled = (item for item in enumerate(io.StringIO(text.head), 1) if item[1].strip())
    return islice(filled, _MAX_LINES_ABOVE_HEADER)


def _find_header(
    text: Text, columns: Sequence[Column], expected: str
) -> tuple[int, str, list[str]]:
    """The line and delimiter that name most columns. A title in words loses to a real header."""
    best, found = (1, True), None
    for number, line in first_lines(text):
        for delimiter in filter(line.__contains__, _DELIMITERS):
            header = split_line(line, delimiter)[:_MAX_COLUMNS]
            try:
                known = sum(1 for heading in match_headings(header, columns) if heading.column)
            except InputError:
                known = 2
            score = (known, delimiter != " ")
            if score > best and (delimiter != " " or 2 * known > len(header)):
                best, found = score, (number, delimiter, header)
        if found and line[0] != "#" and best >= (3, True):
            break
    if found:
        return found
    if not text.head.strip():
        raise InputError(f"{text.name}: it is empty")
    number, _ = next(first_lines(text))
    raise text.error(number, f"expected {expected}")


def _numbered_rows(
    text: Text, header_line: int, delimiter: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    lines: Iterator[str] = islice(text.lines(), header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width, first = len(header), header[0]
    named_width = max(index for index, heading in enumerate(header, 1) if heading.strip())
    line = header_line + 1
    try:
        for row in reader:
            if len(row) == width and row[0] != first and row[0][:1].isalnum():
                yield line, row
            elif _holds_data(row, header):
                if len(row) < named_width or any(map(str.strip, row[width:])):
                    raise text.error(line, _width_fault(len(row), named_width, delimiter))
                yield line, (row + [""] * width)[:width]
            line = header_line + reader.line_num + 1
    except csv.Error:
        raise text.error(
            line, 'a quote is not closed, or one inside it is not doubled ("")'
        ) from None


def _holds_data(row: list[str], header: list[str]) -> bool:
    if row == header or not "".join(row).strip("-=:+` \t\xa0"):
        return False
    # A commented-out row has every cell, but so has a job called `#1`, whose mark touches a digit.
    return not row[0].startswith("#") or (len(row) == len(header) and row[0][1:].isdigit())


def _width_fault(found: int, wanted: int, delimiter: str) -> str:
    fault = f"the row has {found} {'cell' if found == 1 else 'cells'}, but the header has {wanted}"
    return fault if found < wanted else f"{fault}; put quotes around a value that has {delimiter!r}"
