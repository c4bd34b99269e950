"""Reads a file of jobs in any format that we know, telling which from its content."""

from collections.abc import Iterable, Mapping
from itertools import chain
from operator import attrgetter
from pathlib import Path

from placement.errors import InputError
from placement.model.constraints import Constraint, Operator
from placement.model.phrases import counted
from placement.model.resources import Resources
from simulations.garbage import collector_paused
from simulations.traces.cook import cook_job, is_cook_job
from simulations.traces.foreign import naming_foreign_formats
from simulations.traces.gpu_traces import in_our_columns
from simulations.traces.job_table import JOB_COLUMNS, read_job_table
from simulations.traces.json_values import is_json, json_objects, rewritten
from simulations.traces.sacct import read_sacct, read_sacct_json
from simulations.traces.sacct_json import is_sacct_json
from simulations.traces.sacct_rows import sacct_layout
from simulations.traces.splitting import gang_jobs, split_jobs
from simulations.traces.swf import is_swf, read_swf
from simulations.traces.tables import delimited_rows, json_rows
from simulations.traces.text import MAX_LINE, Text, open_text
from simulations.traces.trace import PARTITION, Draft, Trace, TraceJob

_EXPECTED = "a header with job, cpus and mem, or else JSON Lines, SWF, sacct or a Cook trace"
_LAST_DATE = 2**32
"""Later times are in some other unit than seconds."""
_REMEDY = "write it as CSV with job, submit, runtime, cpus and mem, or as SWF"


def read_jobs(
    source: str | Path,
    *,
    timed: bool = True,
    split_to: Resources | None = None,
    gangs: bool = False,
    with_hosts: bool = False,
    partitioned: bool = False,
) -> Trace:
    """Read a path, or standard input for `-`. Raises InputError, which names the line.

    With `timed` false, jobs need no times and keep the file's order. `split_to` is the size of a
    node, to cut multi-node jobs by: into jobs of their own, or with `gangs` into members.
    `with_hosts` says that the caller has a cluster, so an SWF or sacct log need not describe one.
    `partitioned` says that its hosts name their Slurm partitions, to which jobs are then kept.
    """
    with collector_paused(), open_text(source) as text, naming_foreign_formats(text, _REMEDY):
        draft = _read(text, timed, with_hosts or not timed or split_to is not None)
    jobs, skipped, waits, origin = draft.jobs, dict(+draft.skipped), draft.waits, draft.origin
    if not jobs and (timed or skipped):
        reasons = ", ".join(f"{reason}: {count}" for reason, count in skipped.items())
        fault = "; ".join([f"usable jobs ({reasons})", *draft.notes]) if skipped else "jobs"
        raise InputError(f"{text.name}: it has no {fault}")
    if timed:
        jobs.sort(key=attrgetter("submit"))
        if draft.dated:
            first = jobs[0].submit
            jobs = [row._replace(submit=round(row.submit - first, 6)) for row in jobs]
            origin = None if draft.format == "cook" else first  # Its clock begins anywhere.
    if partitioned and draft.partitions:
        jobs = _kept_to(draft.partitions, jobs)
    if split_to is not None and gangs:
        jobs = gang_jobs(jobs, split_to, draft.nodes)
    elif split_to is not None:
        jobs = split_jobs(jobs, split_to, draft.nodes)
        if added := len(jobs) - len(draft.jobs):
            draft.notes.append(f"splitting multi-node jobs added {added:,} jobs")
            wholes = {row.job.id: row.job.id.rpartition(":")[0] for row in jobs}
            waits |= {piece: waits[job] for piece, job in wholes.items() if job in waits}
    elif timed and with_hosts and (wide := sum(n > 1 for n in (draft.nodes or {}).values())):
        draft.notes.append(f"{counted(wide, 'job')} ran on several nodes; for that, give --gangs")
    if origin is not None and not 0 <= origin + (jobs[-1].submit if jobs else 0) < _LAST_DATE:
        origin = None
    name = Path(text.name).name
    return Trace(name, draft.format, jobs, draft.hosts, skipped, draft.notes, waits, origin)


def _kept_to(partitions: Mapping[str, str], jobs: Iterable[TraceJob]) -> list[TraceJob]:
    tests = {
        names: (Constraint(PARTITION, Operator.IN, tuple(names.split(","))),) if names else ()
        for names in {"", *partitions.values()}
    }
    return [
        row._replace(job=row.job._replace(constraints=tests[partitions.get(row.job.id, "")]))
        for row in jobs
    ]


def _read(text: Text, timed: bool, with_hosts: bool) -> Draft:
    if is_json(text):
        return read_sacct_json(text, with_hosts) if is_sacct_json(text) else _read_json(text, timed)
    if is_swf(text):
        return read_swf(text, with_hosts)
    if layout := sacct_layout(text):
        return read_sacct(text, layout, with_hosts)
    batches = in_our_columns(text, delimited_rows(text, JOB_COLUMNS, _EXPECTED))
    return read_job_table(text, "csv", batches, timed)


def _read_json(text: Text, timed: bool) -> Draft:
    rest = json_objects(text, MAX_LINE)
    first = next(rest, None)
    if first is None:
        return Draft("jsonl")
    objects = chain([first], rest)
    if not is_cook_job(first[1]):
        return read_job_table(text, "jsonl", json_rows(text, objects), timed)
    draft = read_job_table(text, "cook", json_rows(text, rewritten(text, objects, cook_job)), timed)
    draft.dated = True
    return draft
