"""Lays digests out as one page, which fetches nothing."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from placement.model.units import format_duration
from simulations.report.charts import HEIGHT, WIDTH, Chart, Series, chart
from simulations.report.digest import Digest
from simulations.report.levels import Level
from simulations.results import verdict, wording
from simulations.traces.trace import Trace

_MAX_DETAILED = 6
"""How many runs of a comparison get their charts: more would swamp the reader and the file."""
_SCRIPTS = ("common.js", "charts.js", "lookup.js", "timeline.js", "page.js")


def write_report(path: Path, trace: Trace, digests: Sequence[Digest]) -> None:
    pages = Environment(
        loader=PackageLoader("simulations.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters.update(duration=format_duration, short=_short, number="{:,}".format)
    pages.globals.update(wording=wording, WIDTH=WIDTH, HEIGHT=HEIGHT)
    static = files("simulations.report") / "static"
    script = "".join((static / name).read_text("utf-8") for name in _SCRIPTS)
    page = pages.get_template("report.html").render(
        trace=trace,
        digests=digests,
        runs=[(digest, _charts(digest), _data(digest)) for digest in digests[:_MAX_DETAILED]],
        comparison=_comparison(digests) if len(digests) > 1 else None,
        style=(static / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    path.write_text(page, encoding="utf-8", errors="replace", newline="")


def _short(text: str, length: int = 200) -> str:
    """Labels wrap, so only a huge one is cut, and in the middle, since names differ at the end."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"


def _charts(digest: Digest) -> dict[str, Chart | list[Chart]]:
    def by_resource(levels: dict[str, Level]) -> Chart:
        series = [
            Series(wording.resource_name(name), level, index, "line" if index else "area")
            for index, (name, level) in enumerate(levels.items())
        ]
        return chart(series, "fraction")

    out_of_turn = [Series("backfilled", digest.backfilled, 1), Series("preempted", digest.lost, 3)]
    usage = [
        [Series("used", user.used), Series("share", user.share, 5, "dashed")]
        for user in digest.usage
    ]
    return {
        "utilization": by_resource(digest.utilization),
        "queue": chart([Series("waiting jobs", digest.queue, 4, "peaks-over-area")], "count"),
        "window": chart([Series("window", digest.window.size, 2, "line")], "log"),
        "heads": chart([Series("heads placed", digest.window.heads_placed, 2)], "count"),
        "out_of_turn": chart(out_of_turn, "fraction"),
        "stranded": by_resource(digest.stranded),
        "usage": [chart(series, "fraction") for series in usage],
    }


def _data(digest: Digest) -> dict[str, Any]:
    """For the script, as rows. Each text is stored once, in `words`, and known by its index."""
    words: dict[str, int] = {}

    def word(text: str) -> int:
        return words.setdefault(text, len(words))

    def time(seconds: float) -> float:
        return int(seconds) if seconds % 1 == 0 else round(seconds, 3)

    jobs = [
        [
            *map(word, (job, user, size, unplaceable)),
            time(submit),
            [
                [n, time(start), time(end), word(hosts), word(fate)]
                for n, start, end, hosts, fate in tries
            ],
        ]
        for job, user, size, submit, unplaceable, tries in digest.lookup.stories
    ]
    span, start, end, lanes = digest.timeline
    drawn = [
        {
            "load": (100 * lane.load).round().astype(int).tolist(),
            "tasks": lane.tasks
            and [
                [
                    *map(word, (task.job, task.user, task.kind)),
                    time(task.start),
                    time(task.end),
                    *(round(1000 * edge) for box in task.boxes for edge in box),
                ]
                for task in lane.tasks
            ],
        }
        for lane in lanes
    ]
    timeline = {"span": span, "start": start, "end": end, "lanes": drawn}
    return {"jobs": jobs, "timeline": timeline, "words": [_short(text, 600) for text in words]}


def _comparison(digests: Sequence[Digest]) -> dict[str, Any]:
    summaries = [digest.summary for digest in digests]
    figures, scarce = wording.figures(summaries), wording.scarce(summaries)
    best = {f.title: [one.label for one in verdict.winners(f, digests)] for f in figures}
    # In wider bins, or the lines would hide each other.
    charted = list(enumerate(digests[:_MAX_DETAILED]))
    used = [
        Series(d.label, d.utilization[scarce].coarser(4), n, "line")
        for n, d in charted
        if scarce in d.utilization
    ]
    queues = [Series(d.label, d.queue.coarser(4), n, "peaks") for n, d in charted]
    return {
        "verdict": verdict.verdict(digests),
        "figures": figures,
        "best": {title: labels for title, labels in best.items() if len(labels) < len(digests)},
        "contenders": [one.label for one in verdict.contenders(digests)],
        "scarce": wording.resource_name(scarce),
        "utilization": chart(used, "fraction"),
        "queue": chart(queues, "count"),
    }
