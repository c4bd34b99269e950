"""The places in the queue that preempted pods have left for those that replace them."""

from collections import OrderedDict
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from placement.model.jobs import Job
from placement.model.records import JobRecord
from placement.model.units import HOUR

KEPT_SECONDS = HOUR
"""A Job's controller waits for up to ten minutes before it replaces a pod."""


class Place(NamedTuple):
    number: int
    submitted_at: float
    preemptions: int


class Vacancies:
    def __init__(self) -> None:
        self._left: OrderedDict[tuple[str, str], tuple[float, dict[int, Place]]] = OrderedDict()
        """By namespace and controller, the latest last, with its time."""

    def leave(self, victim: JobRecord, now: float) -> None:
        """When it is told to stop, since its successor may come before it has gone."""
        workload, was_bound = (
            victim.job.workload,
            any(e.started_at is not None for e in victim.latest),
        )
        if workload and workload.controller and was_bound:
            _, places = self._left.pop(_key(victim.job), (now, {}))
            places[victim.number] = Place(
                victim.number, victim.submitted_at, workload.preemptions + 1
            )
            self._left[_key(victim.job)] = now, places

    def take(self, job: Job, now: float) -> Place | None:
        while self._left and next(iter(self._left.values()))[0] < now - KEPT_SECONDS:
            self._left.popitem(last=False)
        _, places = self._left.get(_key(job), (now, {}))
        return places.pop(min(places)) if places else None

    def recall(self, records: Iterable[JobRecord], now: float) -> None:
        """After a restart. Each job may have taken a place, and may have left one."""
        jobs = [(each.job.workload.preemptions, each) for each in records if each.job.workload]
        for preemptions, record in sorted(jobs, key=itemgetter(0)):
            if preemptions and (left := self._left.get(_key(record.job))):
                left[1].pop(record.number, None)
            if any(each.stop and each.stop.for_job for each in record.latest):
                self.leave(record, now)


def _key(job: Job) -> tuple[str, str]:
    return job.user, job.workload.controller if job.workload else ""
