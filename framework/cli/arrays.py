"""The indices of a sweep, written as Slurm writes them."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from placement.errors import InputError

_LARGEST = 1_000_000
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")


class Array(NamedTuple):
    indices: Sequence[int]
    max_running: int | None


def parse_array(text: str, *, lone_number_counts: bool = True) -> Array:
    """To sbatch, `10` is the one index 10."""
    listed, capped, cap = text.partition("%")
    matches = [match for part in listed.split(",") if (match := _SPAN.fullmatch(part))]
    if len(matches) <= listed.count(",") or (capped and not re.fullmatch("[1-9][0-9]{0,8}", cap)):
        raise InputError(
            f"{text!r} is neither a count, as in 10, nor a range, as in 1-10, 0-299%20 or 1,5-9:2"
        )
    spans = [range(int(it[1]), int(it[2] or it[1]) + 1, int(it[3] or 1)) for it in matches]
    if lone_number_counts and listed.isdecimal():
        spans = [range(int(listed))]
    if not all(spans) or sum(map(len, spans)) > _LARGEST:
        raise InputError(f"an array holds from 1 to {_LARGEST:,} jobs")
    return Array(sorted(set().union(*spans)), int(cap) if capped else None)


def format_indices(indices: Iterable[int]) -> str:
    """`1,5-9`."""
    runs = groupby(enumerate(sorted(set(indices))), lambda pair: pair[1] - pair[0])
    spans = ([index for _, index in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
