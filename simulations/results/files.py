"""The CSV and JSON files of a run. Rows are formatted by hand: there may be millions."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path

from placement.model.phrases import one_line
from placement.model.resources import MILLI, Resources
from simulations.results.run import Run
from simulations.results.summary import Summary

_BOOLEAN = ("false", "true")
_needs_care = re.compile(r'^[=+\-@\s]|[,"\x00-\x1f\x7f-\x9f]').search
_is_number = re.compile(r"-\d+").fullmatch


def write_files(folder: Path, run: Run, summary: Summary) -> None:
    _write(folder / "attempts.csv", _attempts(run))
    _write(folder / "cycles.csv", _cycles(run))
    _write(folder / "unplaceable.csv", _unplaceable(run))
    _write(folder / "summary.json", [json.dumps(asdict(summary), indent=2), "\n"])


def cell(text: str) -> str:
    """Text for a CSV file, which a spreadsheet will not take for a formula."""
    if not _needs_care(text) or _is_number(text):
        return text
    text = one_line(text)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""'))


def _write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.writelines(lines)


def _seconds(time: float) -> str:
    whole = int(time)
    return str(whole) if whole == time else repr(round(time, 6))


def _size(size: Resources) -> str:
    return ",".join(f"{amount / MILLI:.15g}" for amount in (size.cpus, size.mem, size.gpus))


def _attempts(run: Run) -> Iterator[str]:
    yield "job,user,attempt,host,submit,start,end,cpus,mem,gpus,backfilled,upgraded_at,outcome,"
    yield "member\n"
    name, size = cache(cell), cache(_size)
    for job, number, submit, start, end, _, attempt, _ in run.stints:
        upgraded = "" if attempt.upgraded_at is None else _seconds(max(start, attempt.upgraded_at))
        yield (
            f"{cell(job.id)},{name(job.user)},{number},{name(attempt.host)},"
            f"{_seconds(submit)},{_seconds(start)},{_seconds(end)},{size(job.resources)},"
            f"{_BOOLEAN[attempt.backfilled]},{upgraded},{attempt.state!s},{attempt.member}\n"
        )


def _cycles(run: Run) -> Iterator[str]:
    yield "time,pool,window,considered,placed,backfilled,head,head_placed\n"
    name = cache(cell)
    for time, pool, window, considered, placed, backfilled, head, head_placed, _ in run.cycles:
        yield (
            f"{_seconds(time)},{name(pool)},{window},{considered},{placed},{backfilled},"
            f"{name(head)},{_BOOLEAN[head_placed]}\n"
        )


def _unplaceable(run: Run) -> Iterator[str]:
    yield "job,reason\n"
    for job_id, reason in run.unplaceable.items():
        yield f"{cell(job_id)},{cell(reason)}\n"
