"""The end of an attempt, what it means for its job, and the end of a job for those that wait."""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter

from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.lifecycle.accounts import follow_owner
from placement.lifecycle.agents import forget_if_gone
from placement.lifecycle.state import State
from placement.lifecycle.stopping import stop_tasks
from placement.model.lifecycle import ATTEMPT_MOVES, JOB_ENDS, AttemptState, JobState
from placement.model.records import EXACT_AWAITING, Attempt, JobRecord, Stop, StopCause, culprit
from placement.model.units import format_duration
from placement.plugins import ChangeKind
from placement.queue.admission import back_off_after_failure, enqueue
from placement.queue.entry import Entry, Status
from placement.queue.hints import announce

_REMEMBERED_ENDS = 100_000
_FINISHED, _STATE = frozenset({AttemptState.FINISHED}), attrgetter("state")


def end_attempt(
    state: State,
    task: LiveTask,
    outcome: AttemptState,
    reason: str = "",
    exit_code: int | None = None,
    *,
    futile: bool = False,
) -> None:
    """`futile` means that the task itself is at fault in a way that no retry could help."""
    entry = state.jobs[task.job.id]
    attempt = entry.record.attempt_of(task.member)
    assert outcome in ATTEMPT_MOVES[attempt.state], (attempt, outcome)
    # After a restart the clock may be behind the record.
    now = max(state.now, attempt.started_at or attempt.launched_at)
    _leave_agent(state, entry, task)
    state.queue_of(entry).fleet.release(entry.id)
    attempt = attempt.ended(outcome, now, reason, exit_code)
    record = entry.record.with_latest(attempt)
    if record.state in JOB_ENDS:
        state.save(entry, record)
        if not entry.tasks:
            _forget(state, entry)
    elif futile:
        failed = record.ended(JobState.FAILED, now, _blame(entry, attempt))
        _conclude(state, [(entry, failed._replace(failures=record.failures + 1))])
    elif entry.tasks:
        state.save(entry, record)
    elif _FINISHED.issuperset(map(_STATE, record.latest)):
        state.queue_of(entry).learn(
            entry, now - attempt.launched_at
        )  # That long the room was taken.
        _conclude(state, [(entry, record.ended(JobState.SUCCEEDED, now))])
    elif task.job.workload and any(each.started_at is not None for each in record.latest):
        _conclude(state, [(entry, _ended_with_its_pods(state, entry, record, now))])
    else:
        _retry_or_fail(state, entry, record, now)
    # Once others' pods have all begun, their controller decides what one's end means for the rest.
    stops_the_rest = outcome is AttemptState.LOST or not task.job.workload
    if task.job.gang > 1 and outcome is not AttemptState.FINISHED and stops_the_rest:
        others = [other for other in entry.tasks if not other.dying]
        stop_tasks(state, entry, others, Stop(StopCause.GANG, _blame(entry, attempt)))


def retract(state: State, tasks: Iterable[LiveTask], reason: str) -> None:
    """Undo attempts that never reached the cluster. Their jobs keep their place, at no cost."""
    by_job: dict[str, list[LiveTask]] = {}
    for task in tasks:
        by_job.setdefault(task.job.id, []).append(task)
    for job_id, refused in by_job.items():
        entry = state.jobs[job_id]
        if len(refused) < entry.job.gang:
            for task in refused:  # The rest of the gang may be running.
                end_attempt(state, task, AttemptState.LOST, f"its launch failed: {reason}")
            continue
        for task in refused:
            _leave_agent(state, entry, task)
        record = entry.record._replace(attempts=entry.record.attempts[: -len(refused)])
        if record.state in JOB_ENDS:
            state.save(entry, record)
            _forget(state, entry)
        else:
            state.save(entry, record._replace(state=JobState.WAITING))
            enqueue(state.queue_of(entry), entry)
            watch_start(state, entry)


def end_job(state: State, entry: Entry, end: JobState, reason: str) -> None:
    _conclude(state, [(entry, _ended(state, entry, end, reason))])


def catch_up(state: State, prerequisites: Collection[str], ended: Mapping[str, JobState]) -> None:
    """Account for those that ended before the jobs that await them came."""
    failing = []
    for job_id in prerequisites:
        known = state.jobs.get(job_id)
        end = known.record.state if known else state.recently_ended.get(job_id) or ended.get(job_id)
        if end in (None, JobState.FAILED, JobState.KILLED):
            failing += _failing_with(state, job_id, end)
    _conclude(state, failing[::-1])
    for job_id in prerequisites:
        _release(state, job_id)


def watch_start(state: State, entry: Entry) -> None:
    if entry.job.start_by is not None:
        state.alarms.set(Alarm.START_BY, entry, entry.job.start_by)


def on_start_by(state: State, entry: Entry) -> None:
    if not entry.record.attempts:
        waited = format_duration(max(0, state.now - entry.record.submitted_at))
        end_job(state, entry, JobState.FAILED, f"it had not started in time, after {waited}")


def _ended(state: State, entry: Entry, end: JobState, reason: str) -> JobRecord:
    return entry.record.ended(end, max(state.now, entry.record.submitted_at), reason)


def _blame(entry: Entry, attempt: Attempt) -> str:
    if entry.job.gang == 1:
        return attempt.reason
    end = "failed" if attempt.state is AttemptState.FAILED else f"was {attempt.state}"
    return f"member {attempt.member} {end} on {attempt.host}: {attempt.reason}"


