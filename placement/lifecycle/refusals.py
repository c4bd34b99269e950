"""Jobs whose tasks the cluster will not take. They wait outside the queue, and hold nobody up."""

from collections.abc import Iterable

from placement.actions import Save
from placement.alarms import Alarm
from placement.events import JobsStored, RefusalsLifted, TasksRefused
from placement.lifecycle.jobs import on_stored
from placement.lifecycle.stash import withdraw
from placement.lifecycle.state import State
from placement.model.jobs import Job
from placement.queue.admission import set_aside, try_again
from placement.queue.entry import Entry, Status


def on_refused(state: State, event: TasksRefused) -> None:
    if not (tasks := [*filter(None, map(state.tasks.get, event.task_ids))]):
        return
    entry = state.jobs[tasks[0].job.id]
    queue = state.queue_of(entry)
    state.tally.launch_failures += 1
    withdraw(state, tasks, event.reason)
    # A gang that has begun is stopped, and is refused whole at its next try.
    if entry.tasks or entry.id not in state.jobs:
        return
    if event.instead:
        _rebook(state, entry, event.instead)
    else:
        set_aside(queue, entry, f"the cluster refuses it: {event.reason}")
        state.refused[entry.id] = None


def on_lifted(state: State, event: RefusalsLifted) -> None:
    lift(state, event.job_ids)


def lift(state: State, job_ids: Iterable[str]) -> None:
    for job_id in job_ids:
        if job_id in state.refused:
            del state.refused[job_id]
            if entry := state.jobs.get(job_id):
                try_again(state.queue_of(entry), entry)


def _rebook(state: State, entry: Entry, admitted: Job) -> None:
    """All that is known of where a job fits follows from its size, so it comes in anew."""
    job = entry.job._replace(
        resources=admitted.resources, overhead=admitted.overhead, constraints=admitted.constraints
    )
    queue = state.queue_of(entry)
    entry.forget_extenders()
    queue.withdraw(entry, Status.NONE)
    queue.forget(entry)
    state.alarms.cancel(Alarm.START_BY, entry)
    del state.jobs[entry.id]
    record = entry.record._replace(job=job)
    state.emit(Save(record))
    on_stored(state, JobsStored((record,)))
