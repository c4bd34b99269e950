"""Status updates. They come at least once, so a late or repeated one must be harmless."""

from placement.actions import Acknowledge, Log
from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.events import TaskUpdated
from placement.lifecycle.agents import describe
from placement.lifecycle.bad_hosts import note_failed_task, note_launch, note_success
from placement.lifecycle.endings import end_attempt
from placement.lifecycle.stash import note_heard, settle_by
from placement.lifecycle.state import State
from placement.lifecycle.stopping import kill_orphan, send_kill, stop_tasks
from placement.model.lifecycle import AttemptState, Fault, TaskState
from placement.model.phrases import counted
from placement.model.records import Stop, StopCause
from placement.model.units import format_duration
from placement.model.uris import without_uris
from placement.queue.entry import Entry
from placement.rules.eligibility import capable

_SHORTEST_RECHECK = 1.0
_WAIT_FOR_CAUSE = 30.0
_MAX_SETUP_FAILURES = 3
"""However few hosts they were on."""

_ALIVE = frozenset({TaskState.STAGING, TaskState.STARTING, TaskState.RUNNING, TaskState.KILLING})
_STAGING, _RUNNING = AttemptState.STAGING, AttemptState.RUNNING

_STOPPED = {
    StopCause.USER: AttemptState.KILLED,
    StopCause.LIMIT: AttemptState.FAILED,
    StopCause.RECLAIM: AttemptState.PREEMPTED,
    StopCause.REBALANCE: AttemptState.PREEMPTED,
    StopCause.DRAIN: AttemptState.PREEMPTED,
    StopCause.GANG: AttemptState.KILLED,
}
_OUTCOMES = dict.fromkeys(Fault, AttemptState.FAILED) | {
    Fault.SETUP: AttemptState.LOST,
    Fault.HOST: AttemptState.LOST,
    Fault.CLUSTER: AttemptState.LOST,
    Fault.EVICTED: AttemptState.PREEMPTED,
}


def on_update(state: State, update: TaskUpdated) -> None:
    if task := state.tasks.get(update.task_id):
        _apply(state, task, update)
    elif update.state in _ALIVE:
        # We gave up on it, or never knew it. Any newer attempt is the one that survives.
        kill_orphan(state, update.task_id, update.agent_id)
    else:
        state.orphans.pop(update.task_id, None)
    if update.uuid is not None:
        state.emit(Acknowledge(update.task_id, update.agent_id, update.uuid))


def watch_limit(state: State, entry: Entry, task: LiveTask, started_at: float) -> None:
    """By the entry's job, since a pod's limit may have been put off after its launch."""
    if entry.job.max_runtime is not None:
        set_limit(state, task, started_at + entry.job.max_runtime)


def set_limit(state: State, task: LiveTask, ends_by: float) -> None:
    if not task.dying:
        state.alarms.set(Alarm.RUN_LIMIT, task, ends_by)
        state.fleets[task.agent.pool].limit(task, ends_by)


def watch_unreachable(state: State, task: LiveTask) -> None:
    give_up_at = state.now + state.settings.tasks.unreachable_grace
    state.alarms.ensure(Alarm.UNREACHABLE, task, give_up_at)


def on_run_limit(state: State, task: LiveTask) -> None:
    entry = state.jobs[task.job.id]
    if task not in state.untold:
        stop_tasks(state, entry, entry.tasks, Stop(StopCause.LIMIT, _past_limit(entry)))


def on_cause_untold(state: State, task: LiveTask) -> None:
    _end_badly(state, task, state.untold[task], Fault.JOB)


def on_unreachable_too_long(state: State, task: LiveTask) -> None:
    if not state.connected or task in state.unconfirmed:
        # It may be back, and we would not have heard.
        wait = max(state.settings.tasks.unreachable_grace, _SHORTEST_RECHECK)
        state.alarms.set(Alarm.UNREACHABLE, task, state.now + wait)
        return
    grace = format_duration(state.settings.tasks.unreachable_grace)
    state.emit(Log("warning", f"gave up on a task that was unreachable for {grace}", task.job.id))
    end_attempt(state, task, AttemptState.LOST, f"its host was unreachable for {grace}")


