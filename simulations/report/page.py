"""Lays digests out as one page, which fetches nothing."""

import base64
import hashlib
import json
import zlib
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from placement.model.units import format_duration
from simulations.report.charts import HEIGHT, WIDTH, Chart, Series, chart, date
from simulations.report.digest import Digest
from simulations.report.levels import Level
from simulations.results import verdict, wording
from simulations.traces.trace import Trace

_MAX_DETAILED = 6
"""How many runs of a comparison get their charts: more would swamp the reader and the file."""
_SCRIPTS = ("common.js", "charts.js", "lookup.js", "timeline.js", "page.js")


def write_report(path: Path, trace: Trace, digests: Sequence[Digest], target_wait: float) -> None:
    origin = None if trace.origin is None else trace.origin + trace.jobs[0].submit
    choice = verdict.chosen(digests, target_wait)
    others = [digest for digest in digests if digest is not choice][: _MAX_DETAILED - 1]
    detailed = [one for one in digests if one is choice or any(one is it for it in others)]

    def moment(seconds: float) -> str:
        return format_duration(seconds) if origin is None else date(origin + seconds)

    pages = Environment(
        loader=PackageLoader("simulations.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters.update(
        duration=format_duration, moment=moment, short=_short, number="{:,}".format
    )
    pages.globals.update(wording=wording, WIDTH=WIDTH, HEIGHT=HEIGHT, origin=origin)
    static = files("simulations.report") / "static"
    script = "".join((static / name).read_text("utf-8") for name in _SCRIPTS)
    page = pages.get_template("report.html").render(
        trace=trace,
        digests=digests,
        runs=[(digest, _charts(digest, origin), _data(digest)) for digest in detailed],
        choice=choice,
        comparison=_comparison(digests, detailed, target_wait, origin) if digests[1:] else None,
        style=(static / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    path.write_text(page, encoding="utf-8", errors="replace", newline="")


def _short(text: str, length: int = 200) -> str:
    """Labels wrap, so only a huge one is cut, and in the middle, since names differ at the end."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"


def _charts(digest: Digest, origin: float | None) -> dict[str, Chart | list[Chart]]:
    draw = partial(chart, origin=origin)

    def by_resource(levels: dict[str, Level]) -> Chart:
        series = [
            Series(wording.resource_name(name), level, index, "line" if index else "area")
            for index, (name, level) in enumerate(levels.items())
        ]
        return draw(series, "fraction")

    out_of_turn = [Series("backfilled", digest.backfilled, 1), Series("preempted", digest.lost, 3)]
    due = "guarantee" if digest.waits_by_team else "share"
    usage = [
        [Series("used", each.used), *[Series(due, each.share, 5, "dashed")] * (each.share.peak > 0)]
        for each in digest.usage
    ]
    return {
        "utilization": by_resource(digest.utilization),
        "queue": draw([Series("waiting jobs", digest.queue, 4, "peaks-over-area")], "count"),
        "window": draw([Series("window", digest.window.size, 2, "line")], "log"),
        "heads": draw([Series("heads placed", digest.window.heads_placed, 2)], "count"),
        "out_of_turn": draw(out_of_turn, "fraction"),
        "stranded": by_resource(digest.stranded),
        "usage": [draw(series, "fraction") for series in usage],
    }


def _data(digest: Digest) -> str:
    """For the script, as packed rows. Each text is stored once, and known by its index."""
    words: dict[str, int] = {}

    def word(text: str) -> int:
        return words.setdefault(text, len(words))

    def time(seconds: float) -> float:
        return int(seconds) if seconds % 1 == 0 else round(seconds, 3)

    jobs = [
        [
            *map(word, (job, user, size, unplaceable)),
            time(submit),
            recorded,
            [
                [n, time(start), time(end), word(hosts), word(fate)]
                for n, start, end, hosts, fate in tries
            ],
        ]
        for job, user, size, submit, recorded, unplaceable, tries in digest.lookup.stories
    ]
    span, start, end, lanes = digest.timeline
    drawn = [
        {
            "host": _short(lane.host),
            "resource": wording.resource_name(lane.resource),
            "isFurther": lane.is_further,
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
    data = {"jobs": jobs, "timeline": timeline, "words": [_short(text, 600) for text in words]}
    return base64.b64encode(
        zlib.compress(json.dumps(data, separators=(",", ":")).encode())
    ).decode()


def _comparison(
    digests: Sequence[Digest], detailed: Sequence[Digest], target: float, origin: float | None
) -> dict[str, Any]:
    summaries = [digest.summary for digest in digests]
    figures, scarce = wording.figures(summaries), wording.scarce(summaries)
    best = {f.title: [one.label for one in verdict.winners(f, digests)] for f in figures}
    # In wider bins, or the lines would hide each other.
    charted = list(enumerate(detailed))
    used = [
        Series(d.label, d.utilization[scarce].coarser(4), n, "line")
        for n, d in charted
        if scarce in d.utilization
    ]
    queues = [Series(d.label, d.queue.coarser(4), n, "peaks") for n, d in charted]
    return {
        "verdict": verdict.verdict(digests, target),
        "colours": {one.label: colour for colour, one in charted},
        "figures": figures,
        "teams": wording.team_table({one.label: one.summary for one in digests}),
        "best": {title: labels for title, labels in best.items() if len(labels) < len(digests)},
        "contenders": [one.label for one in verdict.contenders(digests)],
        "scarce": wording.resource_name(scarce),
        "utilization": chart(used, "fraction", origin),
        "queue": chart(queues, "count", origin),
    }
