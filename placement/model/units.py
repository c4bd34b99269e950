"""Sizes and durations as people write them: `4G`, `512Mi`, `90m`, `01:30:00`."""

import re

from placement.errors import InputError

_MEGABYTES = {"": 1.0, "k": 1 / 1024, "m": 1.0, "g": 1024.0, "t": 1024.0**2}
_SECONDS = {"": 1.0, "ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}


def parse_size(text: str) -> float:
    """Megabytes. A bare number is MB, and every prefix is a power of 1024, as in Mesos."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?b?)?", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a size; write MB, or a unit as in 512M or 4G")
    return float(match[1]) * _MEGABYTES[match[2] or ""]


def parse_duration(text: str) -> float:
    """Seconds. A bare number is seconds."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(ms|[smhd]?)", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a duration; write seconds, or a unit as in 90m or 2h")
    return float(match[1]) * _SECONDS[match[2]]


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
    singular = amount == 1 and resource in ("cpus", "gpus", "ports")
    return f"{amount:.12g} {resource[:-1] if singular else resource}"
