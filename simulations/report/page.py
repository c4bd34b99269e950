"""Lays digests out as one page, with no script and nothing fetched from outside."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from placement.model.units import format_duration
from simulations.report.charts import HEIGHT, WIDTH, Chart, Series, chart, time_ticks
from simulations.report.columns import Floats
from simulations.report.digest import Digest
from simulations.results import wording
from simulations.traces.trace import Trace

_MAX_DETAILED = 6
"""How many runs of a comparison get their charts: more would swamp the reader and the file."""


def write_report(path: Path, trace: Trace, digests: Sequence[Digest]) -> None:
    pages = Environment(
        loader=PackageLoader("simulations.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(duration=format_duration, short=_short)
    pages.globals.update(wording=wording, time_ticks=time_ticks, WIDTH=WIDTH, HEIGHT=HEIGHT)
    detailed = digests[:_MAX_DETAILED]
    page = pages.get_template("report.html").render(
        trace=trace,
        digests=digests,
        runs=[(digest, _charts(digest)) for digest in detailed],
        verdict=_verdict(digests),
        best={figure.title: _winners(figure, digests) for figure in wording.FIGURES},
        overlays=_overlays(detailed),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _short(text: str, length: int = 48) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _charts(digest: Digest) -> dict[str, Chart | list[Chart]]:
    span = digest.span

    def by_resource(levels: dict[str, Floats]) -> Chart:
        series = [
            Series(wording.resource_name(name), values, span, index, "line" if index else "area")
            for index, (name, values) in enumerate(levels.items())
        ]
        return chart(series, "fraction")

    out_of_turn = [
        Series("backfilled", digest.backfilled, span, 1),
        Series("later preempted", digest.lost, span, 3),
    ]
    usage = [
        [Series("used", user.used, span), Series("share", user.share, span, 5, "dashed")]
        for user in digest.usage
    ]
    return {
        "utilization": by_resource(digest.utilization),
        "queue": chart([Series("waiting jobs", digest.queue, span, 4)], "count"),
        "window": chart([Series("window", digest.window.mean, span, 2, "line")], "log"),
        "heads": chart([Series("heads placed", digest.window.heads_placed, span, 2)], "count"),
        "out_of_turn": chart(out_of_turn, "fraction"),
        "stranded": by_resource(digest.stranded),
        "usage": [chart(series, "fraction") for series in usage],
    }


def _overlays(digests: Sequence[Digest]) -> dict[str, Chart]:
    def overlay(levels: list[Floats]) -> list[Series]:
        """In wider bins, or the lines would hide each other."""
        return [
            Series(digest.label, values.reshape(-1, 4).mean(axis=1), digest.span, index, "line")
            for index, (digest, values) in enumerate(zip(digests, levels, strict=True))
        ]

    cpus = [digest.utilization.get("cpus", np.zeros_like(digest.queue)) for digest in digests]
    return {
        "utilization": chart(overlay(cpus), "fraction"),
        "queue": chart(overlay([digest.queue for digest in digests]), "count"),
    }


def _verdict(digests: Sequence[Digest]) -> list[str]:
    lines = []
    for figure in wording.FIGURES:
        ranked = sorted(digests, key=lambda digest: figure.value(digest.summary))
        least, most = ranked[0], ranked[-1]
        low, high = figure.words(least.summary), figure.words(most.summary)
        if figure.phrase and low != high:
            lines.append(
                f"{figure.phrase} ran from {low} ({least.label}) to {high} ({most.label})."
            )
    return lines or ["The runs differ in none of the main figures."]


def _winners(figure: wording.Figure, digests: Sequence[Digest]) -> list[str]:
    """The labels of the runs that are best by this figure, unless all are."""
    if not figure.best:
        return []
    best = figure.format(figure.best([figure.value(digest.summary) for digest in digests]))
    labels = [digest.label for digest in digests if figure.text(digest.summary) == best]
    return labels if len(labels) < len(digests) else []
