"""One cell's text as a value. Each function raises InputError with the cause alone."""

import json
import re
from collections.abc import Callable
from typing import Any

from placement.errors import InputError
from placement.model.jobs import Pairs
from placement.model.resources import Resources, Scalars
from placement.model.units import parse_duration, parse_size, quote

MAX_AMOUNT = 1e12

_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "t", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "n", "f", "off", "0", "0.0"), False),
}
_NO_LIMIT = frozenset({"inf", "infinity", "infinite", "unlimited", "never"})


def number(cell: str) -> float:
    return _amount(cell, _not_a_number)


def cpus(cell: str) -> float:
    """Also as Kubernetes writes it: `500m` is half a cpu."""
    return number(cell[:-1]) / 1000 if re.fullmatch(r"\d+m", cell) else number(cell)


def size(cell: str) -> float:
    return _amount(cell, parse_size)


def duration(cell: str) -> float:
    return _amount(cell, parse_duration)


def limit(cell: str) -> float | None:
    return None if cell.lower() in _NO_LIMIT else duration(cell)


def count(cell: str) -> int:
    value = number(cell)
    if not value.is_integer():
        raise InputError(f"{quote(cell)} is not a whole number")
    return int(value)


def plain_count(cell: str) -> int:
    """As a program writes one. `12.000` has been through a spreadsheet, and may mean thousands."""
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell):
        raise InputError(f"{quote(cell)} is ambiguous; write only the digits")
    return count(cell)


def integer(cell: str) -> int:
    return -count(cell[1:]) if re.match(r"[-\u2212]\d", cell) else count(cell)


def truth(cell: str) -> bool:
    if cell.lower() not in _TRUTH:
        raise InputError(f"{quote(cell)} is neither true nor false")
    return _TRUTH[cell.lower()]


def label(cell: str) -> str:
    """An id or a name, which will be shown in terminals and written to one-line records."""
    if cell.isprintable():
        return cell
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", cell):
        raise InputError(f"{quote(cell)} has a line break or a control character")
    return free_text(cell).replace("\xa0", " ")


def free_text(cell: str) -> str:
    """Anything that a program can be given as an argument."""
    if re.search(r"[\x00\ud800-\udfff]", cell):
        raise InputError(f"{quote(cell)} has a NUL or half of a character")
    return cell


def items(cell: str, separator: str = ";") -> tuple[str, ...]:
    """A JSON list, or items between separators."""
    found = map(as_text, _json(cell)) if cell[0] == "[" else re.split(separator, cell)
    return tuple(filter(None, map(str.strip, found)))


def pairs(cell: str) -> Pairs:
    """A JSON object, or `A=1;B=2`."""
    if cell[0] == "{":
        return tuple((name, as_text(value)) for name, value in _json(cell).items())
    found = [item.partition("=") for item in items(cell)]
    for name, equals, value in found:
        if not (name and equals):
            raise InputError(f"{quote(name + equals + value)} is not NAME=VALUE")
    return tuple((name.strip(), value) for name, _, value in found)


def scalars(cell: str) -> Scalars:
    named = {name: number(amount) for name, amount in pairs(cell)}
    for name in named:
        if name in Resources._fields:
            raise InputError(f"{name} has a column of its own")
    return Resources.of(scalars=named).scalars


def as_text(value: object) -> str:
    """A JSON value as the cell that means the same."""
    if isinstance(value, str):
        return value
    if type(value) in (int, float):
        return repr(value)
    return "" if value is None else json.dumps(value)


def _amount(cell: str, with_unit: Callable[[str], float]) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = -1 if re.match(r"[-\u2212]\d", cell) else with_unit(cell)
    if 0 <= value <= MAX_AMOUNT:
        return value
    fault = "negative" if value < 0 else "too large" if value > 0 else "not a number"
    raise InputError(f"{quote(cell)} is {fault}")


def _not_a_number(cell: str) -> float:
    raise InputError(f"{quote(cell)} is not a number")


def _json(cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise InputError(f"{quote(cell)} is not valid JSON") from None
