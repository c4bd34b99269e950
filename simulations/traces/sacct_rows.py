"""Cuts what `sacct` prints into records. It escapes nothing, and shortens what does not fit."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from operator import methodcaller
from statistics import mode
from typing import NamedTuple

from simulations.traces.columns import squeeze
from simulations.traces.tables import first_lines, split_line
from simulations.traces.text import Text

Record = dict[str, str]
"""Cells by the lower-case name of sacct's field."""
Cells = list[str]

ID_FIELDS = ("jobid", "jobidraw")
CPU_FIELDS = ("ncpus", "alloccpus", "reqcpus")
NODE_FIELDS = ("nnodes", "allocnodes", "reqnodes")
TRES_FIELDS = ("alloctres", "reqtres")
"""What a job was given goes before what it asked for."""

_XDMOD_FIELDS = (
    "jobid jobidraw cluster partition qos account group gid user uid submit eligible start end "
    "elapsed exitcode state nnodes ncpus reqcpus reqmem reqtres alloctres timelimit "
    "nodelist jobname"
)
_XDMOD_ROW = re.compile(r"\d[^|]*(?:\|[^|]*){9}\|(?:\d{4}-\d\d-\d\dT[^|]*|\d{9,})(?:\|[^|]*){15}")
_FREE_TEXT = re.compile(
    "jobname|submitline|(admin|system)?comment|constraints|workdir|extra|std(in|out|err)"
    "|container|licenses|wckey"
)
_DATE = r"(?=.*\d\d)[-\w:/.,+ ]{8,}|unknown|none"
_DURATION = r"[-\d]+:[\d:.]+|unlimited|partition_limit|invalid"
_COUNT = r"\d+|unlimited|partition_limit|invalid"
_READ = (
    (ID_FIELDS, r"\d[-\w.+\[\],%:]*"),
    (("submit", "start", "end"), _DATE),
    (("elapsed", "timelimit"), _DURATION),
    (("elapsedraw", "timelimitraw"), _COUNT),
    ((*CPU_FIELDS, *NODE_FIELDS, "uid"), r"[\d.]+K?"),
    (("reqmem",), r"[\d.]+[KMGTP]?[nc?]?"),
    (("state",), r"[A-Z_]+(?: by \d+)?\+?"),
    (TRES_FIELDS, r"\S+=\S+"),
    (("allocgres", "reqgres", "gres", "user", "account", "partition"), r"\S+"),
    (("nodelist",), r"\S+|None assigned"),
)
_UNREAD = (
    (("eligible",), _DATE),
    (("suspended", "reserved", "planned", "cputime", "mincpu", "avecpu"), _DURATION),
    (("systemcpu", "totalcpu", "usercpu", "resvcpu", "plannedcpu"), _DURATION),
    (("gid", "associd", "wckeyid", "qosraw", "priority", "ntasks", "cputimeraw"), _COUNT),
    (("exitcode", "derivedexitcode"), r"\d+:\d+"),
)
"""Their shapes only help to tell where free text ends."""
_SHAPES = {
    field: re.compile(rf"(?:{shape})?", re.IGNORECASE).fullmatch
    for fields, shape in (*_READ, *_UNREAD)
    for field in fields
}
_KEPT = {field for fields, _ in _READ for field in fields}
_MAX_EXTRA_CELLS = 1000
_UNCLEAR = "free text hides which field is which"


class Layout(NamedTuple):
    lines_above: int
    fields: list[str]
    split: Callable[[str], Cells] | str
    """Or sacct's own delimiter, with which a line need not be a row."""


def sacct_layout(text: Text) -> Layout | None:
    """How to cut the rows, if this is sacct's output."""
    for (number, line), (rule_number, below) in pairwise([*first_lines(text), (0, "")]):
        if _XDMOD_ROW.match(line):
            return Layout(number - 1, _XDMOD_FIELDS.split(), "|")
        if "jobid" not in squeeze(line):
            continue
        own = mode(re.findall(r"[^\w\s]+", line) or "|")
        fields = list(map(squeeze, line.split(own)))
        if own not in ",;" and '"' not in line and _is_header(set(fields)):
            return Layout(number, fields, own)
        for delimiter in "|,;\t ":
            fields = list(map(squeeze, split_line(line, delimiter)))
            if not _is_header(set(fields)):
                continue
            if delimiter != " ":
                return Layout(number, fields, partial(split_line, delimiter=delimiter))
            if below.lstrip().startswith("-"):
                spans = [rule.span() for rule in re.finditer("-+", below)]
                cut = partial(_split_aligned, spans)
                return Layout(rule_number, list(map(squeeze, cut(line))), cut)
    return None


def text_records(text: Text, layout: Layout, skipped: Counter[str]) -> Iterator[tuple[int, Record]]:
    """Each with its line's number. Rows that cannot be put together for certain are counted."""
    above, fields, split = layout
    lines = islice(enumerate(text.lines(), 1), above, None)
    if isinstance(split, str):
        split = methodcaller("split", split)
    rows: Iterable[tuple[int, Cells]] = (
        (number, cells)
        for number, line in lines
        if not _is_decoration(cells := [cell.strip() for cell in split(line)], fields)
    )
    if isinstance(layout.split, str) and any(map(_FREE_TEXT.fullmatch, fields)):
        rows = _Assembler(fields, skipped).rows(rows)
    for number, row in rows:
        if len(row) >= len(fields) and not any(row[len(fields) :]):
            yield number, dict(zip(fields, row, strict=False))
        elif not _is_comment(row):
            raise text.error(number, f"the row has {len(row)} fields, not {len(fields)}")


