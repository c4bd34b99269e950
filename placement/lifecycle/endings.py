"""The end of an attempt, what it means for its job, and the end of a job for those that wait."""

from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.lifecycle.agents import forget_if_gone
from placement.lifecycle.state import State
from placement.model.lifecycle import ATTEMPT_MOVES, JOB_ENDS, AttemptState, JobState
from placement.model.records import JobRecord
from placement.plugins import ChangeKind
from placement.queue.admission import back_off_after_failure, enqueue
from placement.queue.entry import Entry, Status
from placement.queue.hints import announce

_REMEMBERED_ENDS = 100_000


def end_attempt(
    state: State,
    task: LiveTask,
    outcome: AttemptState,
    reason: str = "",
    exit_code: int | None = None,
    *,
    futile: bool = False,
) -> None:
    """`futile` means that Mesos found the task itself invalid, so no retry could help."""
    entry = state.jobs[task.job.id]
    record = entry.record
    attempt = record.attempts[-1]
    assert outcome in ATTEMPT_MOVES[attempt.state], (attempt, outcome)
    attempt = attempt.ended(outcome, state.now, reason, exit_code)
    _leave_agent(state, entry, task)
    entry.queue.fleet.release(entry.id)
    if record.state in JOB_ENDS:
        state.save(entry, record.with_latest(attempt))
        _forget(state, entry)
    elif outcome is AttemptState.FINISHED:
        _conclude(state, entry, record.succeeded(attempt))
    else:
        _retry_or_fail(state, entry, record.with_latest(attempt), futile)


def retract_attempt(state: State, task: LiveTask) -> None:
    """Undo an attempt that never reached Mesos. The job keeps its place and spends nothing."""
    entry = state.jobs[task.job.id]
    record = entry.record._replace(attempts=entry.record.attempts[:-1])
    _leave_agent(state, entry, task)
    if record.state in JOB_ENDS:
        state.save(entry, record)
        _forget(state, entry)
    else:
        state.save(entry, record._replace(state=JobState.WAITING))
        enqueue(entry)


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
    first_try = len(record.attempts) == 1 and attempt.started_at is None
    if attempt.state is AttemptState.PREEMPTED or (first_try and not failures):
        enqueue(entry)
    else:
        back_off_after_failure(entry, len(record.attempts), attempt.reason)


def _costs_a_retry(state: State, record: JobRecord) -> bool:
    outcome = record.attempts[-1].state
    if outcome is AttemptState.LOST and record.job.free_retries:
        losses = sum(attempt.state is outcome for attempt in record.attempts)
        return losses > state.settings.tasks.max_free_retries
    return outcome is not AttemptState.PREEMPTED


def _leave_agent(state: State, entry: Entry, task: LiveTask) -> None:
    queue = entry.queue
    del state.tasks[task.id]
    queue.end_task(entry, task)
    queue.fleet.vacate(task)
    state.alarms.cancel(Alarm.RUN_LIMIT, task)
    if task.dying or entry.record.attempts[-1].state is not AttemptState.RUNNING:
        state.alarms.cancel(Alarm.KILL_TIMEOUT, task)
        state.alarms.cancel(Alarm.UNREACHABLE, task)
    if state.unconfirmed:
        state.unconfirmed.pop(task, None)
    announce(queue, ChangeKind.TASK_ENDED, task.agent, entry.job)
    if not task.agent.present:
        forget_if_gone(state, task.agent)


def _conclude(state: State, entry: Entry, record: JobRecord) -> None:
    """End the job, then every job that can no longer run. Chains may be long, so no recursion."""
    ending = [(entry, record)]
    while ending:
        entry, record = ending.pop()
        if entry.record.state in JOB_ENDS:
            continue
        state.save(entry, record)
        _leave_queue(state, entry)
        for dependant in state.dependencies.ended(entry.id):
            if record.state is JobState.SUCCEEDED:
                _unblock(state, dependant, entry.id)
            else:
                reason = prerequisite_failure(entry.id, record.state)
                failed = dependant.record._replace(state=JobState.FAILED, reason=reason)
                ending.append((dependant, failed._replace(ended_at=state.now)))
        if not entry.tasks:
            _forget(state, entry)


def prerequisite_failure(job_id: str, end: JobState | None) -> str:
    fate = {JobState.KILLED: "was killed", None: "is not known"}.get(end, "failed")
    return f"job {job_id}, which it waited for, {fate}"


def _unblock(state: State, entry: Entry, succeeded: str) -> None:
    awaiting = tuple(job_id for job_id in entry.record.awaiting if job_id != succeeded)
    state.save(entry, entry.record._replace(awaiting=awaiting))
    if not awaiting:
        enqueue(entry)


def _leave_queue(state: State, entry: Entry) -> None:
    if entry.status is not Status.NONE:
        entry.forget_extenders()
        state.dependencies.unlink(entry)
        entry.queue.withdraw(entry, Status.RUNNING if entry.tasks else Status.NONE)


def _forget(state: State, entry: Entry) -> None:
    del state.jobs[entry.id]
    state.recently_ended[entry.id] = entry.record.state
    if len(state.recently_ended) > _REMEMBERED_ENDS:
        state.recently_ended.popitem(last=False)
    entry.queue.forget(entry)
