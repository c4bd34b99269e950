"""Jobs arriving, new or from the store, and what their owners ask for."""

from collections.abc import Mapping, Sequence

from placement.actions import Refuse, Save
from placement.errors import RefusedError
from placement.events import JobsStored, JobsSubmitted, KillRequested, PriorityChanged
from placement.handlers.agents import register
from placement.handlers.endings import end_job, prerequisite_failure
from placement.handlers.operators import drain
from placement.handlers.reconciliation import confirm
from placement.handlers.screening import screen
from placement.handlers.updates import watch_limit, watch_unreachable
from placement.matching.eligibility import attach_rules
from placement.model.lifecycle import JOB_ENDS, AttemptState, JobState
from placement.model.records import Attempt, JobRecord, Stop, StopCause
from placement.preemption.stopping import mark_dying, stop_task
from placement.queueing.admission import enqueue
from placement.queueing.dependencies import link, update_urgency
from placement.state.entry import Entry, Place
from placement.state.occupancy import occupy
from placement.state.state import State


def on_submitted(state: State, event: JobsSubmitted) -> None:
    try:
        records = screen(state, event.jobs, state.now, {})
    except RefusedError as error:
        state.emit(Refuse(error.job_id, f"{error.field}: {error.reason}"))
        return
    state.actions.extend(map(Save, records))
    _take_in(state, records, {})


def on_stored(state: State, event: JobsStored) -> None:
    _take_in(state, event.records, event.ended)


def on_kill(state: State, event: KillRequested) -> None:
    entry = state.jobs.get(event.job_id)
    if entry is None or entry.record.state in JOB_ENDS:
        return
    if entry.agent and event.task_id in (None, entry.record.attempts[-1].task_id):
        stop_task(state, entry, Stop(StopCause.USER, event.reason))
    if event.task_id is None:
        end_job(state, entry, JobState.KILLED, event.reason)


def on_priority(state: State, event: PriorityChanged) -> None:
    entry = state.jobs.get(event.job_id)
    if entry is not None and entry.record.state not in JOB_ENDS:
        job = entry.record.job._replace(priority=event.priority)
        state.save(entry, entry.record._replace(job=job))
        entry.note(state.now, f"its priority was set to {event.priority}")
        update_urgency(state, entry)


def _take_in(state: State, records: Sequence[JobRecord], ended: Mapping[str, JobState]) -> None:
    # All are known, and all live tasks counted, before any is judged against the others.
    entries = [
        _register(state, record)
        for record in records
        if record.job.id not in state.jobs and not record.settled
    ]
    if live := [(entry, task) for entry in entries if (task := entry.record.live_attempt)]:
        # In order of launch, since a user's youngest task is the first to be preempted.
        for entry, attempt in sorted(live, key=lambda pair: pair[1].launched_at):
            _adopt(state, entry, attempt)
    blocked = []
    for entry in entries:
        if entry.agent is None:
            if entry.record.awaiting:
                entry.pool.put(entry, Place.BLOCKED)
                link(state, entry)
                blocked.append(entry)
            else:
                enqueue(state, entry)
    for entry in blocked:
        if entry.place is Place.BLOCKED:
            _catch_up(state, entry, ended)


def _register(state: State, record: JobRecord) -> Entry:
    job = record.job
    pool = state.pool(job.pool)
    account = pool.accounts.by_user[job.user] = pool.accounts.of(job.user)
    account.jobs += 1
    entry = state.jobs[job.id] = Entry(record, pool, account)
    state.next_number = max(state.next_number, record.number + 1)
    attach_rules(state, entry)
    if record.attempts or not job.backfill:
        entry.learn_from_attempts()
    return entry


def _adopt(state: State, entry: Entry, attempt: Attempt) -> None:
    """Pick up a task that was live when the engine last stopped."""
    agent = state.agents.get(attempt.agent_id)
    agent = agent or register(state, attempt.agent_id, attempt.host, entry.pool)
    spare = agent.spare
    occupy(entry, agent, attempt.launched_at)
    agent.spare = spare
    backfilled = attempt.flagged and entry.record.state is JobState.WAITING
    if attempt.protected:
        entry.promoted_at = attempt.launched_at
    entry.pool.put(entry, Place.BACKFILLED if backfilled else Place.RUNNING)
    if attempt.started_at is not None:
        watch_limit(state, entry, attempt.started_at)
    if attempt.stop:
        mark_dying(state, entry)
    if attempt.state is AttemptState.UNREACHABLE:
        watch_unreachable(state, entry)
    if state.cordons.get(agent.hostname):
        drain(state, agent, [entry])
    confirm(state, [entry])


def _catch_up(state: State, entry: Entry, ended: Mapping[str, JobState]) -> None:
    """Account for prerequisites that ended before the job came."""
    awaiting = []
    for job_id in entry.record.awaiting:
        other = state.jobs.get(job_id)
        if other and other.record.state not in JOB_ENDS:
            awaiting.append(job_id)
            continue
        end = other.record.state if other else state.recently_ended.get(job_id) or ended.get(job_id)
        if end is not JobState.SUCCEEDED:
            end_job(state, entry, JobState.FAILED, prerequisite_failure(job_id, end))
            return
        state.dependants.pop(job_id, None)
    if len(awaiting) < len(entry.record.awaiting):
        state.save(entry, entry.record._replace(awaiting=tuple(awaiting)))
    if not awaiting:
        enqueue(state, entry)