def _apply(state: State, task: LiveTask, update: TaskUpdated) -> None:
    reported, reconciled = update.state, task in state.unconfirmed
    if reconciled:
        del state.unconfirmed[task]
    if task in state.launching:
        note_launch(state, task.agent)
        settle_by(state, task)
    elif reconciled and reported in _ALIVE and task.dying:
        send_kill(state, task)
    if state.unheard:
        note_heard(state, task)
    if reported in _ALIVE:
        _mark_alive(state, task, reported)
    elif reported is TaskState.FINISHED:
        note_success(state, task.agent)
        end_attempt(state, task, AttemptState.FINISHED, "", update.exit_code)
    elif reported is TaskState.UNREACHABLE:
        _mark_unreachable(state, task)
    else:
        _end_badly(state, task, update, update.fault)


def _mark_alive(state: State, task: LiveTask, reported: TaskState) -> None:
    entry, agent = state.jobs[task.job.id], task.agent
    attempt = entry.record.attempt_of(task.member)
    is_back = attempt.state is not _STAGING and attempt.state is not _RUNNING
    if is_back:
        state.alarms.cancel(Alarm.UNREACHABLE, task)
        if agent.reported:
            describe(state, agent, agent.attributes, agent.size)
    if is_back or (attempt.state is _STAGING and reported is TaskState.RUNNING):
        started_at = attempt.started_at
        if started_at is None:
            started_at = max(state.now, attempt.launched_at)
            watch_limit(state, entry, task, started_at)
        state.save(entry, entry.record.with_latest(attempt.moved(_RUNNING, started_at)))
    state.queue_of(entry).fleet.release(entry.id)
    entry.came_alive()


def _mark_unreachable(state: State, task: LiveTask) -> None:
    entry = state.jobs[task.job.id]
    attempt = entry.record.attempt_of(task.member)
    if attempt.state is not AttemptState.UNREACHABLE:
        attempt = attempt._replace(state=AttemptState.UNREACHABLE)
        state.save(entry, entry.record.with_latest(attempt))
    watch_unreachable(state, task)


def _end_badly(state: State, task: LiveTask, update: TaskUpdated, fault: Fault) -> None:
    entry, exit_code = state.jobs[task.job.id], update.exit_code
    if stop := entry.record.attempt_of(task.member).stop:
        end_attempt(state, task, _STOPPED[stop.cause], stop.reason, exit_code)
        return
    if fault is Fault.UNTOLD and update.uuid is None:
        state.untold[task] = update
        state.alarms.ensure(Alarm.UNTOLD, task, state.now + _WAIT_FOR_CAUSE)
        return
    message = without_uris(update.message, task.job)
    reason = message[:1000] or " ".join(filter(None, (update.state, update.reason)))
    if fault is Fault.LIMIT:
        reason = _past_limit(entry)
    elif fault is Fault.SETUP:
        entry.failed_to_prepare(task.agent)
        hosts, tries = len(set(entry.unprepared_on)), len(entry.unprepared_on)
        alone = capable(entry, state.queue_of(entry).moment()).sum() < 2
        if hosts > 1 or alone or tries >= _MAX_SETUP_FAILURES:
            fault, reason = (
                Fault.INVALID,
                f"it could not be set up on {counted(hosts, 'host')}: {reason}",
            )
        exit_code = None
    elif fault in (Fault.HOST, Fault.JOB, Fault.UNTOLD):
        note_failed_task(state, task.agent, task.job.id)
    end_attempt(state, task, _OUTCOMES[fault], reason, exit_code, futile=fault is Fault.INVALID)


def _past_limit(entry: Entry) -> str:
    return f"it ran past its limit of {format_duration(entry.job.max_runtime or 0)}"
