"""The geometry of charts over time. The template turns it into SVG."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from simulations.report.columns import Floats

Tick = tuple[float, str]
"""A fraction of the axis, and its label."""

WIDTH, HEIGHT = 1000, 200
"""The units of a path. The browser stretches them to fit."""

_TIME_UNITS = ((86400 * 365, "y"), (86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


class Series(NamedTuple):
    name: str
    values: Floats
    """The means of equal bins. NaN leaves a gap."""
    span: float
    colour: int = 0
    style: Literal["area", "line", "dashed"] = "area"


class Curve(NamedTuple):
    series: Series
    line: str
    area: str


class Chart(NamedTuple):
    curves: list[Curve]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    is_blank: bool


def chart(series: Sequence[Series], scale: Literal["count", "fraction", "log"]) -> Chart:
    span = max((one.span for one in series), default=1)
    most = max((float(np.nan_to_num(one.values).max()) for one in series), default=0)
    y_ticks, height_of = _log_axis(most) if scale == "log" else _linear_axis(most, scale)
    curves = [_curve(one, height_of(one.values), one.span / span) for one in series]
    return Chart(curves, time_ticks(0, span), y_ticks, is_blank=most < 1e-6)


def time_ticks(start: float, end: float) -> list[Tick]:
    unit, name = next((u for u in _TIME_UNITS if end - start >= 3 * u[0]), _TIME_UNITS[-1])
    step = _round_step((end - start) / unit / 6)
    steps = range(math.ceil(start / unit / step), math.floor(end / unit / step) + 1)
    return [((n * step * unit - start) / (end - start), f"{n * step:,.12g} {name}") for n in steps]


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= least)


def _linear_axis(most: float, scale: str) -> tuple[list[Tick], Callable[[Floats], Floats]]:
    step = _round_step(max(most * (1 - 1e-6), 0.01 if scale == "fraction" else 1) / 4)
    steps = max(1, math.ceil(most / step - 1e-4))
    label = (lambda value: f"{100 * value:.4g}%") if scale == "fraction" else "{:,.10g}".format
    ticks = [(n / steps, label(n * step)) for n in range(steps + 1)]
    return ticks, lambda values: values / (steps * step)


def _log_axis(most: float) -> tuple[list[Tick], Callable[[Floats], Floats]]:
    decades = max(1, math.ceil(math.log10(most) - 1e-4))
    ticks = [(n / decades, f"{10**n:,}") for n in range(decades + 1)]
    return ticks, lambda values: np.log10(values) / decades


def _curve(series: Series, heights: Floats, width: float) -> Curve:
    """Steps, since each value is the mean of a bin."""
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
    return Curve(series, "".join(line), "".join(area) if series.style == "area" else "")
