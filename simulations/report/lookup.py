"""The jobs that can be looked up in the page, with each of their tries."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from placement.model.phrases import in_words
from simulations.results.columns import Columns
from simulations.results.run import Run, Stint

MAX_JOBS = 2000
"""Besides those of the timeline's that are not among them."""
_MAX_UNPLACEABLE = 200
_MAX_TRIES = 20
_LONGEST_SHOWN = 5


class Try(NamedTuple):
    number: int
    start: float
    end: float
    hosts: str
    fate: str


class Story(NamedTuple):
    job: str
    user: str
    size: str
    submit: float
    recorded: float | None
    """Its wait in the log."""
    unplaceable: str
    """Why, if it was."""
    tries: list[Try]
    """The last few."""


class Lookup(NamedTuple):
    stories: list[Story]
    longest: list[Story]
    """The few that waited longest."""


def lookup(run: Run, columns: Columns, drawn: Iterable[str]) -> Lookup:
    """If not all fit: the longest waits, the preempted, the failed, and then more long waits."""
    waits = np.where(columns.counted, columns.start - columns.submit, -1)
    by_wait = np.argsort(-waits, kind="stable")[: min(MAX_JOBS, int(columns.counted.sum()))]
    upset = np.flatnonzero(columns.leads & ~columns.finished)
    upset = upset[np.argsort(~columns.preempted[upset], kind="stable")]
    firsts = (by_wait[: MAX_JOBS // 4], upset, by_wait)
    notable = (run.stints[row].job.id for rows in firsts for row in rows.tolist())
    wanted = chain(islice(run.unplaceable, _MAX_UNPLACEABLE), notable, run.unplaceable)
    chosen = dict.fromkeys([*islice(dict.fromkeys(wanted), MAX_JOBS), *drawn])
    row_of = {
        stint.job.id: row
        for row, stint in enumerate(run.stints)
        if stint.job.id in chosen and not stint.attempt.member
    }
    size = cache(in_words)
    stories = {
        job.id: Story(
            job.id,
            job.user,
            size(job.resources)
            if job.gang == 1
            else f"{job.gang} members of {size(job.resources)}",
            submit - run.start,
            run.trace.waits.get(job.id),
            run.unplaceable.get(job.id, ""),
            list(_tries(run, row_of[job.id])) if job.id in row_of else [],
        )
        for job, submit, _, _ in run.trace.jobs
        if job.id in chosen
    }
    longest_ids = (run.stints[row].job.id for row in by_wait[:_LONGEST_SHOWN].tolist())
    longest = [stories[job_id] for job_id in longest_ids if job_id in stories]
    return Lookup([stories[job_id] for job_id in chosen], longest)


def _fate(stint: Stint) -> str:
    attempt = stint.attempt
    words = f"{stint.outcome}{', backfilled' * attempt.backfilled}"
    if attempt.stop:
        return f"{words}: {attempt.stop.reason}"
    return f"{words}: {attempt.reason}" if attempt.reason and stint.outcome != "finished" else words


def _tries(run: Run, row: int) -> Iterator[Try]:
    """`row` is that of the first member of any one of the job's tries."""
    stint = run.stints[row]
    width, tries = stint.job.gang, len(run.records[stint.job.id].attempts) // stint.job.gang
    first = row - (stint.number - 1) * width
    for index in range(max(0, tries - _MAX_TRIES), tries):
        members = run.stints[first + index * width : first + (index + 1) * width]
        cause = next((one for one in members if one.attempt.state is one.outcome), members[0])
        yield Try(
            index + 1, cause.start - run.start, cause.end - run.start, _hosts(members), _fate(cause)
        )


def _hosts(members: Sequence[Stint]) -> str:
    names = list(dict.fromkeys(member.attempt.host for member in members))
    return ", ".join(names) if len(names) <= 4 else f"{names[0]} and {len(names) - 1:,} more"
