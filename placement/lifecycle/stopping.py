"""Killing tasks: for a user, for a limit, or to make room."""

from collections.abc import Iterable

from placement.actions import Kill
from placement.alarms import Alarm
from placement.cluster.agent import LiveTask
from placement.lifecycle.state import State
from placement.model.records import Stop
from placement.queue.entry import Entry


def stop_task(state: State, task: LiveTask, stop: Stop) -> None:
    """The first reason given for stopping an attempt is the one that stands."""
    if not task.dying:
        entry = state.jobs[task.job.id]
        record = entry.record
        state.save(entry, record.with_latest(record.attempts[-1]._replace(stop=stop)))
        entry.queue.fleet.mark_dying(task)
        send_kill(state, task)


def send_kill(state: State, task: LiveTask) -> None:
    # A kill that overtook its launch would be answered TASK_UNKNOWN, and then the task would run.
    if task not in state.launching and state.connected:
        grace = state.pools[task.job.pool].settings.preemption.grace
        state.emit(Kill(task.id, task.agent.id, grace))
        again_at = state.now + grace + state.settings.tasks.kill_timeout
        state.alarms.set(Alarm.KILL_TIMEOUT, task, again_at)


def preempt(state: State, victims: Iterable[Entry], stop: Stop) -> None:
    for victim in victims:
        for task in victim.tasks:
            state.tally.preemptions[stop.cause.value] += not task.dying
            stop_task(state, task, stop)


def on_claim_expiry(state: State, job_id: str) -> None:
    entry = state.jobs[job_id]
    entry.claim_expired(state.now)
    entry.queue.fleet.release(job_id)
