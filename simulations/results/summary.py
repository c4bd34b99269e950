"""The figures by which runs are compared."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise
from operator import attrgetter

from placement.model.lifecycle import AttemptState
from placement.model.resources import Resources
from simulations.results.advice import Advice
from simulations.results.recorded import Recorded, bounded_slowdown, recorded
from simulations.results.run import Run
from simulations.results.teams import TeamSummary, by_team

RESOURCES = ("cpus", "mem", "disk", "gpus")
CHARTED = ("cpus", "mem", "gpus")
COMMON = 0.1
"""A resource that a smaller part of the tasks hold says little about the run, however full."""
_MAX_REASONS = 1000


@dataclass(frozen=True, slots=True)
class Summary:
    """The keys of `summary.json`. Times are seconds."""

    jobs: int
    finished: int
    failed: int
    unplaceable: int
    mean_wait: float
    max_wait: float
    mean_bounded_slowdown: float
    makespan: float
    utilization: dict[str, float]
    scarce: str
    """Of the resources that tasks commonly held, the one of which they held the greatest part."""
    backfilled: int
    preemptions: int
    wasted_fraction: float
    launch_failures: int
    refused_tasks: int
    flush_rescues: int
    skipped_rows: dict[str, int]
    unplaceable_reasons: dict[str, str]
    """By job, for the first thousand. `unplaceable.csv` has them all."""
    recorded: Recorded | None
    host_hours: float | None = None
    """Only with an autoscaler."""
    teams: dict[str, TeamSummary] = field(default_factory=dict)
    capacity: tuple[Advice, ...] = ()
    """By pool. It takes further runs, so `summarise` leaves it empty."""


def summarise(run: Run) -> Summary:
    waits = []
    slowdown = 0.0
    backfilled = 0
    outcomes: Counter[AttemptState] = Counter()
    cpu_time = dict.fromkeys(AttemptState, 0.0)
    held: dict[Resources, float] = {}
    for job, _, submit, start, end, last, attempt, outcome in run.stints:
        runtime, size = end - start, job.resources
        held[size] = held.get(size, 0) + runtime
        cpu_time[outcome] += size.cpus * runtime
        if attempt.member:  # Every member works, but a gang waits and ends as one job.
            continue
        outcomes[outcome] += 1
        backfilled += attempt.backfilled
        if last:
            waits.append(start - submit)
            slowdown += bounded_slowdown(start - submit, runtime)
    finished = outcomes[AttemptState.FINISHED]
    part_of_cluster = partial(_utilization, had=_supplied(run))
    utilization = part_of_cluster(held)
    return Summary(
        jobs=len(run.trace.jobs),
        finished=finished,
        failed=len(run.trace.jobs) - finished - len(run.unplaceable),
        unplaceable=len(run.unplaceable),
        mean_wait=ratio(sum(waits), len(waits)),
        max_wait=round(max(waits, default=0), 6),
        mean_bounded_slowdown=ratio(slowdown, len(waits)),
        makespan=round(run.end - run.start, 6),
        utilization=utilization,
        scarce=max(_commonly_held(run), key=lambda name: utilization.get(name, 0)),
        backfilled=backfilled,
        preemptions=outcomes[AttemptState.PREEMPTED],
        wasted_fraction=ratio(cpu_time[AttemptState.PREEMPTED], cpu_time[AttemptState.FINISHED]),
        launch_failures=run.counters.launch_failures,
        refused_tasks=run.refused_tasks,
        flush_rescues=run.counters.flush_rescues,
        skipped_rows=dict(sorted(run.trace.skipped.items())),
        unplaceable_reasons=dict(islice(run.unplaceable.items(), _MAX_REASONS)),
        recorded=recorded(run),
        teams=by_team(run, part_of_cluster),
        host_hours=None if run.host_seconds is None else round(run.host_seconds / 3600, 6),
    )


def ratio(part: float, whole: float) -> float:
    return round(part / whole, 6) if whole else 0.0


def _commonly_held(run: Run) -> list[str]:
    sizes = Counter(map(attrgetter("job.resources"), run.stints))
    holders = {name: sum(n for size, n in sizes.items() if getattr(size, name)) for name in CHARTED}
    return [name for name in CHARTED if holders[name] >= COMMON * max(holders.values())]


def _supplied(run: Run) -> dict[Resources, float]:
    """For how long the cluster had each size."""
    seconds: dict[Resources, float] = {}
    for (since, size), (until, _) in pairwise([*run.supply, (run.end, Resources())]):
        span = max(0, min(until, run.end) - max(since, run.start))
        seconds[size] = seconds.get(size, 0) + span
    return seconds


def _utilization(held: dict[Resources, float], had: dict[Resources, float]) -> dict[str, float]:
    def amount_seconds(seconds: dict[Resources, float], name: str) -> float:
        return float(sum(getattr(size, name) * span for size, span in seconds.items()))

    return {
        name: ratio(amount_seconds(held, name), amount_seconds(had, name))
        for name in RESOURCES
        if name in ("cpus", "mem") or any(getattr(size, name) for size in had)
    }
