"""Cook's times, which are milliseconds since the epoch."""

from datetime import UTC, datetime

from placement.errors import InputError


def to_ms(time: float) -> int:
    """The last millisecond that `read_time` puts at or before it, so that lists can be paged."""
    nearest = round(time * 1000)
    return nearest if nearest / 1000 <= time else nearest - 1


def read_time(field: str, text: str) -> float:
    try:
        if text.removeprefix("-").isdecimal():
            return int(text) / 1000
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        raise InputError(f"{field}: give milliseconds since the epoch, or an ISO date") from None
