"""The geometry of charts over time. The template turns it into SVG."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from simulations.report.levels import Level
from simulations.results.columns import Floats

Tick = tuple[float, str]
"""A fraction of the axis, and its label."""
Scale = Literal["count", "fraction", "log"]

WIDTH, HEIGHT = 1000, 200
"""The units of a path. The browser stretches them to fit."""

_DAY = 86400
_ROOM = 0.94
"""A date further along the axis would stick out of the card."""
_LAST_DATE = 2**37
_CLOCK_STEPS = (60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
_TIME_UNITS = ((86400 * 365, "y"), (86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


class Series(NamedTuple):
    name: str
    level: Level
    colour: int = 0
    style: Literal["area", "line", "dashed", "peaks", "peaks-over-area"] = "area"
    """The last two draw a line through the highest value of each bin, and the rest the mean."""

    @property
    def drawn(self) -> Floats:
        return self.level.high if self.style.startswith("peaks") else self.level.mean


class Curve(NamedTuple):
    series: Series
    line: str
    area: str
    peak: str


class Chart(NamedTuple):
    curves: list[Curve]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    bin_seconds: float
    """0 if the series have bins of different lengths."""
    values: dict[str, Any]
    """What the page's script shows on hover."""
    is_blank: bool


def chart(series: Sequence[Series], scale: Scale, origin: float | None) -> Chart:
    """`origin` is the Unix time at which the run began, if the log has dates."""
    span = max((one.level.span for one in series), default=1)
    most = max((float(np.nan_to_num(one.drawn).max()) for one in series), default=0)
    y_ticks, height_of = _log_axis(most) if scale == "log" else _linear_axis(most, scale)
    factor, unit = (100, "%") if scale == "fraction" else (1, "")
    curves = []
    for one in series:
        width = one.level.span / span
        line, _ = _paths(height_of(one.drawn), width)
        area = _paths(height_of(one.level.mean), width)[1] if one.style.endswith("area") else ""
        curves.append(Curve(one, line, area, f"{round(factor * one.level.peak, 1):,.10g}{unit}"))
    values = {"span": span, "unit": unit, "series": [_values(one, factor) for one in series]}
    bins = {one.level.span / len(one.level.mean) for one in series}
    bin_seconds = bins.pop() if len(bins) == 1 else 0
    x_ticks = _time_ticks(span) if origin is None else _date_ticks(span, origin)
    return Chart(curves, x_ticks, y_ticks, bin_seconds, values, is_blank=most < 1e-6)


def _values(series: Series, factor: int) -> dict[str, Any]:
    def short(values: Floats) -> list[float | None]:
        rounded = (factor * values).round(1).tolist()
        return [None if math.isnan(one) else one if one % 1 else int(one) for one in rounded]

    mean, high, peak_at, span = series.level
    known = {"mean": short(mean)} | ({} if high is mean else {"high": short(high)})
    return {"name": series.name, "colour": series.colour, "span": span, "peakAt": peak_at, **known}


def _time_ticks(span: float) -> list[Tick]:
    unit, name = next((u for u in _TIME_UNITS if span >= 3 * u[0]), _TIME_UNITS[-1])
    step = _round_step(span / unit / 6)
    steps = range(math.floor(span / unit / step) + 1)
    return [(n * step * unit / span, f"{n * step:,.12g} {name}") for n in steps]


def _date_ticks(span: float, origin: float) -> list[Tick]:
    least = span / 6
    step = next((one for one in _CLOCK_STEPS if one >= least), _DAY * math.ceil(least / _DAY))
    form = "%H:%M" if span < _DAY else "%d %b %H:%M" if step < _DAY else "%d %b %Y"
    times = range(step * math.ceil(origin / step), math.floor(origin + _ROOM * span), step)
    return [((time - origin) / span, date(time, form)) for time in times]


def date(time: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return (datetime(1970, 1, 1) + timedelta(seconds=min(time, _LAST_DATE))).strftime(form)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= least)


def _linear_axis(most: float, scale: str) -> tuple[list[Tick], Callable[[Floats], Floats]]:
    step = _round_step(max(most * (1 - 1e-6), 0.01 if scale == "fraction" else 1) / 4)
    step = step if scale == "fraction" or step >= 5 else math.ceil(step)
    steps = max(1, math.ceil(most / step - 1e-4))
    label = (lambda value: f"{100 * value:.4g}%") if scale == "fraction" else "{:,.10g}".format
    ticks = [(n / steps, label(n * step)) for n in range(steps + 1)]
    return ticks, lambda values: values / (steps * step)


def _log_axis(most: float) -> tuple[list[Tick], Callable[[Floats], Floats]]:
    decades = max(1, math.ceil(math.log10(most) - 1e-4))
    ticks = [(n / decades, f"{10**n:,}") for n in range(decades + 1)]
    return ticks, lambda values: np.log10(values) / decades


def _paths(heights: Floats, width: float) -> tuple[str, str]:
    """A line and the area under it. In steps, since each value stands for a whole bin."""
    xs = np.linspace(0, WIDTH * width, len(heights) + 1).round(1).tolist()
    ys = np.nan_to_num(HEIGHT * (1 - heights), nan=-1).round().astype(int).tolist()
    line, area = [], []
    for drawn, bins in groupby(range(len(ys)), lambda index: ys[index] >= 0):
        if drawn:
            first, *_ = indices = list(bins)
            levels = groupby(indices, ys.__getitem__)
            steps = "".join(f"V{y}H{xs[max(same) + 1]:g}" for y, same in levels)
            line.append(f"M{xs[first]:g} {ys[first]}{steps}")
            area.append(f"M{xs[first]:g} {HEIGHT}{steps}V{HEIGHT}Z")
    return "".join(line), "".join(area)
