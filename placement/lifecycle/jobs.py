"""Jobs arriving, new or from the store, and what their owners ask for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter

from placement.actions import Refuse, Save
from placement.errors import RefusedError
from placement.events import (
    JobsRecalled,
    JobsStored,
    JobsSubmitted,
    KillRequested,
    MovedToFront,
    PastUsage,
    PriorityChanged,
)
from placement.lifecycle.accounts import follow_owner
from placement.lifecycle.agents import register
from placement.lifecycle.endings import catch_up, end_job, remember_end, watch_start
from placement.lifecycle.launching import begin_task, watch_gang
from placement.lifecycle.operators import drain
from placement.lifecycle.reconciliation import confirm
from placement.lifecycle.state import State
from placement.lifecycle.stopping import stop_tasks
from placement.lifecycle.submissions import check_and_number
from placement.lifecycle.updates import watch_limit, watch_unreachable
from placement.model.devices import charged, holding
from placement.model.lifecycle import JOB_ENDS, AttemptState, JobState
from placement.model.records import JobRecord, Stop, StopCause
from placement.queue.admission import enqueue
from placement.queue.entry import Entry, Status


def on_submitted(state: State, event: JobsSubmitted) -> None:
    try:
        records = check_and_number(state, event.jobs, state.now, {})
    except RefusedError as error:
        state.emit(Refuse(error.job_id, f"{error.field}: {error.reason}"))
        return
    state.actions.extend(map(Save, records))
    take_in(state, records, {})


def on_stored(state: State, event: JobsStored) -> None:
    state.vacancies.recall(event.records, state.now)
    take_in(state, event.records, event.ended)


def on_recalled(state: State, event: JobsRecalled) -> None:
    state.vacancies.recall(event.victims, state.now)
    for record in event.records:
        members = record.latest
        if members and members[0].state in (AttemptState.FINISHED, AttemptState.FAILED):
            runs, ended_at = state.runtimes.join(record.job), record.ended_at or 0
            runs.learn(max(0.0, ended_at - members[0].launched_at))
            state.runtimes.leave(runs)
    for usage in _usage_of(event.records) if event.usage is None else event.usage:
        state.past_usage.setdefault(usage.pool, []).append(usage)
    for pool in state.pools.values():
        state.recall_usage(pool)


def _usage_of(records: Iterable[JobRecord]) -> Iterator[PastUsage]:
    for job, attempts in map(attrgetter("job", "attempts"), records):
        for attempt in filter(attrgetter("ended_at"), attempts):
            held = charged(job.size_of(attempt.member))
            yield PastUsage(
                job.pool, job.user, held, attempt.launched_at, attempt.ended_at, job.team
            )


def on_kill(state: State, event: KillRequested) -> None:
    entry = state.jobs.get(event.job_id)
    if entry is None or entry.record.state in JOB_ENDS:
        return
    tasks = [task for task in entry.tasks if event.task_id in (None, task.id)]
    stop_tasks(state, entry, tasks, Stop(StopCause.USER, event.reason))
    if event.task_id is None:
        end_job(state, entry, JobState.KILLED, event.reason)


def on_priority(state: State, event: PriorityChanged) -> None:
    entry = state.jobs.get(event.job_id)
    if entry is not None and entry.record.state not in JOB_ENDS:
        job = entry.job._replace(priority=event.priority)
        state.save(entry, entry.record._replace(job=job))
        entry.note(state.now, f"its priority was set to {event.priority}")
        state.dependencies.reconsider(entry)


def on_moved_to_front(state: State, event: MovedToFront) -> None:
    entry = state.jobs.get(event.job_id)
    if entry is not None and entry.record.state is JobState.WAITING:
        state.queue_of(entry).move_to_front(entry, entry.record._replace(fronted_at=state.now))
        entry.note(state.now, "an operator moved it to the front")
        state.emit(Save(entry.record))


def take_in(state: State, records: Sequence[JobRecord], ended: Mapping[str, JobState]) -> None:
    # All are known, and all live tasks counted, before any is judged against the others.
    entries, live = [], []
    for record in records:
        attempt = record.live_attempt if record.attempts else None
        if record.job.id not in state.jobs and (attempt or record.state not in JOB_ENDS):
            entries.append(_register(state, record))
            if attempt:
                live.append((attempt.launched_at, entries[-1]))
    # In order of launch, since a user's youngest task is the first to be preempted.
    for _, entry in sorted(live, key=itemgetter(0)) if live else ():
        _adopt(state, entry)
    for entry in entries:
        follow_owner(state, entry)
        if not entry.tasks:
            watch_start(state, entry)
            if entry.record.awaiting:
                state.queue_of(entry).move(entry, Status.BLOCKED)
                state.dependencies.link(entry)
            else:
                enqueue(state.queue_of(entry), entry)
    if waiting := [record for record in records if record.awaiting]:
        for record in waiting:
            if record.job.id not in state.jobs:
                remember_end(state, record)
                state.dependencies.leave_gap(record.job.id, record.awaiting)
        catch_up(state, {job_id: None for each in waiting for job_id in each.awaiting}, ended)


def _register(state: State, record: JobRecord) -> Entry:
    queue = state.pool(record.job.pool).queue
    entry = state.jobs[record.job.id] = queue.add(record, state.plugins, state.settings.extenders)
    if record.number >= state.next_number:
        state.next_number = record.number + 1
    return entry


def _adopt(state: State, entry: Entry) -> None:
    """Pick up the tasks that were live when the engine last stopped."""
    fleet, tasks = state.queue_of(entry).fleet, []
    for attempt in filter(attrgetter("live"), entry.record.latest):
        if attempt.agent_id not in state.agents:
            register(state, attempt.agent_id, attempt.host, state.pools[fleet.pool])
        held = holding(entry.need_of(attempt.member), attempt.devices)
        task = begin_task(state, entry, attempt, held)
        tasks.append(task)
        fleet.occupy(task, offered=False)
        if attempt.stop:
            fleet.mark_dying(task)
        if attempt.started_at is not None:
            watch_limit(state, entry, task, attempt.started_at)
        if attempt.state is AttemptState.UNREACHABLE:
            watch_unreachable(state, task)
    backfilled = entry.record.attempts[-1].flagged and entry.record.state is JobState.WAITING
    state.queue_of(entry).start(entry, tuple(tasks), backfilled=backfilled)
    if entry.job.gang > 1:
        watch_gang(state, entry)
    for task in tasks:
        if (cordon := state.cordons.get(task.agent.hostname)) and cordon.drain:
            drain(state, task.agent, [task])
    confirm(state, tasks)
