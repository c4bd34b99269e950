"""Numbers and dates as spreadsheets write them. What is ambiguous is settled by the rest of the
file, or refused: `1,024` and `01/02/2024` are never guessed."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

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

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[A-Z]*\.?"
_NAMED_DATES = [
    re.compile(rf"(?:[A-Z]+,? )?{order},?[ -](?P<year>\d{{4}})", re.IGNORECASE)
    for order in (rf"(?P<day>\d\d?)[ -]{_MONTH}", rf"{_MONTH} (?P<day>\d\d?)")
]
_DATE = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:,?[ T]++(.+))?", re.IGNORECASE)
_TIME = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*+([AP]M)?\s*+(Z|UTC|GMT|[-+][\d:]+)?")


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
    if cell.replace(".", "", 1).isdigit():
        return False
    return any(pattern.match(cell) for pattern in (_DATE, *_NAMED_DATES))


def is_day_first(cells: Iterable[str]) -> bool | None:
    """Whether these dates prove that the day comes before the month. None if they cannot."""
    for match in filter(None, map(_DATE.fullmatch, cells)):
        if len(match[1]) <= 2 and max(int(match[1]), int(match[3])) > 12:
            return int(match[1]) > 12
    return None


def parse_date(cell: str, day_first: bool | None = None) -> datetime:
    """An ISO date and time, or one as a spreadsheet shows it."""
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        pass
    try:
        return datetime.fromisoformat(_as_iso(cell.upper(), day_first))
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{quote(cell)} is not a date; write 2024-03-31T14:30:00") from None


def epoch_seconds(moment: datetime) -> float:
    """A time with no zone counts as UTC, so that a result does not depend on where it is run."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _as_iso(cell: str, day_first: bool | None) -> str:
    for named in filter(None, (pattern.match(cell) for pattern in _NAMED_DATES)):
        month_number = _MONTHS.index(named["month"]) + 1
        cell = f"{named['year']}-{month_number}-{named['day']}{cell[named.end() :]}"
    date = _DATE.fullmatch(cell)
    time = date and _TIME.fullmatch(date[5] or "0:00")
    if not date or not time:
        return cell
    year, separator, month, day = date.group(1, 2, 3, 4)
    if len(year) <= 2:
        day_first = is_day_first([cell]) if day_first is None else day_first
        day, year = year, f"20{day}" if len(day) == 2 else day
        if day_first is None and separator != "." and int(day) != int(month):
            raise InputError(
                f"{quote(cell)} could have the day or the month first; write 2024-03-31"
            )
        if day_first is False:
            day, month = month, day
    hour = int(time[1]) % 12 + 12 * (time[3] == "PM") if time[3] else int(time[1])
    zone = "Z" if time[4] in ("UTC", "GMT") else time[4] or ""
    return f"{year}-{month:0>2}-{day:0>2}T{hour:02}{time[2]}{zone}"
