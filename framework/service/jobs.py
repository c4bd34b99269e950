"""What users do with jobs. Reads come from the store, so they show only what is durable."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from framework.broker.queue import Priority
from framework.service.errors import ConflictError, NotFoundError, UnavailableError
from framework.service.part import ServicePart
from framework.service.shell import Shell
from framework.service.timers import now
from framework.store import changes, queries
from framework.store.queries import JobQuery, Page
from placement.errors import RefusedError
from placement.events import Event, JobsStored, KillRequested, PriorityChanged
from placement.model.jobs import Job
from placement.model.lifecycle import JobState
from placement.model.records import Attempt, JobRecord

_ON_REQUEST = "killed on request"


class Jobs(ServicePart):
    """A change is durable by the time that its method returns."""

    async def submit(
        self, batch: Sequence[Job], *, max_unfinished: int | None = None, allow_repeats: bool = True
    ) -> list[str]:
        """Store all or none, and return the ids that were new. An exact repeat is harmless."""
        term = self._term()
        async with term.exclusively() as shell:
            new = await self._without_repeats(batch, allow_repeats)
            if not new:
                return []
            _check_limit(shell, new, max_unfinished)
            await self._check_groups(new)
            ids = [job.id for job in new]
            with shell.noting_endings() as ended:
                await self._look_up_endings(ended, {each for job in new for each in job.after})
                records = term.working_shell().engine.admit(new, now(), ended)
                await term.journal.commit(
                    partial(changes.add, records=records), undo=partial(changes.remove, ids=ids)
                )
            shell.handle(JobsStored(records, ended), Priority.USER)
        return ids

    async def retry(
        self, ids: Collection[str], attempts: int = 1, *, max_unfinished: int | None = None
    ) -> list[JobRecord]:
        """Let failed or killed jobs wait again, all or none."""
        term = self._term()
        async with term.exclusively() as shell:
            found = await self.get(ids)
            _require(ids, found)
            old = [found[job_id] for job_id in dict.fromkeys(ids)]
            try:
                records = tuple(record.reopened(attempts) for record in old)
            except RefusedError as error:
                raise ConflictError(f"job {error.job_id}: {error.reason}") from error
            _check_limit(shell, [record.job for record in old], max_unfinished)
            awaited = {each for record in old for each in record.awaiting} - found.keys()
            with shell.noting_endings() as ended:
                await self._look_up_endings(ended, awaited)
                _check_prerequisites(shell, records, ended)
                await term.journal.commit(
                    partial(changes.save, records=records), undo=partial(changes.save, records=old)
                )
            shell.handle(JobsStored(records, ended), Priority.USER)
        return list(records)

    async def kill(self, ids: Collection[str], reason: str = _ON_REQUEST) -> None:
        """Jobs that have ended are left alone."""
        await self._request(ids, [KillRequested(job_id, reason) for job_id in ids])

    async def kill_attempt(self, job_id: str, task_id: str, reason: str = _ON_REQUEST) -> None:
        await self._request([job_id], [KillRequested(job_id, reason, task_id)])

    async def set_priority(self, job_id: str, priority: int) -> JobRecord:
        state = (await self.one(job_id)).state
        if state is not JobState.WAITING:
            raise ConflictError(f"job {job_id}: its state is {state}, and only waiting jobs move")
        await self._request([job_id], [PriorityChanged(job_id, priority)])
        return await self.one(job_id)

    async def get(self, ids: Collection[str]) -> dict[str, JobRecord]:
        """Unknown ids are left out, here and in `states` and `by_instance`."""
        return await self._read(queries.get, ids)

    async def one(self, job_id: str) -> JobRecord:
        found = await self.get([job_id])
        _require([job_id], found)
        return found[job_id]

    async def states(self, ids: Collection[str]) -> dict[str, JobState]:
        return await self._read(queries.states, ids)

    async def with_prefix(self, prefix: str, limit: int = 10) -> list[str]:
        return await self._read(queries.with_prefix, prefix, limit)

    async def by_instance(self, uuids: Collection[str]) -> dict[str, tuple[JobRecord, Attempt]]:
        return await self._read(queries.by_instance, uuids)

    async def in_group(self, group_id: str) -> list[JobRecord]:
        return await self._read(queries.in_group, group_id)

    async def find(self, query: JobQuery, limit: int = 100, cursor: str | None = None) -> Page:
        return await self._read(queries.find, query, limit, cursor)

    async def counts(self, user: str | None = None, pool: str | None = None) -> dict[JobState, int]:
        return await self._read(queries.counts, user, pool)

    async def group_counts(self, group_id: str) -> dict[JobState, int]:
        return await self._read(queries.group_counts, group_id)

    async def _request(self, ids: Collection[str], events: Sequence[Event]) -> None:
        term = self._term()
        async with term.exclusively() as shell:
            not_held = [job_id for job_id in ids if shell.engine.view.record(job_id) is None]
            if not_held:
                _require(not_held, await self.states(not_held))
            for event in events:
                shell.handle(event, Priority.USER)
            if shell.retired:
                raise UnavailableError("the request was not carried out in full; try again")
        await term.journal.flush()

    async def _without_repeats(self, batch: Sequence[Job], allowed: bool) -> list[Job]:
        stored = await self._read(queries.as_submitted, [job.id for job in batch])
        for job in batch:
            if job.id in stored and not (allowed and stored[job.id] == job):
                difference = " by a different job" if allowed else ""
                raise ConflictError(f"job {job.id}: id: it is already in use{difference}")
        return [job for job in batch if job.id not in stored]

    async def _check_groups(self, jobs: Sequence[Job]) -> None:
        """The engine checks the same, but knows only the jobs that have not ended."""
        if group_ids := {job.group.id for job in jobs if job.group}:
            members = [each.job for each in await self._read(queries.one_of_each_group, group_ids)]
            known = {member.group.id: member for member in members if member.group}
            for job in jobs:
                member = known.get(job.group.id, job) if job.group else job
                if member.user != job.user:
                    raise RefusedError(job.id, "group", "it belongs to another user")
                if member.group != job.group:
                    raise RefusedError(job.id, "group", "it exists, with another name or rule")

    async def _look_up_endings(self, ended: dict[str, JobState], ids: Collection[str]) -> None:
        if ids:
            await self._term().journal.flush()
            ended.update(await self._read(queries.endings, ids))


def _require(ids: Iterable[str], known: Collection[str]) -> None:
    for job_id in ids:
        if job_id not in known:
            raise NotFoundError(f"job {job_id}: there is no such job")


def _check_limit(shell: Shell, jobs: Sequence[Job], limit: int | None) -> None:
    for user, count in Counter(job.user for job in jobs).items():
        if limit is not None and shell.engine.view.unfinished(user) + count > limit:
            last = next(job for job in reversed(jobs) if job.user == user)
            reason = f"{user} may have at most {limit:,} unfinished jobs; wait for some to end"
            raise RefusedError(last.id, "limit", reason)


def _check_prerequisites(
    shell: Shell, records: Sequence[JobRecord], ended: dict[str, JobState]
) -> None:
    """Refuse a retry that could only fail again at once."""
    reopened = {record.job.id for record in records}
    for record in records:
        for needed in record.awaiting:
            pending = needed in reopened or shell.engine.view.record(needed)
            if not pending and ended.get(needed) is not JobState.SUCCEEDED:
                fate = "which did not succeed; retry both" if needed in ended else "now pruned"
                raise ConflictError(f"job {record.job.id}: it waits for job {needed}, {fate}")