def _ended_with_its_pods(state: State, entry: Entry, record: JobRecord, now: float) -> JobRecord:
    first = culprit(record.latest) or record.attempts[-1]
    if first.state is AttemptState.FAILED:
        state.queue_of(entry).learn(entry, now - first.launched_at)
    deleted = first.stop is not None and first.stop.cause is StopCause.USER
    return record.ended(JobState.KILLED if deleted else JobState.FAILED, now, _blame(entry, first))


def _retry_or_fail(state: State, entry: Entry, record: JobRecord, now: float) -> None:
    first = culprit(record.latest)
    reason = _blame(entry, first) if first else record.attempts[-1].reason
    record = record._replace(failures=record.failures + _costs_a_retry(state, record, first))
    if record.failures >= record.job.max_attempts:
        if first and first.state is AttemptState.FAILED:
            state.queue_of(entry).learn(entry, now - first.launched_at)
        _conclude(state, [(entry, record.ended(JobState.FAILED, now, reason))])
        return
    tries = len(record.attempts) // record.job.gang
    made_way = first and first.state is AttemptState.PREEMPTED and first.stop
    never_began = first and tries == 1 and first.started_at is None and not record.failures
    fronted_at = record.fronted_at if made_way or never_began else None
    state.save(entry, record._replace(state=JobState.WAITING, fronted_at=fronted_at))
    entry.learn_from_attempts()
    follow_owner(state, entry)
    if made_way or never_began:
        enqueue(state.queue_of(entry), entry)
    else:
        back_off_after_failure(state.queue_of(entry), entry, tries, reason)


def _costs_a_retry(state: State, record: JobRecord, first: Attempt | None) -> bool:
    def counts_as_lost(attempt: Attempt | None) -> bool:
        # No cluster launches a gang atomically, so one that did not come together is not blamed.
        began = attempt is not None and (record.job.gang == 1 or attempt.started_at is not None)
        return began and attempt is not None and attempt.state is AttemptState.LOST

    if record.job.workload:  # None of its pods was bound.
        return False
    if counts_as_lost(first):
        losses = sum(counts_as_lost(culprit(members)) for members in record.tries)
        return not record.job.free_retries or losses > state.settings.tasks.max_free_retries
    return first is not None and first.state in (AttemptState.FAILED, AttemptState.KILLED)


def _leave_agent(state: State, entry: Entry, task: LiveTask) -> None:
    queue = state.queue_of(entry)
    del state.tasks[task.id]
    queue.end_task(entry, task)
    queue.fleet.vacate(task)
    if task.job.workload:
        state.census.stop_expecting(task.job.workload.pods[task.member].uid)
    state.alarms.cancel(Alarm.RUN_LIMIT, task)
    if task.dying or entry.record.attempt_of(task.member).state is not AttemptState.RUNNING:
        state.alarms.cancel(Alarm.KILL_TIMEOUT, task)
        state.alarms.cancel(Alarm.UNREACHABLE, task)
    if task in state.untold:
        del state.untold[task]
        state.alarms.cancel(Alarm.UNTOLD, task)
    if task.job.gang > 1 and not entry.tasks:
        state.alarms.cancel(Alarm.GANG_DEADLINE, entry)
    if state.unconfirmed:
        state.unconfirmed.pop(task, None)
    if state.unheard:
        state.unheard.pop(task, None)
    announce(queue, ChangeKind.TASK_ENDED, task.agent, entry.job)
    if not task.agent.tasks:
        forget_if_gone(state, task.agent)


def _conclude(state: State, ending: list[tuple[Entry, JobRecord]]) -> None:
    """End these, then every job that can no longer run. Chains may be long, so no recursion."""
    gone = []
    while ending:
        entry, record = ending.pop()
        if entry.record.state in JOB_ENDS:
            continue
        if record.awaiting:
            record = record._replace(awaiting=tuple(state.dependencies.awaited(entry)))
        state.save(entry, record)
        _leave_queue(state, entry)
        if record.state is not JobState.SUCCEEDED:
            ending += _failing_with(state, entry.id, record.state)
        if not entry.tasks:
            gone.append(entry)
    for entry in gone:  # Only now, or a job that is about to fail could be let go.
        _forget(state, entry)


def _failing_with(state: State, job_id: str, end: JobState | None) -> list[tuple[Entry, JobRecord]]:
    fate = {JobState.KILLED: "was killed", None: "is not known"}.get(end, "failed")
    reason = f"job {job_id}, which it waited for, {fate}"
    return [
        (entry, _ended(state, entry, JobState.FAILED, reason)._replace(failed_by=job_id))
        for entry in state.dependencies.needing_success(job_id)
    ]


def _release(state: State, job_id: str) -> None:
    for entry in state.dependencies.release(job_id):
        left, stored = state.dependencies.awaited(entry), entry.record.awaiting
        if len(stored) <= EXACT_AWAITING or 2 * len(left) <= len(stored):
            state.save(entry, entry.record._replace(awaiting=tuple(left)))
        if not left:
            enqueue(state.queue_of(entry), entry)


def _leave_queue(state: State, entry: Entry) -> None:
    if entry.status is not Status.NONE:
        entry.forget_extenders()
        state.dependencies.unlink(entry)
        state.queue_of(entry).withdraw(entry, Status.RUNNING if entry.tasks else Status.NONE)


def remember_end(state: State, record: JobRecord) -> None:
    state.recently_ended[record.job.id] = record.state
    if len(state.recently_ended) > _REMEMBERED_ENDS:
        state.recently_ended.popitem(last=False)


def _forget(state: State, entry: Entry) -> None:
    del state.jobs[entry.id]
    remember_end(state, entry.record)
    if entry.job.start_by is not None:
        state.alarms.cancel(Alarm.START_BY, entry)
    state.queue_of(entry).forget(entry)
    _release(state, entry.id)
