"""A line in the server's log for each preemption."""

import logging

from framework.service.timers import now
from placement.actions import Kill
from placement.explain.view import EngineView
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt, JobRecord, StopCause, job_id_of

_log = logging.getLogger(__name__)

_NOT_PREEMPTIONS = (StopCause.USER, StopCause.LIMIT, StopCause.GANG)
_TRIES_REMEMBERED = 10_000


class PreemptionLog:
    """One line for a try of a job, however many members it has, and however often a KILL goes."""

    def __init__(self, view: EngineView) -> None:
        self._view = view
        self._began_at = now()
        self._logged: dict[str, None] = {}
        """Each try by the id of its first task."""

    def note_kill(self, kill: Kill) -> None:
        if record := self._view.record(job_id_of(kill.task_id)):
            for attempt in record.latest:
                stop = attempt.stop
                if attempt.task_id == kill.task_id and stop and stop.cause not in _NOT_PREEMPTIONS:
                    claimant = f"for job {stop.for_job} of {stop.for_user} " if stop.for_job else ""
                    self._log_once(record, attempt, f"{claimant}({stop.cause})")

    def note_save(self, record: JobRecord) -> None:
        """An eviction is the cluster's own doing, so no KILL tells of it."""
        for attempt in record.latest:
            evicted = attempt.state is AttemptState.PREEMPTED and not attempt.stop
            if evicted and (attempt.ended_at or 0) >= self._began_at:
                self._log_once(record, attempt, f"by the cluster ({attempt.reason})")

    def _log_once(self, record: JobRecord, attempt: Attempt, cause: str) -> None:
        job, first = record.job, record.attempt_of(0).task_id
        if first in self._logged:
            return
        self._logged[first] = None
        if len(self._logged) > _TRIES_REMEMBERED:
            del self._logged[next(iter(self._logged))]
        victim = f"job {job.id} of {job.user} on {attempt.host}"
        _log.info("preempted %s %s", victim, cause, extra={"job": job.id})
