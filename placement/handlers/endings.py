"""The end of an attempt, what it means for its job, and the end of a job for those that wait."""

from placement.handlers.agents import forget_if_gone
from placement.model.lifecycle import ATTEMPT_MOVES, JOB_ENDS, AttemptState, JobState
from placement.model.records import JobRecord
from placement.plugins import ChangeKind
from placement.preemption.holds import release_hold
from placement.queueing.admission import back_off, enqueue
from placement.queueing.dependencies import unlink
from placement.queueing.hints import announce
from placement.state.alarms import Alarm
from placement.state.entry import Entry, Place
from placement.state.occupancy import vacate
from placement.state.state import State

_REMEMBERED_ENDS = 100_000


def end_attempt(
    state: State,
    entry: Entry,
    outcome: AttemptState,
    reason: str = "",
    exit_code: int | None = None,
    *,
    futile: bool = False,
) -> None:
    """`futile` means that Mesos found the task itself invalid, so no retry could help."""
    record = entry.record
    attempt = record.attempts[-1]
    assert outcome in ATTEMPT_MOVES[attempt.state], (attempt, outcome)
    attempt = attempt.ended(outcome, state.now, reason, exit_code)
    _leave_agent(state, entry)
    release_hold(state, entry)
    if record.state in JOB_ENDS:
        state.save(entry, record.with_latest(attempt))
        _forget(state, entry)
    elif outcome is AttemptState.FINISHED:
        _conclude(state, entry, record.succeeded(attempt))
    else:
        _retry_or_fail(state, entry, record.with_latest(attempt), futile)


def retract_attempt(state: State, entry: Entry) -> None:
    """Undo an attempt that never reached Mesos. The job keeps its place and spends nothing."""
    record = entry.record._replace(attempts=entry.record.attempts[:-1])
    _leave_agent(state, entry)
    if record.state in JOB_ENDS:
        state.save(entry, record)
        _forget(state, entry)
    else:
        state.save(entry, record._replace(state=JobState.WAITING))
        enqueue(state, entry)


def end_job(state: State, entry: Entry, end: JobState, reason: str) -> None:
    _conclude(state, entry, entry.record._replace(state=end, ended_at=state.now, reason=reason))


def _retry_or_fail(state: State, entry: Entry, record: JobRecord, futile: bool) -> None:
    attempt = record.attempts[-1]
    failures = record.failures + _costs_a_retry(state, record)
    if futile or failures >= record.job.max_attempts:
        failed = record._replace(state=JobState.FAILED, ended_at=state.now, reason=attempt.reason)
        _conclude(state, entry, failed._replace(failures=failures))
        return
    state.save(entry, record._replace(state=JobState.WAITING, failures=failures))
    entry.learn_from_attempts()
    entry.verdict = None
    first_try = len(record.attempts) == 1 and attempt.started_at is None
    if attempt.state is AttemptState.PREEMPTED or (first_try and not failures):
        enqueue(state, entry)
    else:
        # Or a job that fails at once would go round and round at the front of the queue.
        entry.promoted_at, entry.setbacks = None, len(record.attempts) - 1
        back_off(state, entry, f"attempt {len(record.attempts)} ended: {attempt.reason}")


def _costs_a_retry(state: State, record: JobRecord) -> bool:
    outcome = record.attempts[-1].state
    if outcome is AttemptState.LOST and record.job.free_retries:
        losses = sum(attempt.state is outcome for attempt in record.attempts)
        return losses > state.settings.tasks.max_free_retries
    return outcome is not AttemptState.PREEMPTED


def _leave_agent(state: State, entry: Entry) -> None:
    agent, pool = entry.agent, entry.pool
    assert agent is not None
    pool.put(entry, Place.NOWHERE)
    vacate(entry, agent, state.now)
    attempt = entry.record.attempts[-1]
    state.alarms.cancel(Alarm.RUN_LIMIT, entry)
    if attempt.stop or attempt.state is not AttemptState.RUNNING:
        state.alarms.cancel(Alarm.KILL_TIMEOUT, entry)
        state.alarms.cancel(Alarm.UNREACHABLE, entry)
    if state.unconfirmed:
        state.unconfirmed.pop(entry, None)
    # These free something that no offer will show.
    if entry.account.capped or not entry.plain or (agent.lots and not agent.tasks):
        pool.touch()
    announce(state, pool, ChangeKind.TASK_ENDED, agent, entry.record.job)
    if not agent.present:
        forget_if_gone(state, agent)


def _conclude(state: State, entry: Entry, record: JobRecord) -> None:
    """End the job, then every job that can no longer run. Chains may be long, so no recursion."""
    ending = [(entry, record)]
    while ending:
        entry, record = ending.pop()
        if entry.record.state in JOB_ENDS:
            continue
        state.save(entry, record)
        _leave_queue(state, entry)
        for dependant in state.dependants.pop(entry.id, ()):
            if record.state is JobState.SUCCEEDED:
                _unblock(state, dependant, entry.id)
            else:
                reason = prerequisite_failure(entry.id, record.state)
                failed = dependant.record._replace(state=JobState.FAILED, reason=reason)
                ending.append((dependant, failed._replace(ended_at=state.now)))
        if entry.agent is None:
            _forget(state, entry)


def prerequisite_failure(job_id: str, end: JobState | None) -> str:
    fate = {JobState.KILLED: "was killed", None: "is not known"}.get(end, "failed")
    return f"job {job_id}, which it waited for, {fate}"


def _unblock(state: State, entry: Entry, succeeded: str) -> None:
    awaiting = tuple(job_id for job_id in entry.record.awaiting if job_id != succeeded)
    state.save(entry, entry.record._replace(awaiting=awaiting))
    if not awaiting:
        enqueue(state, entry)


def _leave_queue(state: State, entry: Entry) -> None:
    if entry.place is not Place.NOWHERE:
        entry.inquiry = None
        release_hold(state, entry)
        unlink(state, entry)
        state.alarms.cancel(Alarm.BACKOFF, entry)
        if entry.place is Place.QUEUED:
            entry.pool.touch()
        entry.pool.put(entry, Place.NOWHERE if entry.agent is None else Place.RUNNING)


def _forget(state: State, entry: Entry) -> None:
    job, pool, account = entry.record.job, entry.pool, entry.account
    del state.jobs[entry.id]
    state.recently_ended[entry.id] = entry.record.state
    if len(state.recently_ended) > _REMEMBERED_ENDS:
        state.recently_ended.popitem(last=False)
    account.jobs -= 1
    if not account.jobs:
        del pool.accounts.by_user[account.user]
    if job.group:
        peers = pool.groups[job.user, job.group.id]
        peers.members -= 1
        if not peers.members:
            del pool.groups[job.user, job.group.id]
