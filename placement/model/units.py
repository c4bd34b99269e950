"""Sizes and durations as people write them: `4G`, `512Mi`, `90m`, `01:30:00`."""

import re

from placement.errors import InputError

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0

_MEGABYTES = {"k": 1 / 1024, "m": 1.0, "g": 1024.0, "t": 1024.0**2, "p": 1024.0**3}
_SECONDS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms msec millis millisecond milliseconds"),
        (1.0, "s sec secs second seconds"),
        (60.0, "m min mins minute minutes"),
        (3600.0, "h hr hrs hour hours"),
        (86400.0, "d day days"),
        (604800.0, "w week weeks"),
    )
    for name in names.split()
}

_NUMBER = r"((?:\d{1,20}(?:\.\d*)?|\.\d+)(?:e[-+]?\d\d?)?)"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgtp])i?b?|(b|bytes))?")
_TERM = re.compile(rf"{_NUMBER}\s*([a-z]+),?\s*")
_CLOCK = re.compile(r"(?:(\d{1,9})(?:-| days?,? ))?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_ISO_DURATION = re.compile(r"p(\d+[dw])?(?:t(\S+))?")


def parse_size(text: str) -> float:
    """Megabytes. A bare number is MB, and every prefix is a power of 1024, as in Mesos."""
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise InputError(f"{quote(text)} is not a size; write MB, or a unit as in 512M or 4G")
    return float(match[1]) * (1024.0**-2 if match[3] else _MEGABYTES[match[2] or "m"])


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90m`, `1h30m`, `01:30:00`, `2-12:00:00` or `PT90M`."""
    plain = text.strip().lower()
    if re.fullmatch(_NUMBER, plain):
        return float(plain)
    if clock := _CLOCK.fullmatch(plain):
        days, hours, minutes, seconds = map(float, clock.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if re.fullmatch(r"\d+:\d\d", plain):
        raise InputError(
            f"{quote(text)} could be hours or minutes; write {plain}:00 or 00:{plain:0>5}"
        )
    if iso := _ISO_DURATION.fullmatch(plain):
        plain = "".join(iso.groups(""))
    terms = _TERM.findall(plain)
    if not terms or _TERM.sub("", plain) or any(unit not in _SECONDS for _, unit in terms):
        raise InputError(
            f"{quote(text)} is not a duration; write seconds, or as in 90m, 2h or 01:30:00"
        )
    return sum(float(number) * _SECONDS[unit] for number, unit in terms)


def quote(text: str) -> str:
    """Someone's input, short enough for a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_size(megabytes: float) -> str:
    for unit, scale in (("TB", 1024**2), ("GB", 1024)):
        if megabytes >= scale:
            return f"{round(megabytes / scale, 2):g} {unit}"
    return f"{round(megabytes, 3):g} MB"


def format_duration(seconds: float) -> str:
    for unit, scale in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{round(seconds / scale, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def format_amount(resource: str, amount: float) -> str:
    """`64 GB`, `10 GB of disk`, `2 cpus`: an amount in everyday units, for a sentence."""
    if resource == "mem":
        return format_size(amount)
    if resource == "disk":
        return f"{format_size(amount)} of disk"
    singular = amount == 1 and resource in ("cpus", "gpus", "ports", "pods")
    return f"{amount:.12g} {resource[:-1] if singular else resource}"
