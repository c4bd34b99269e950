"""Jobs that wait for other jobs, and the urgency that they lend them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.queue.entry import Entry
from placement.queue.queue import Queue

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
    """A job is *over* once it has ended, its tasks have gone, and all that it awaited is over."""

    def __init__(self, jobs: Mapping[str, Entry], queue_of: Callable[[Entry], Queue]) -> None:
        self.dependants: dict[str, dict[Entry, None]] = {}
        self.stale: dict[Entry, None] = {}
        """Jobs whose priority may have to change."""
        self.costly = False
        """The last working out met so many jobs that the next should wait for a cycle."""
        self._jobs = jobs
        self._queue_of = queue_of
        self._awaited: dict[Entry, dict[str, bool]] = {}
        """Each blocked job's prerequisites that are not over, and whether they must succeed."""
        self._gaps: dict[str, dict[str, None]] = {}
        """The same for jobs that ended while blocked. They still hold their chains in order."""
        self._gaps_behind: dict[str, list[str]] = {}

    def awaited(self, entry: Entry) -> Mapping[str, bool]:
        return self._awaited.get(entry, {})

    def blockers(self, entry: Entry) -> tuple[str, ...]:
        """What it waits for, with the prerequisites of those that have ended in their place."""
        names = list(self.awaited(entry))
        seen = set(names)
        for job_id in names:
            names += (behind := [each for each in self._gaps.get(job_id, ()) if each not in seen])
            seen.update(behind)
        return tuple(job_id for job_id in names if job_id not in self._gaps)

    def is_over(self, job_id: str) -> bool:
        return job_id not in self._jobs and job_id not in self._gaps

    def link(self, entry: Entry) -> None:
        must_succeed = set(entry.job.after)
        self._gaps.pop(entry.id, None)  # It is being retried.
        self._awaited[entry] = {job_id: job_id in must_succeed for job_id in entry.record.awaiting}
        for job_id in entry.record.awaiting:
            self.dependants.setdefault(job_id, {})[entry] = None
        for prerequisite in self._own_prerequisites(entry):
            if prerequisite.priority < entry.priority:
                self.reconsider(prerequisite)

    def unlink(self, entry: Entry) -> None:
        """The job has ended, so its prerequisites lose what it lent them."""
        if entry not in self._awaited:
            return
        for prerequisite in self._own_prerequisites(entry):
            if prerequisite.job.priority < prerequisite.priority:
                self.reconsider(prerequisite)
        awaited = self._awaited.pop(entry)
        for job_id in awaited:
            del self.dependants[job_id][entry]
            if not self.dependants[job_id]:
                del self.dependants[job_id]
        self.leave_gap(entry.id, [job_id for job_id in awaited if not self.is_over(job_id)])

    def leave_gap(self, job_id: str, awaited: Collection[str]) -> None:
        if awaited and job_id not in self._gaps:
            self._gaps[job_id] = dict.fromkeys(awaited)
            for prerequisite in awaited:
                self._gaps_behind.setdefault(prerequisite, []).append(job_id)

    def needing_success(self, job_id: str) -> list[Entry]:
        return [entry for entry in self.dependants.get(job_id, ()) if self._awaited[entry][job_id]]

    def release(self, job_id: str) -> Iterator[Entry]:
        """If the job is over, strike it off all lists, and yield the jobs that awaited it."""
        names = [job_id]
        for name in filter(self.is_over, names):
            for entry in self.dependants.pop(name, ()):
                del self._awaited[entry][name]
                if not self._awaited[entry]:
                    del self._awaited[entry]
                yield entry
            for gap in self._gaps_behind.pop(name, ()):
                self._gaps.get(gap, {}).pop(name, None)
                if self._gaps.get(gap) == {}:
                    del self._gaps[gap]
                    names.append(gap)

    def reconsider(self, entry: Entry) -> None:
        self.stale[entry] = None
        self._queue_of(entry).fleet.changes.request_cycle()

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
                self._queue_of(entry).set_priority(entry, priority)

    def _own_prerequisites(self, entry: Entry) -> list[Entry]:
        known = filter(None, map(self._jobs.get, self.awaited(entry)))
        return [other for other in known if other.job.user == entry.job.user]
