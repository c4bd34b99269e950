"""Numbers and dates as spreadsheets write them. What is ambiguous is settled by the rest of the
file, or refused: `1,024` and `01/02/2024` are never guessed."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from dateutil.parser import parse

from placement.errors import InputError
from placement.model.units import quote

DecimalMarks = Mapping[str, bool]
"""For `.` and `,`: whether it is a file's decimal mark or its grouping mark. Absent if unknown."""

POINT: DecimalMarks = {".": True, ",": False}
COMMA: DecimalMarks = {".": False, ",": True}

_LEADING_NUMBER = re.compile(r"\+?([\d.,](?:[\d.,]|[\s'\u2019_](?=\d{3}))*)(.*)", re.DOTALL)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_SHAPES = [
    (marks, re.compile(rf"(?:\d*|[1-9]\d{{0,2}}({group})(?:\d\d\d?\1)*\d{{3}})(?:{mark}\d*)?"))
    for marks, mark, group in (
        (POINT, r"\.", r"[,\s'\u2019_]"),
        (COMMA, ",", r"[.\s'\u2019_]"),
    )
]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WHOLE_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}"
    rf"|(?:[a-z]+,? )?(?:\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -]\d{{4}}",
    re.IGNORECASE,
)
"""dateutil would take what a date lacks from today's."""
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d\d")
_YEAR_AT_EITHER_END = re.compile(r"\d\d-(?:0?[1-9]|1[012])-\d\d(?!\d)")


def decimal_marks(cells: Iterable[str]) -> DecimalMarks | None:
    """The convention that these cells prove, empty if they use both, or None if they show none."""
    proven = []
    for cell in cells:
        if ("." in cell or "," in cell) and (number := _LEADING_NUMBER.match(cell)):
            fitting = [marks for marks, shape in _SHAPES if shape.fullmatch(number[1])]
            if len(fitting) == 1 and fitting[0] not in proven:
                proven += fitting
    return None if not proven else proven[0] if len(proven) == 1 else {}


def plain_number(cell: str, marks: DecimalMarks) -> str:
    """Rewrite the number that starts a cell as Python writes it: `1.024,5 MB` is `1024.5 MB`."""
    match = _LEADING_NUMBER.fullmatch(cell)
    if not match:
        return cell
    number, rest = match.groups()
    if either := _EITHER_WAY.fullmatch(number):
        whole, fraction = number.split(either[1])
        if either[1] not in marks:
            raise InputError(
                f"{quote(cell)} is ambiguous; write {whole}{fraction} for thousands, "
                f"or {number}0 for a fraction"
            )
        return f"{whole}{'.' if marks[either[1]] else ''}{fraction}{rest}"
    for convention, shape in _SHAPES:
        if shape.fullmatch(number):
            whole, mark, fraction = number.partition("." if convention is POINT else ",")
            return "".join(filter(str.isdigit, whole)) + (mark and ".") + fraction + rest
    return cell


def is_date(cell: str) -> bool:
    return _WHOLE_DATE.match(cell) is not None


def is_day_first(cells: Iterable[str]) -> bool | None:
    """Whether these dates prove that the day comes before the month. None if they cannot."""
    for match in filter(None, map(_YEAR_LAST.match, cells)):
        if max(int(match[1]), int(match[3])) > 12:
            return int(match[1]) > 12
    return None


def parse_date(cell: str, day_first: bool | None = None) -> datetime:
    """An ISO date and time, or one as a spreadsheet shows it."""
    with suppress(ValueError):
        return datetime.fromisoformat(cell)  # A hundred times as fast.
    if _YEAR_AT_EITHER_END.match(cell):
        raise InputError(f"{quote(cell)} could have the year first or last; write 2024-03-31")
    day = None
    if numbers := _YEAR_LAST.match(cell):
        day_first = is_day_first([cell]) if day_first is None else day_first
        if day_first is None and numbers[2] != "." and int(numbers[1]) != int(numbers[3]):
            raise InputError(
                f"{quote(cell)} could have the day or the month first; write 2024-03-31"
            )
        day = int(numbers[3 if day_first is False else 1])
    if is_date(cell) and len(cell) < 100:
        with suppress(ValueError, ArithmeticError):
            plain = re.sub(r"(GMT|UTC)(?=[-+])", "", cell)  # It would take GMT+2 to be west.
            moment = parse(plain, dayfirst=bool(day) and day_first is not False, tzinfos=_zone)
            if day in (None, moment.day):  # It swaps a day and a month that do not fit.
                return moment
    raise InputError(f"{quote(cell)} is not a date; write 2024-03-31T14:30:00")


def epoch_seconds(moment: datetime) -> float:
    """A time with no zone counts as UTC, so that a result does not depend on where it is run."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _zone(name: str | None, offset: int | None) -> timezone | None:
    if name and name not in ("UTC", "GMT", "Z", "z"):
        raise ValueError  # Names such as CST stand for several zones.
    return None if offset is None else timezone(timedelta(seconds=offset))
