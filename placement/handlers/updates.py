"""Status updates. They come at least once, so a late or repeated one must be harmless."""

from placement.actions import Acknowledge, Kill, Log
from placement.events import TaskUpdated
from placement.handlers.agents import describe
from placement.handlers.bad_hosts import note_failed_task, note_success
from placement.handlers.endings import end_attempt
from placement.handlers.stash import settle
from placement.model.lifecycle import AttemptState, TaskState
from placement.model.records import Stop, StopCause, job_id_of
from placement.model.units import format_duration
from placement.preemption.holds import release_hold
from placement.preemption.stopping import send_kill, stop_task
from placement.state.agent import Agent
from placement.state.alarms import Alarm
from placement.state.entry import Entry
from placement.state.state import State

_SHORTEST_RECHECK = 1.0

_ALIVE = frozenset({TaskState.STAGING, TaskState.STARTING, TaskState.RUNNING, TaskState.KILLING})

_HOST_AT_FAULT = frozenset(
    {
        "REASON_CONTAINER_LAUNCH_FAILED",
        "REASON_CONTAINER_UPDATE_FAILED",
        "REASON_EXECUTOR_REGISTRATION_TIMEOUT",
        "REASON_EXECUTOR_TERMINATED",
        "REASON_GC_ERROR",
        "REASON_IO_SWITCHBOARD_EXITED",
    }
)
_NOT_THE_JOBS_FAULT = _HOST_AT_FAULT | {
    "REASON_AGENT_DISCONNECTED",
    "REASON_AGENT_DRAINING",
    "REASON_AGENT_REMOVED",
    "REASON_AGENT_REMOVED_BY_OPERATOR",
    "REASON_AGENT_RESTARTED",
    "REASON_AGENT_UNKNOWN",
    "REASON_CONTAINER_PREEMPTED",
    "REASON_EXECUTOR_REREGISTRATION_TIMEOUT",
    "REASON_INVALID_OFFERS",
    "REASON_MASTER_DISCONNECTED",
}
_STOPPED = {
    StopCause.USER: AttemptState.KILLED,
    StopCause.LIMIT: AttemptState.FAILED,
    StopCause.RECLAIM: AttemptState.PREEMPTED,
    StopCause.REBALANCE: AttemptState.PREEMPTED,
    StopCause.DRAIN: AttemptState.PREEMPTED,
}


def on_update(state: State, update: TaskUpdated) -> None:
    entry = state.jobs.get(job_id_of(update.task_id))
    agent = entry.agent if entry else None
    if entry and agent and entry.record.attempts[-1].task_id == update.task_id:
        _apply(state, entry, agent, update)
    elif update.state in _ALIVE:
        # We gave up on it, or never knew it. Any newer attempt is the one that survives.
        state.emit(Kill(update.task_id, update.agent_id, state.settings.preemption.grace))
    if update.uuid is not None:
        state.emit(Acknowledge(update.task_id, update.agent_id, update.uuid))


def watch_limit(state: State, entry: Entry, started_at: float) -> None:
    limit = entry.record.job.max_runtime
    if limit is not None and entry.agent and entry.record.attempts[-1].stop is None:
        state.alarms.set(Alarm.RUN_LIMIT, entry, started_at + limit)
        if entry.ends_by != started_at + limit:
            entry.ends_by = started_at + limit
            entry.agent.timeline = None


def watch_unreachable(state: State, entry: Entry) -> None:
    give_up_at = state.now + state.settings.tasks.unreachable_grace
    state.alarms.ensure(Alarm.UNREACHABLE, entry, give_up_at)


def on_run_limit(state: State, entry: Entry) -> None:
    limit = format_duration(entry.record.job.max_runtime or 0)
    stop_task(state, entry, Stop(StopCause.LIMIT, f"it ran past its limit of {limit}"))


def on_unreachable_too_long(state: State, entry: Entry) -> None:
    if not state.connected or entry in state.unconfirmed:
        # It may be back, and we would not have heard.
        wait = max(state.settings.tasks.unreachable_grace, _SHORTEST_RECHECK)
        state.alarms.set(Alarm.UNREACHABLE, entry, state.now + wait)
        return
    grace = format_duration(state.settings.tasks.unreachable_grace)
    state.emit(Log("warning", f"gave up on a task that was unreachable for {grace}", entry.id))
    end_attempt(state, entry, AttemptState.LOST, f"its host was unreachable for {grace}")


def _apply(state: State, entry: Entry, agent: Agent, update: TaskUpdated) -> None:
    reconciled = entry in state.unconfirmed
    if reconciled:
        del state.unconfirmed[entry]
    if entry.launch is not None:
        state.tally.launches += 1
        agent.failed_launches = 0
        settle(state, entry.launch)
    elif reconciled and update.state in _ALIVE and entry.record.attempts[-1].stop:
        send_kill(state, entry)
    if update.state in _ALIVE:
        _mark_alive(state, entry, agent, update.state)
    elif update.state is TaskState.UNREACHABLE:
        _move(state, entry, AttemptState.UNREACHABLE)
        watch_unreachable(state, entry)
    elif update.state is TaskState.FINISHED:
        note_success(agent)
        end_attempt(state, entry, AttemptState.FINISHED, exit_code=update.exit_code)
    else:
        _end_badly(state, entry, agent, update)


def _mark_alive(state: State, entry: Entry, agent: Agent, task_state: TaskState) -> None:
    attempt = entry.record.attempts[-1]
    if attempt.state is AttemptState.UNREACHABLE:
        state.alarms.cancel(Alarm.UNREACHABLE, entry)
        if agent.reported:
            describe(state, agent, agent.attributes, agent.size)
    if task_state is TaskState.RUNNING or attempt.state is AttemptState.UNREACHABLE:
        _move(state, entry, AttemptState.RUNNING)
    release_hold(state, entry)
    if entry.head_time or entry.verdict:
        entry.head_time, entry.verdict = 0.0, None


def _move(state: State, entry: Entry, to: AttemptState) -> None:
    record = entry.record
    attempt = record.attempts[-1]
    if attempt.state is not to:
        started_at = attempt.started_at
        if started_at is None and to is AttemptState.RUNNING:
            started_at = state.now
            watch_limit(state, entry, started_at)
        state.save(entry, record.with_latest(attempt.moved(to, started_at)))


def _end_badly(state: State, entry: Entry, agent: Agent, update: TaskUpdated) -> None:
    stop = entry.record.attempts[-1].stop
    if stop is not None:
        end_attempt(state, entry, _STOPPED[stop.cause], stop.reason, update.exit_code)
        return
    cause = update.reason.replace("_SLAVE_", "_AGENT_")
    own_fault = (
        update.state in (TaskState.FAILED, TaskState.ERROR) and cause not in _NOT_THE_JOBS_FAULT
    )
    if cause in _HOST_AT_FAULT or (own_fault and update.state is TaskState.FAILED):
        note_failed_task(state, agent, entry.id)
    reason = update.message[:1000] or " ".join(filter(None, (update.state, update.reason)))
    outcome = AttemptState.FAILED if own_fault else AttemptState.LOST
    futile = own_fault and update.state is TaskState.ERROR
    end_attempt(state, entry, outcome, reason, update.exit_code, futile=futile)
