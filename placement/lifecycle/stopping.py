"""Killing tasks: for a user, for a limit, or to make room."""

from collections.abc import Iterable

from placement.actions import Kill
from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.lifecycle.state import State
from placement.model.records import Stop, StopCause
from placement.model.units import format_duration
from placement.queue.entry import Entry

_RECHECK = 5.0


def stop_tasks(state: State, entry: Entry, tasks: Iterable[LiveTask], stop: Stop) -> bool:
    """Returns whether any was not dying yet. The first reason given for a stop stands."""
    record, tasks = entry.record, [task for task in tasks if not task.dying]
    if tasks:
        attempts = (record.attempt_of(task.member)._replace(stop=stop) for task in tasks)
        state.save(entry, record.with_latest(*attempts))
    for task in tasks:
        state.queue_of(entry).fleet.mark_dying(task)
        send_kill(state, task)
    return bool(tasks)


def send_kill(state: State, task: LiveTask) -> None:
    # A kill that overtook its launch would be answered TASK_UNKNOWN, and then the task would run.
    if task not in state.launching and state.connected:
        grace = task.job.grace_or(state.pools[task.job.pool].settings.preemption.grace)
        state.emit(Kill(task.id, task.agent.id, grace))
        again_at = state.now + grace + state.settings.tasks.kill_timeout
        state.alarms.set(Alarm.KILL_TIMEOUT, task, again_at)


def preempt(state: State, victims: Iterable[Entry], stop: Stop) -> None:
    for victim in victims:
        if stop_tasks(state, victim, victim.tasks, stop):
            state.vacancies.leave(victim.record, state.now)
            state.tally.preemptions[stop.cause.value] += 1


def on_gang_deadline(state: State, entry: Entry) -> None:
    late = [a for a in entry.record.latest if a.live and a.started_at is None]
    if late and (not state.connected or any(task in state.unconfirmed for task in entry.tasks)):
        confirm_by = state.now + _RECHECK  # They may have started, and we would not have heard.
        state.alarms.set(Alarm.GANG_DEADLINE, entry, confirm_by)
    elif late:
        waited = format_duration(state.settings.tasks.gang_timeout)
        reason = f"member {late[0].member} had not started on {late[0].host} after {waited}"
        stop_tasks(state, entry, entry.tasks, Stop(StopCause.GANG, reason))


def kill_orphan(state: State, task_id: str, agent_id: str) -> None:
    """A master may answer each kill with another update, so kills of one task are spaced out."""
    if task_id in state.orphans:
        state.orphans[task_id] = agent_id
    else:
        state.orphans[task_id] = None
        state.emit(Kill(task_id, agent_id, state.settings.preemption.grace))
        state.alarms.set(Alarm.ORPHAN, task_id, state.now + _RECHECK)


def on_orphan_due(state: State, task_id: str) -> None:
    agent_id = state.orphans.pop(task_id, None)
    if agent_id is not None and state.connected and task_id not in state.tasks:
        kill_orphan(state, task_id, agent_id)


def on_claim_expiry(state: State, job_id: str) -> None:
    entry = state.jobs[job_id]
    fleet = state.queue_of(entry).fleet
    entry.claim_expired(state.now, fleet.settings.preemption.hold)
    fleet.release(job_id)
