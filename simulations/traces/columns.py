"""What a table's columns are, and which of them a heading as someone typed it names."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from placement.errors import InputError
from placement.model.resources import Resources, to_milli
from simulations.traces import cells


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    parse: Callable[[str], Any] = cells.label
    default: Any = None
    """For an empty cell, or a table without the column."""
    required: bool = False
    """Whether an empty cell is an error."""
    aliases: tuple[str, ...] = ()
    """Other headings, which count only if the table does not use the name itself."""
    numeric: bool = False
    units: Callable[[str], float] | None = None
    """Reads `1 GB`, so that the heading may carry the unit."""


class Heading(NamedTuple):
    text: str
    column: Column | None = None
    unit: str = ""


def _counts(thing: str) -> tuple[str, ...]:
    """The usual headings for a number of cpus or gpus."""
    forms = "{} num_{} num_{}s n{}s {}_num {}_count {}_request {}s_requested req_{}s"
    return tuple(form.format(thing) for form in forms.split())


RESOURCE_COLUMNS = (
    Column(
        "cpus",
        lambda cell: to_milli(cells.cpus(cell)),
        required=True,
        aliases=(*_counts("cpu"), "cores", "vcpus"),
        numeric=True,
    ),
    Column(
        "mem",
        lambda cell: to_milli(cells.size(cell)),
        required=True,
        aliases=("memory", "ram", "memory_request"),
        numeric=True,
        units=cells.size,
    ),
    Column("disk", lambda cell: to_milli(cells.size(cell)), 0, numeric=True, units=cells.size),
    Column(
        "gpus",
        lambda cell: to_milli(cells.number(cell)),
        0,
        aliases=_counts("gpu"),
        numeric=True,
    ),
    Column("ports", cells.count, 0, numeric=True),
    Column("scalars", cells.scalars, ()),
)
assert tuple(column.name for column in RESOURCE_COLUMNS) == Resources._fields

_WITH_UNIT = re.compile(r"(.+?)(?:[\s_-]*[(\[](?:in )?(\w+)[)\]]|[\s_/-]([a-z]+))")


def squeeze(heading: str) -> str:
    """`Max Runtime`, `max-runtime` and `maxRuntime` are one heading."""
    return re.sub(r"[\W_]+", "", heading.lower())


def match_headings(texts: Sequence[str], columns: Iterable[Column]) -> list[Heading]:
    headings = [Heading(text.strip()) for text in texts]
    spellings = [_spellings(heading.text) for heading in headings]
    for column in columns:
        for names in ({squeeze(column.name)}, set(map(squeeze, column.aliases))):
            found = [
                (index, unit)
                for index, readings in enumerate(spellings)
                for name, unit in readings
                if name in names and (not unit or _is_unit(unit, column))
            ]
            if len(found) > 1:
                both = " and ".join(repr(headings[index].text) for index, _ in found[:2])
                raise InputError(f"the columns {both} both give {column.name}; keep one")
            if found:
                index, unit = found[0]
                headings[index] = Heading(headings[index].text, column, unit)
                break
    return headings


def _spellings(text: str) -> list[tuple[str, str]]:
    with_unit = _WITH_UNIT.fullmatch(text.lower()[:100])
    if not with_unit:
        return [(squeeze(text), "")]
    return [(squeeze(text), ""), (squeeze(with_unit[1]), with_unit[2] or with_unit[3])]


def _is_unit(unit: str, column: Column) -> bool:
    try:
        return column.units is not None and column.units(f"1 {unit}") > 0
    except InputError:
        return False
