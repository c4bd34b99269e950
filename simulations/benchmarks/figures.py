"""What a benchmark reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Figure:
    what: str
    value: float
    bound: Literal["at least", "at most"]
    target: float | None
    """None for a figure that is only reported."""
    unit: Literal["x", "%", "MB", "s", ""] = ""
    detail: str = ""
    """The measurements behind the value."""

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.value >= self.target if self.bound == "at least" else self.value <= self.target


class BenchmarkError(Exception):
    """The work to be measured was not done, so there is no figure."""


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 2 else f"{seconds * 1000:,.1f} ms"


def time_ratio(
    what: str, seconds: float, yardstick: float, at_most: float | None, more: str = ""
) -> Figure:
    detail = f"{duration(seconds)} against {duration(yardstick)}{more and f'; {more}'}"
    return Figure(what, seconds / yardstick, "at most", at_most, "x", detail)
