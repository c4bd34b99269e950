"""Jobs that wait for other jobs, and the urgency that they lend them."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.state.entry import Entry
from placement.state.state import State


def refuse_cycles(jobs: Sequence[Job]) -> None:
    """Older jobs cannot name newer ones, so any cycle lies within one batch."""
    try:
        TopologicalSorter({job.id: job.after for job in jobs if job.after}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 6 else [*cycle[:5], "..."]
        raise RefusedError(cycle[0], "after", f"a cycle: {' waits for '.join(shown)}") from None


def link(state: State, entry: Entry) -> None:
    for job_id in entry.record.awaiting:
        state.dependants.setdefault(job_id, {})[entry] = None
    _lend_urgency(state, entry)


def unlink(state: State, entry: Entry) -> None:
    """The job no longer waits for anything, so its prerequisites lose what it lent them."""
    for job_id in entry.record.awaiting:
        dependants = state.dependants.get(job_id, {})
        dependants.pop(entry, None)
        if not dependants:
            state.dependants.pop(job_id, None)
    for prerequisite in _own_prerequisites(state, entry):
        borrowed = prerequisite.record.job.priority < prerequisite.priority == entry.priority
        # Thousands may wait for one job, and be killed together. The first equal lender will do.
        if borrowed and entry.priority not in _lent(state, prerequisite):
            update_urgency(state, prerequisite)


def update_urgency(state: State, entry: Entry) -> None:
    """Work its priority out afresh, and so that of every job that it waits for."""
    pending = [entry]
    while pending:
        entry = pending.pop()
        priority = max([entry.record.job.priority, *_lent(state, entry)])
        if priority != entry.priority:
            entry.pool.set_priority(entry, priority)
            pending += _own_prerequisites(state, entry)


def _lent(state: State, entry: Entry) -> Iterator[int]:
    user, dependants = entry.account.user, state.dependants.get(entry.id, ())
    return (other.priority for other in dependants if other.account.user == user)


def _lend_urgency(state: State, entry: Entry) -> None:
    pending = _own_prerequisites(state, entry)
    while pending:
        prerequisite = pending.pop()
        if prerequisite.priority < entry.priority:
            prerequisite.pool.set_priority(prerequisite, entry.priority)
            pending += _own_prerequisites(state, prerequisite)


def _own_prerequisites(state: State, entry: Entry) -> list[Entry]:
    known = filter(None, map(state.jobs.get, entry.record.awaiting))
    return [other for other in known if other.account.user == entry.account.user]
