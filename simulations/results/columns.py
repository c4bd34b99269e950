"""A run as numpy columns, so that a million jobs are summed up in moments."""

from collections.abc import Hashable, Iterable
from itertools import chain
from operator import attrgetter
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from placement.model.lifecycle import AttemptState
from placement.model.resources import MILLI, Resources
from simulations.results.run import Run
from simulations.results.summary import CHARTED

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Key = TypeVar("Key", bound=Hashable)


class Columns:
    """One row for each stint. Times count from the first submission."""

    def __init__(self, run: Run) -> None:
        stints = run.stints
        jobs, attempts = ([*map(attrgetter(name), stints)] for name in ("job", "attempt"))
        self.span = max(run.end - run.start, 1.0)
        self.submit, self.start, self.end = (
            floats(map(attrgetter(name), stints)) - run.start for name in ("submit", "start", "end")
        )
        self.leads: Mask = floats(map(attrgetter("member"), attempts)) == 0
        """One row for each try: that of a gang's first member."""
        self.counted: Mask = self.leads & (floats(map(attrgetter("last"), stints)) > 0)
        """One row for each job that was run to an end."""
        self.backfilled = floats(map(attrgetter("backfilled"), attempts)) > 0
        outcomes, outcome = numbered(map(attrgetter("outcome"), stints))
        self.preempted, self.finished = (
            np.array([one is wanted for one in outcomes], bool)[outcome]
            for wanted in (AttemptState.PREEMPTED, AttemptState.FINISHED)
        )
        self.users, self.user = numbered(map(attrgetter("user"), jobs))
        self.teams, self.team = numbered(map(attrgetter("team"), attempts))
        self.recorded = floats(run.trace.waits.get(job.id, np.nan) for job in jobs)
        """The wait in the log, or NaN."""
        hostnames = (host.name for host in run.hosts)
        _, host = numbered(chain(hostnames, map(attrgetter("host"), attempts)))
        self.host = host[len(run.hosts) :]
        sizes, size = numbered(map(attrgetter("resources"), jobs))
        self.size = amounts(sizes)[size]
        self.members = floats(map(attrgetter("gang"), jobs)).astype(np.intp)
        self.host_size = amounts(host.resources for host in run.hosts)
        retry = floats(map(attrgetter("number"), stints)) > 1
        try_before = np.arange(len(stints)) - self.members * retry
        self.queued_at: Floats = np.where(retry, self.end[try_before], self.submit)


def floats(values: Iterable[float]) -> Floats:
    return np.fromiter(values, np.float64)


def amounts(sizes: Iterable[Resources]) -> Floats:
    """One row for each size, in everyday units."""
    rows = map(attrgetter(*CHARTED), sizes)
    return floats(chain.from_iterable(rows)).reshape(-1, len(CHARTED)) / MILLI


def numbered(keys: Iterable[Key]) -> tuple[list[Key], Indices]:
    """The distinct keys, and each key's place among them."""
    listed = list(keys)
    numbers = {key: number for number, key in enumerate(dict.fromkeys(listed))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, listed), np.intp)
