"""Reads one field of many hosts or jobs. In Python that takes as long as packing them does."""

from collections.abc import Sequence
from operator import attrgetter, countOf, itemgetter
from typing import Any

from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import NOTHING
from placement.packing.amounts import Amounts

_FEWEST_COMPILED = 1000


def column_of(rows: Sequence[Host] | Sequence[Job], field: str) -> list[Any]:
    return [*map(itemgetter(rows[0]._fields.index(field)), rows)] if rows else []


def all_have(rows: Sequence[Host] | Sequence[Job], field: str, value: object) -> bool:
    if len(rows) >= _FEWEST_COMPILED:
        from placement.packing import tuples

        held = tuple(rows)
        return tuples.all_equal(id(held), len(held), rows[0]._fields.index(field), id(value))
    return countOf(map(attrgetter(field), rows), value) == len(rows)


def resources_of(rows: Sequence[Host] | Sequence[Job]) -> Amounts:
    if len(rows) >= _FEWEST_COMPILED:
        from placement.packing import tuples

        held, field, amounts = tuple(rows), rows[0]._fields.index("resources"), Amounts()
        amounts.grow(len(held))
        if tuples.read_integers(id(held), len(held), field, id(NOTHING.scalars), amounts.matrix):
            return amounts
    return Amounts.of(map(attrgetter("resources"), rows))
