"""Stand-ins for the job ids of a trace that Mesos would not take, such as `team/job`."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

from simulations.cluster.master import is_task_id
from simulations.results.run import Run
from simulations.traces.trace import Trace

_ATTEMPT_SUFFIX = "." + "9" * 14


def aliases_for(trace: Trace) -> dict[str, str]:
    odd = [entry.job.id for entry in trace.jobs if not is_task_id(entry.job.id + _ATTEMPT_SUFFIX)]
    return {
        job_id: f"{quote(job_id, safe=' ', errors='replace')[:200]}%#{number}"
        for number, job_id in enumerate(odd)
    }


def disguised(trace: Trace, aliases: Mapping[str, str]) -> Trace:
    jobs = []
    for entry in trace.jobs:
        job = entry.job
        [job_id], after, after_any = (
            tuple(aliases.get(name, name) for name in names)
            for names in ([job.id], job.after, job.after_any)
        )
        jobs.append(entry._replace(job=job._replace(id=job_id, after=after, after_any=after_any)))
    return replace(trace, jobs=jobs)


def unmasked(run: Run, trace: Trace, aliases: Mapping[str, str]) -> Run:
    """The run of the disguised trace, under the names of the true one."""
    jobs = {aliases.get(entry.job.id, entry.job.id): entry.job for entry in trace.jobs}
    return replace(
        run,
        trace=trace,
        records={jobs[key].id: one._replace(job=jobs[key]) for key, one in run.records.items()},
        stints=[stint._replace(job=jobs[stint.job.id]) for stint in run.stints],
        unplaceable={jobs[key].id: reason for key, reason in run.unplaceable.items()},
        cycles=[one._replace(head=one.head and jobs[one.head].id) for one in run.cycles],
    )
