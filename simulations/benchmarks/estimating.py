"""How far the start estimates are off on a real log."""

from collections.abc import Iterator
from statistics import fmean, median

from placement.actions import Action
from placement.engine import Engine
from placement.events import Event, JobsStored
from placement.explain.outlook import Outlook
from placement.settings import Settings
from simulations.benchmarks.figures import Figure
from simulations.benchmarks.simulating import KTH
from simulations.benchmarks.workbench import Workbench
from simulations.simulate import simulate
from simulations.traces.jobs import read_jobs
from simulations.traces.trace import Trace

_EVERY = 5
_SOURCES = {"expected run times": True, "limits alone": False}


def kth(bench: Workbench) -> Iterator[Figure]:
    for source, errors in errors_at_submission(read_jobs(bench.data / KTH)).items():
        what = f"median error of start estimates on the KTH log, from {source}"
        detail = f"mean {fmean(errors):,.0f} s, over {len(errors):,} jobs"
        yield Figure(what, median(errors), "at most", None, "s", detail)


def errors_at_submission(trace: Trace) -> dict[str, list[float]]:
    """For every fifth job, if it had to wait and both sources gave it an estimate."""
    told: dict[str, dict[str, float | None]] = {}

    class Asking(Engine):
        def handle(self, event: Event, now: float) -> list[Action]:
            actions = super().handle(event, now)
            for record in event.records if isinstance(event, JobsStored) else ():
                if not record.number % _EVERY:
                    pool, job_id = self._state.pools[record.job.pool], record.job.id
                    told[job_id] = dict.fromkeys(_SOURCES)
                    for source, learns in _SOURCES.items():
                        pool.reclaims = learns
                        queue = Outlook(pool, now).estimates()
                        own = (it.start for job, it in queue if job.id == job_id)
                        told[job_id][source] = next(own, None)
                    pool.reclaims = True
            return actions

    run = simulate(trace, trace.hosts, Settings(), instant=True, engine=Asking)
    errors: dict[str, list[float]] = {source: [] for source in _SOURCES}
    for stint in run.stints:
        starts = {key: at for key, at in told.get(stint.job.id, {}).items() if at is not None}
        if stint.number == 1 and stint.start > stint.submit and len(starts) == len(_SOURCES):
            for source, start in starts.items():
                errors[source].append(abs(start - stint.start))
    return errors
