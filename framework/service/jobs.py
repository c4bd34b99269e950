"""What users do with jobs. Reads come from the store, so they show only what is durable."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import filterfalse
from typing import NamedTuple

from framework.service.errors import ConflictError, NotFoundError, UnavailableError
from framework.service.part import ServicePart
from framework.service.shell import Shell
from framework.service.slicing import in_slices
from framework.service.timers import now
from framework.store import changes, queries
from framework.store.queries import JobQuery, Page
from placement.errors import RefusedError
from placement.events import Event, KillRequested, PriorityChanged
from placement.model.jobs import Job
from placement.model.lifecycle import JOB_ENDS, JobState
from placement.model.records import EXACT_AWAITING, Attempt, JobRecord
from placement.settings import Runtime

_ON_REQUEST = "killed on request"
_RETRIED_FROM = JobState.FAILED, JobState.KILLED


class Retried(NamedTuple):
    named: list[JobRecord]
    revived: list[JobRecord]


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
                awaited = {each for job in new for each in job.after + job.after_any}
                gaps = await self._look_up_endings(ended, awaited)
                records = term.working_shell().engine.admit(new, now(), ended)
                await term.journal.commit(
                    partial(changes.add, records=records), undo=partial(changes.remove, ids=ids)
                )
                term.journal.announce(ids)
                await shell.handle_request(in_slices([*gaps, *records], ended))
        return ids

    async def retry(
        self,
        ids: Collection[str],
        attempts: int = 1,
        *,
        owner: str | None = None,
        max_unfinished: int | None = None,
    ) -> Retried:
        """Let failed or killed jobs wait again, all or none.

        This revives the jobs that failed only because of them: `owner`'s, or else everyone's.
        """
        term = self._term()
        async with term.exclusively() as shell:
            found = await self.get(ids)
            _require(ids, found)
            # A program may go on to retry each dependant, unaware that it has been revived.
            revived = await self._read(queries.revived, ids)
            done = {job_id for job_id in revived if found[job_id].state not in _RETRIED_FROM}
            named = [found[job_id] for job_id in dict.fromkeys(ids) if job_id not in done]
            answer = {record.job.id: _reopened(record, attempts) for record in named}
            _check_limit(shell, [record.job for record in named], max_unfinished)
            may_revive = partial(_may_revive, owner)
            dependants = await self._read(queries.failed_because_of, answer.keys(), may_revive)
            others = [_reopened(record, 1) for record in dependants]
            old, records = named + dependants, [*answer.values(), *others]
            reopened = {record.job.id for record in old}
            with shell.noting_endings() as ended:
                awaited = {each for record in old for each in record.awaiting}
                gaps = await self._look_up_endings(ended, awaited - reopened)
                gaps = [record for record in gaps if record.job.id not in reopened]
                _check_prerequisites(shell, named, reopened, ended)
                marks = dict.fromkeys(revived, False) | {each.job.id: True for each in others}
                before = {job_id: not mark for job_id, mark in marks.items()}
                await term.journal.commit(
                    partial(changes.save_retry, records=records, revived=marks),
                    undo=partial(changes.save_retry, records=old, revived=before),
                )
                await shell.handle_request(in_slices([*gaps, *records], ended))
            # The engine at once fails a dependant that another failed prerequisite holds back.
            others = [each for each in others if shell.engine.view.record(each.job.id)]
            answer = {job_id: _in_present_team(shell, each) for job_id, each in answer.items()}
            others = [_in_present_team(shell, each) for each in others]
        await term.journal.flush()
        term.journal.announce(reopened)
        return Retried([answer.get(each, found[each]) for each in dict.fromkeys(ids)], others)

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
        record = found[job_id]
        if len(record.awaiting) > EXACT_AWAITING and record.state not in JOB_ENDS:
            over = await self._read(queries.endings, record.awaiting)
            return record._replace(awaiting=tuple(filterfalse(over.__contains__, record.awaiting)))
        return record

    async def states(self, ids: Collection[str]) -> dict[str, JobState]:
        return await self._read(queries.states, ids)

    async def changes(
        self, seen: Mapping[str, JobState | None], timeout: float
    ) -> dict[str, JobState | None]:
        """The states that differ from those seen. If none does, wait for news of these jobs.

        A job's end is news only once its tasks have gone.
        """
        with self._term().journal.watching(seen) as change:
            if differing := await self._differing(seen):
                return differing
            with suppress(TimeoutError):
                await asyncio.wait_for(change.wait(), timeout)
        return await self._differing(seen) if change.is_set() else {}

    async def with_prefix(self, prefix: str, limit: int = 10) -> list[str]:
        return await self._read(queries.with_prefix, prefix, limit)

    async def of_pod(self, namespace: str, name: str) -> JobRecord:
        if record := await self._read(queries.of_pod, namespace, name):
            return record
        raise NotFoundError(f"no job stands for pod {namespace}/{name}; try `kubectl describe`")

    async def by_instance(self, uuids: Collection[str]) -> dict[str, tuple[JobRecord, Attempt]]:
        return await self._read(queries.by_instance, uuids)

    async def in_group(self, group_id: str, owner: str) -> list[JobRecord]:
        return await self._read(queries.in_group, group_id, owner)

    async def ids_in_group(self, group_id: str, owner: str) -> list[str]:
        return await self._read(queries.ids_in_group, group_id, owner)

    async def one_of_each_group(self, group_ids: Collection[str]) -> list[JobRecord]:
        return await self._read(queries.one_of_each_group, group_ids)

    async def active_between(self, since: float, until: float, limit: int) -> list[JobRecord]:
        return await self._read(queries.active_between, since, until, limit)

    async def find(self, query: JobQuery, limit: int = 100, cursor: str | None = None) -> Page:
        return await self._read(queries.find, query, limit, cursor)

    async def counts(self, user: str | None = None, pool: str | None = None) -> dict[JobState, int]:
        return await self._read(queries.counts, user, pool)

    async def group_counts(self, group_id: str, owner: str) -> dict[JobState, int]:
        return await self._read(queries.group_counts, group_id, owner)

    async def _differing(self, seen: Mapping[str, JobState | None]) -> dict[str, JobState | None]:
        found = await self.states(seen)
        changed = {
            each: found.get(each) for each, state in seen.items() if found.get(each) != state
        }
        if ended := {each for each, state in changed.items() if state in JOB_ENDS}:
            for stopping in ended.difference(await self._read(queries.endings, ended)):
                del changed[stopping]
        return changed

    async def _request(self, ids: Collection[str], events: Sequence[Event]) -> None:
        term = self._term()
        async with term.exclusively() as shell:
            not_held = [job_id for job_id in ids if shell.engine.view.record(job_id) is None]
            if not_held:
                _require(not_held, await self.states(not_held))
            await shell.handle_request(events)
            if shell.retired:
                raise UnavailableError("the request was not carried out in full; try again")
        await term.journal.flush()

    async def _without_repeats(self, batch: Sequence[Job], allowed: bool) -> list[Job]:
        stored = await self._read(queries.as_submitted, [job.id for job in batch])
        for_pool = cache(self._term().settings.for_pool)
        for job in batch:
            if job.id in stored and not (
                allowed and _is_repeat(job, stored[job.id], for_pool(job.pool).runtime)
            ):
                difference = " by a different job" if allowed else ""
                raise ConflictError(f"job {job.id}: id: it is already in use{difference}")
        return [job for job in batch if job.id not in stored]

    async def _check_groups(self, jobs: Sequence[Job]) -> None:
        """The engine checks the same, but knows only the jobs that have not ended."""
        if group_ids := {job.group.id for job in jobs if job.group}:
            members = (record.job for record in await self.one_of_each_group(group_ids))
            known = {(job.user, job.group.id): job.group for job in members if job.group}
            for job in jobs:
                if job.group and known.get((job.user, job.group.id), job.group) != job.group:
                    reason = f"{job.group.id} exists, with another name or rule, or another cap"
                    raise RefusedError(job.id, "group", reason)

    async def _look_up_endings(
        self, ended: dict[str, JobState], ids: Collection[str]
    ) -> list[JobRecord]:
        """Also returns the records that the engine needs to keep their chains in order."""
        if not ids:
            return []
        await self._term().journal.flush()
        ended.update(await self._read(queries.endings, ids))
        return await self._read(queries.ended_while_awaiting, sorted(ended))


def _require(ids: Iterable[str], known: Collection[str]) -> None:
    for job_id in ids:
        if job_id not in known:
            raise NotFoundError(f"job {job_id}: there is no such job")


def _is_repeat(job: Job, stored: Job, runtime: Runtime) -> bool:
    if job.max_runtime is None and (runtime.default or runtime.max):
        stored = stored._replace(max_runtime=None)  # Its pool gave it one.
    if not job.team:
        stored = stored._replace(team="")  # Its owner's was filled in.
    # A deadline of "in an hour" is another moment each time that it is sent.
    return job._replace(start_by=None) == stored._replace(start_by=None)


def _is_overdue(job: Job) -> bool:
    return job.start_by is not None and job.start_by <= now()


def _may_revive(owner: str | None, record: JobRecord) -> bool:
    return owner in (None, record.job.user) and not _is_overdue(record.job)


def _reopened(record: JobRecord, attempts: int) -> JobRecord:
    job = record.job
    if record.failed_by:  # It never ran, so it keeps the attempts that it had.
        attempts = max(attempts, job.max_attempts - record.failures)
    if _is_overdue(job):
        record = record._replace(job=job._replace(start_by=None))
    try:
        return record.reopened(attempts)
    except RefusedError as error:
        raise ConflictError(f"job {error.job_id}: {error.reason}") from error


def _in_present_team(shell: Shell, record: JobRecord) -> JobRecord:
    held = shell.engine.view.record(record.job.id) or record
    return record._replace(job=record.job._replace(team=held.job.team))


def _check_limit(shell: Shell, jobs: Sequence[Job], limit: int | None) -> None:
    for user, count in Counter(job.user for job in jobs).items():
        if limit is not None and shell.engine.view.unfinished(user) + count > limit:
            last = next(job for job in reversed(jobs) if job.user == user)
            reason = f"{user} may have at most {limit:,} unfinished jobs; wait for some to end"
            raise RefusedError(last.id, "limit", reason)


def _check_prerequisites(
    shell: Shell,
    records: Sequence[JobRecord],
    reopened: Collection[str],
    ended: dict[str, JobState],
) -> None:
    """Refuse a retry that could only fail again at once."""
    for record in records:
        for needed in sorted(set(record.awaiting).intersection(record.job.after)):
            pending = needed in reopened or shell.engine.view.record(needed)
            if not pending and ended.get(needed) is not JobState.SUCCEEDED:
                fate = "which did not succeed; retry both" if needed in ended else "now pruned"
                raise ConflictError(f"job {record.job.id}: it waits for job {needed}, {fate}")
