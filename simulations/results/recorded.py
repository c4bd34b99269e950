"""How the jobs of a log really fared, to stand beside a simulation of them."""

from dataclasses import dataclass
from statistics import fmean

from placement.model.phrases import counted
from simulations.results.run import Run

_SHORTEST_RUNTIME = 10
"""Seconds: the bound of bounded slowdown."""


@dataclass(frozen=True, slots=True)
class Recorded:
    jobs: int
    """Those of the trace whose wait the log gives."""
    mean_wait: float
    max_wait: float
    mean_bounded_slowdown: float
    left_out: list[str]
    """What the real cluster had to deal with, and the simulation does not."""


def bounded_slowdown(wait: float, runtime: float) -> float:
    return max(1, (wait + runtime) / max(runtime, _SHORTEST_RUNTIME))


def recorded(run: Run) -> Recorded | None:
    waits = run.trace.waits
    known = [entry for entry in run.trace.jobs if entry.job.id in waits] if waits else []
    if not known:
        return None
    own = [waits[entry.job.id] for entry in known]
    slowdowns = map(bounded_slowdown, own, (entry.runtime for entry in known))
    return Recorded(
        len(known), round(fmean(own), 6), max(own), round(fmean(slowdowns), 6), _left_out(run)
    )


def _left_out(run: Run) -> list[str]:
    parts = ["the site's priorities, limits, holds, dependencies, reservations and outages"]
    if run.trace.hosts:
        parts.append("nodes and partitions, since the cluster is taken as one machine")
    if skipped := sum(run.trace.skipped.values()):
        parts.append(f"{counted(skipped, 'skipped row')} of the log")
    if run.unplaceable:
        parts.append(f"{counted(len(run.unplaceable), 'job')} that could not be placed")
    return parts
