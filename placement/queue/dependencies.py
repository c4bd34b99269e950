"""Jobs that wait for other jobs, and the urgency that they lend them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.queue.entry import Entry


def refuse_cycles(jobs: Sequence[Job]) -> None:
    """Older jobs cannot name newer ones, so any cycle lies within one batch."""
    try:
        TopologicalSorter({job.id: job.after for job in jobs if job.after}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 6 else [*cycle[:5], "..."]
        raise RefusedError(cycle[0], "after", f"a cycle: {' waits for '.join(shown)}") from None


class Dependencies:
    def __init__(self, jobs: Mapping[str, Entry]) -> None:
        self.dependants: dict[str, dict[Entry, None]] = {}
        self._jobs = jobs

    def link(self, entry: Entry) -> None:
        for job_id in entry.record.awaiting:
            self.dependants.setdefault(job_id, {})[entry] = None
        pending = self._own_prerequisites(entry)
        while pending:
            prerequisite = pending.pop()
            if prerequisite.priority < entry.priority:
                prerequisite.queue.set_priority(prerequisite, entry.priority)
                pending += self._own_prerequisites(prerequisite)

    def unlink(self, entry: Entry) -> None:
        """The job no longer waits for anything, so its prerequisites lose what it lent them."""
        for job_id in entry.record.awaiting:
            dependants = self.dependants.get(job_id, {})
            dependants.pop(entry, None)
            if not dependants:
                self.dependants.pop(job_id, None)
        for prerequisite in self._own_prerequisites(entry):
            borrowed = prerequisite.job.priority < prerequisite.priority == entry.priority
            # Thousands may wait for one job, and be killed together. The first equal will do.
            if borrowed and entry.priority not in self._lent(prerequisite):
                self.update_urgency(prerequisite)

    def ended(self, job_id: str) -> Iterable[Entry]:
        """Returns those that waited for it."""
        return self.dependants.pop(job_id, ())

    def update_urgency(self, entry: Entry) -> None:
        """Work its priority out afresh, and so that of every job that it waits for."""
        pending = [entry]
        while pending:
            entry = pending.pop()
            priority = max([entry.job.priority, *self._lent(entry)])
            if priority != entry.priority:
                entry.queue.set_priority(entry, priority)
                pending += self._own_prerequisites(entry)

    def _lent(self, entry: Entry) -> Iterator[int]:
        dependants = self.dependants.get(entry.id, ())
        return (other.priority for other in dependants if other.job.user == entry.job.user)

    def _own_prerequisites(self, entry: Entry) -> list[Entry]:
        known = filter(None, map(self._jobs.get, entry.record.awaiting))
        return [other for other in known if other.job.user == entry.job.user]
