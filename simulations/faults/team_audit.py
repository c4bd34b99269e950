"""What teams are promised, judged by the store alone."""

from collections.abc import Iterator, Mapping

from placement.actions import Task
from placement.model.jobs import Job
from placement.model.records import JobRecord
from placement.model.resources import MILLI
from placement.settings import Team
from simulations.faults.violations import require


class TeamAudit:
    def __init__(self, teams: Mapping[str, Team], records: Mapping[str, JobRecord]) -> None:
        self._teams = teams
        self._records = records
        self._judged: set[str] = set()
        self._made_way: dict[tuple[str, str], int] = {}
        """By victim and claimant, how many jobs had come and gone by then."""

    def launched(self, task: Task) -> None:
        job = task.job
        for name in self._path(job):
            quota, own = (
                self._teams[name].quota,
                [each.job for each in self._live_in(name, job.pool)],
            )
            cpus = sum(each.total.cpus for each in own) / MILLI
            within = sum(each.gang for each in own) <= (quota.count or 1e9) and cpus <= (
                quota.cpus or 1e9
            )
            require(within, f"{task.id} takes team {name} over its quota")

    def saved(self, record: JobRecord) -> None:
        attempt, victim = record.live_attempt, record.job
        if (
            not (attempt and attempt.stop and attempt.stop.for_job)
            or attempt.task_id in self._judged
        ):
            return
        self._judged.update(each.task_id for each in record.latest)
        claimant = self._records[attempt.stop.for_job].job
        require(victim.borrow or claimant.user == victim.user, f"{victim.id} did not borrow")
        if claimant.team == victim.team:
            return
        if victim.team and not victim.resources.gpus:
            staying = (
                each.job for each in self._live_in(victim.team, victim.pool) if self._stays(each)
            )
            cpus = victim.total.cpus + sum(job.total.cpus for job in staying)
            promised = MILLI * (self._teams[victim.team].guarantee.cpus or 0)
            require(cpus > promised, f"{victim.id} is preempted within its guarantee")
        changes = sum(1 + each.settled for each in self._records.values())
        in_turn = self._made_way.get((claimant.id, victim.id)) == changes
        require(not in_turn, f"{victim.id} and {claimant.id} preempt each other in turn")
        self._made_way[victim.id, claimant.id] = changes

    def _stays(self, record: JobRecord) -> bool:
        """Whether it is not being preempted for another team."""
        stop = record.attempts[-1].stop
        return not (
            stop and stop.for_job and self._records[stop.for_job].job.team != record.job.team
        )

    def _live_in(self, team: str, pool: str) -> Iterator[JobRecord]:
        for record in self._records.values():
            if record.live_attempt and record.job.pool == pool and team in self._path(record.job):
                yield record

    def _path(self, job: Job) -> Iterator[str]:
        name = job.team
        while name:
            yield name
            name = self._teams[name].parent or ""
