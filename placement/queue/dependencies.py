"""Jobs that wait for other jobs, and the urgency that they lend them."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.queue.entry import Entry

_MANY = 200


def refuse_cycles(jobs: Sequence[Job]) -> None:
    """Older jobs cannot name newer ones, so any cycle lies within one batch."""
    batch = {job.id for job in jobs}.__contains__
    try:
        TopologicalSorter({j.id: [*filter(batch, j.after + j.after_any)] for j in jobs}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 6 else [*cycle[:5], "..."]
        raise RefusedError(cycle[0], "after", f"a cycle: {' waits for '.join(shown)}") from None


class Dependencies:
    def __init__(self, jobs: Mapping[str, Entry]) -> None:
        self.dependants: dict[str, dict[Entry, None]] = {}
        self.stale: dict[Entry, None] = {}
        """Jobs whose priority may have to change."""
        self.costly = False
        """The last working out met so many jobs that the next should wait for a cycle."""
        self._jobs = jobs

    def link(self, entry: Entry) -> None:
        for job_id in entry.record.awaiting:
            self.dependants.setdefault(job_id, {})[entry] = None
        for prerequisite in self._own_prerequisites(entry):
            if prerequisite.priority < entry.priority:
                self.reconsider(prerequisite)

    def unlink(self, entry: Entry) -> None:
        """The job no longer waits for anything, so its prerequisites lose what it lent them."""
        for job_id in entry.record.awaiting:
            dependants = self.dependants.get(job_id, {})
            dependants.pop(entry, None)
            if not dependants:
                self.dependants.pop(job_id, None)
        for prerequisite in self._own_prerequisites(entry):
            if prerequisite.job.priority < prerequisite.priority:
                self.reconsider(prerequisite)

    def ended(self, job_id: str) -> Iterable[Entry]:
        """Returns those that waited for it."""
        return self.dependants.pop(job_id, ())

    def reconsider(self, entry: Entry) -> None:
        self.stale[entry] = None
        entry.queue.fleet.changes.request_cycle()

    def lend_urgency(self) -> None:
        """Work out afresh the stale jobs and all that they wait for, each once."""
        waits_for: dict[Entry, list[Entry]] = {}
        pending = [entry for entry in self.stale if self._jobs.get(entry.id) is entry]
        self.stale.clear()
        while pending:
            if (entry := pending.pop()) not in waits_for:
                waits_for[entry] = self._own_prerequisites(entry)
                pending += waits_for[entry]
        self.costly = len(waits_for) > _MANY
        for entry in reversed([*TopologicalSorter(waits_for).static_order()]):
            dependants, user = self.dependants.get(entry.id, ()), entry.job.user
            lent = (other.priority for other in dependants if other.job.user == user)
            if (priority := max([entry.job.priority, *lent])) != entry.priority:
                entry.queue.set_priority(entry, priority)

    def _own_prerequisites(self, entry: Entry) -> list[Entry]:
        known = filter(None, map(self._jobs.get, entry.record.awaiting))
        return [other for other in known if other.job.user == entry.job.user]
