"""What the service measures of itself."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from framework.broker.queue import QueueFigures
from framework.service.backlog import BacklogFigures
from framework.store.changes import Milestones
from placement.actions import ReportCycle

_CYCLES_KEPT = 2000
_CYCLE_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_WAIT_BOUNDS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)

disable_created_metrics()  # type: ignore[no-untyped-call]


class Instruments:
    """The metrics that are kept as things happen. All others are read afresh for each scrape."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.cycle_seconds = Histogram(
            "offerpack_cycle_seconds",
            "How long scheduling cycles took",
            buckets=_CYCLE_BOUNDS,
            registry=self.registry,
        )
        self.wait_seconds = Histogram(
            "offerpack_wait_seconds",
            "From a job's submission to its first launch",
            ["pool"],
            buckets=_WAIT_BOUNDS,
            registry=self.registry,
        )
        self.jobs_ended = Counter(
            "offerpack_jobs_ended", "Jobs, by outcome", ["pool", "state"], registry=self.registry
        )

    def count(self, reached: Milestones) -> None:
        for record in reached.launched:
            wait = record.attempts[0].launched_at - record.submitted_at
            self.wait_seconds.labels(record.job.pool).observe(max(0, wait))
        for record in reached.settled:
            self.jobs_ended.labels(record.job.pool, record.state.value).inc()


@dataclass(slots=True)
class Measurements:
    """Kept for the life of the process, across terms as leader."""

    store_commits: int = 0
    store_failures: int = 0
    engine_faults: int = 0
    instruments: Instruments = field(default_factory=Instruments)
    cycles: deque[ReportCycle] = field(default_factory=lambda: deque(maxlen=_CYCLES_KEPT))


@dataclass(frozen=True, slots=True)
class Figures:
    leading: bool
    connected: bool
    store_healthy: bool
    store_commits: int
    store_failures: int
    engine_faults: int
    instruments: Instruments
    backlog: BacklogFigures
    broker: Mapping[str, QueueFigures]
    """By kind of work."""
