"""A line in the server's log for each preemption."""

import logging

from placement.actions import Kill
from placement.explain.view import EngineView
from placement.model.records import JobRecord, StopCause, job_id_of

_log = logging.getLogger(__name__)

_NOT_PREEMPTIONS = (StopCause.USER, StopCause.LIMIT, StopCause.GANG)
_TRIES_REMEMBERED = 10_000


class PreemptionLog:
    """One line for a try of a job, however many members it has, and however often a KILL goes."""

    def __init__(self, view: EngineView) -> None:
        self._view = view
        self._seen: dict[tuple[str, int], None] = {}

    def note(self, kill: Kill) -> None:
        record = self._view.record(job_id_of(kill.task_id))
        if record is None or (record.job.id, record.launches) in self._seen:
            return
        # A KILL for an orphan says nothing of the job's present try.
        if any(attempt.stop for attempt in record.latest if attempt.task_id == kill.task_id):
            self._seen[record.job.id, record.launches] = None
            _log_if_preempted(record)
        if len(self._seen) > _TRIES_REMEMBERED:
            del self._seen[next(iter(self._seen))]


def _log_if_preempted(record: JobRecord) -> None:
    job = record.job
    for attempt in record.latest:
        if (stop := attempt.stop) and stop.cause not in _NOT_PREEMPTIONS:
            victim = f"job {job.id} of {job.user} on {attempt.host}"
            claimant = f" for job {stop.for_job} of {stop.for_user}" if stop.for_job else ""
            _log.info("preempted %s%s (%s)", victim, claimant, stop.cause, extra={"job": job.id})
            return