def _is_header(fields: set[str]) -> bool:
    ours = {"runtime", "mem"}
    slurms = {"elapsed", "elapsedraw", "exitcode", "reqmem", *CPU_FIELDS, *TRES_FIELDS}
    return bool(fields.intersection(ID_FIELDS) and fields & slurms and not fields & ours)


def _is_decoration(cells: Cells, fields: Sequence[str]) -> bool:
    """An empty line, a rule, or the header again."""
    if not "".join(cells).strip("-"):
        return True
    return squeeze(cells[0]) == fields[0] and list(map(squeeze, cells)) == fields


def _is_comment(cells: Cells) -> bool:
    return cells[0].startswith(("#", "`"))


def _split_aligned(spans: Sequence[tuple[int, int]], line: str) -> Cells:
    """sacct pads by bytes, and lets a long number push the later columns along."""
    if not line.isascii():
        raw = line.encode()
        if not any(raw[end : end + 1].strip() for _, end in spans):
            return [raw[start:end].decode(errors="replace") for start, end in spans]
    cells, shift = [], 0
    for start, end in spans:
        start += shift
        while line[end + shift : end + shift + 1].strip():
            shift += 1
        cells.append(line[start : end + shift])
    return cells


class _Assembler:
    """Finds the rows among lines whose free text may hold bars and line breaks.

    The free fields divide a row into runs of plain ones. Extra cells shift each run along, and the
    shapes of its fields tell how far.
    """

    def __init__(self, fields: Sequence[str], skipped: Counter[str]) -> None:
        self._width = len(fields)
        self._skipped = skipped
        free = [index for index, field in enumerate(fields) if _FREE_TEXT.fullmatch(field)]
        self._runs = [
            [
                (index, _SHAPES[fields[index]])
                for index in range(a + 1, b)
                if fields[index] in _SHAPES
            ]
            for a, b in pairwise([-1, *free, len(fields)])
        ]
        self._kept = {index for index, field in enumerate(fields) if field in _KEPT}
        self._first_free = free[0]
        self._edge_is_free = not free[0] or not any(fields[free[-1] + 1 :])

    def rows(self, lines: Iterable[tuple[int, Cells]]) -> Iterator[tuple[int, Cells]]:
        began, unfinished = 0, Cells()
        for number, cells in lines:
            readings = self._readings(cells)
            is_row = len(cells) >= self._width and self._begins_a_row(cells)
            if unfinished and not (readings or is_row):
                unfinished[-1:] = ["\n", *cells[1:]]  # No plain field has that shape.
                if not (readings := self._readings(unfinished)):
                    continue
                number = began
            elif unfinished:
                yield from self._give_up(began, unfinished)
            unfinished = []
            if len(readings) == 1:
                yield number, readings[0]
            elif readings:
                self._skipped[_UNCLEAR] += 1
            elif len(cells) >= self._width or self._begins_a_row(cells):
                began, unfinished = number, cells
            elif not (self._edge_is_free or _is_comment(cells)):
                self._skipped[_UNCLEAR] += 1
        if 0 < len(unfinished) < self._width and not self._edge_is_free:
            yield began, unfinished  # The file is cut short, which the caller reports.
        elif unfinished:
            yield from self._give_up(began, unfinished)

    def _begins_a_row(self, cells: Cells) -> bool:
        return len(cells) > max(self._first_free, 1) and self._fits(0, cells, 0)

    def _fits(self, run: int, cells: Cells, shift: int) -> bool:
        return all(shape(cells[index + shift]) for index, shape in self._runs[run])

    def _readings(self, cells: Cells) -> list[Cells]:
        """No row, the one row, or two that differ in a field that is read."""
        extra, last = len(cells) - self._width, len(self._runs) - 1
        if not 0 <= extra <= _MAX_EXTRA_CELLS:
            return []
        if not (self._fits(0, cells, 0) and self._fits(last, cells, extra)):
            return []
        possible = [
            [shift for shift in range(extra + 1) if self._fits(run, cells, shift)]
            for run in range(1, last)
        ]
        least, most = [0], [extra]
        for ahead, behind in zip(possible, reversed(possible), strict=True):
            least.append(min((n for n in ahead if n >= least[-1]), default=extra + 1))
            most.append(max((n for n in behind if n <= most[-1]), default=-1))
        if least[-1] > extra:
            return []
        if not extra:
            return [cells]
        early, late = (
            self._row(cells, [*shifts]) for shifts in ((*least, extra), (0, *most[::-1]))
        )
        return [early] if early == late else [early, late]

    def _row(self, cells: Cells, shifts: Sequence[int]) -> Cells:
        row = [""] * self._width
        for run, shift in zip(self._runs, shifts, strict=True):
            for index, _ in run:
                if index in self._kept:
                    row[index] = cells[index + shift]
        return row

    def _give_up(self, number: int, cells: Cells) -> Iterator[tuple[int, Cells]]:
        """A line that can be read in only one way goes on, so that its bad value gets named."""
        extra = len(cells) - self._width
        if "\n" in cells or extra < 0 or (extra and len(self._runs) > 2):
            self._skipped[_UNCLEAR] += 1
        else:
            yield number, self._row(cells, [0, extra]) if extra else cells
