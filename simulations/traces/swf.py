"""The Standard Workload Format of the Parallel Workloads Archive."""

import math
import re
from collections.abc import Iterator
from functools import cache, partial
from operator import itemgetter
from sys import intern

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources
from simulations.traces.cells import MAX_AMOUNT, number
from simulations.traces.text import Text
from simulations.traces.trace import NO_RUN_TIME, Draft, TraceJob, UniqueNames, limit_for

_WIDTH = 18
_PARTS = ("2", "3", "4")
"""Statuses of the stretches in which a job ran that was checkpointed or swapped out."""
_PART = "part of a run"
_NOBODY = Job._field_defaults["user"]
_FIELD_NAMES = {
    1: "submit time",
    2: "wait time",
    3: "run time",
    4: "allocated processors",
    6: "used memory",
    7: "requested processors",
    8: "requested time",
    9: "requested memory",
}
_time_fields = itemgetter(1, 2, 3, 8)
_size_fields = itemgetter(4, 6, 7, 9)
_FIRST_JOB = re.compile(r"^[ \t]*[^;#\s].*", re.MULTILINE)
_NUMBERS = re.compile(r"\s*\d+(?:\s+-?[\d.]+){10,}\s*(?:;.*)?")
_HEADER = re.compile(
    r"^[ \t]*;[ \t]*(Version|Computer|MaxJobs|MaxProcs|MaxNodes|UnixStartTime) *:[ \t]*(\d*)",
    re.IGNORECASE | re.MULTILINE,
)


def is_swf(text: Text) -> bool:
    first = _FIRST_JOB.search(text.head)
    return bool(_HEADER.search(text.head) or (first and _NUMBERS.fullmatch(first[0])))


def read_swf(text: Text, with_hosts: bool) -> Draft:
    """Memory counts only on the caller's hosts: the header does not say how much there was."""
    header = {name.lower(): int(value[:12] or 0) for name, value in _HEADER.findall(text.head)}
    draft = Draft("swf", origin=header.get("unixstarttime") or None)
    shape, unique = cache(partial(_shape, with_hosts)), UniqueNames()
    for line, fields in _whole_runs(text, draft):
        try:
            submit, wait, runtime, limit = map(float, _time_fields(fields))
            size = shape(_size_fields(fields))
        except ValueError:
            submit = wait = runtime = limit = math.nan
        if not math.hypot(submit, wait, runtime, limit) < MAX_AMOUNT:
            raise text.error(line, _bad_field(fields) or "its numbers are too large")
        if runtime <= 0:
            draft.skipped[NO_RUN_TIME] += 1
        elif size is None:
            draft.skipped["no processors"] += 1
        elif submit < 0:
            draft.skipped["no submit time"] += 1
        else:
            user = _NOBODY if fields[11] == "-1" else intern(fields[11])
            longest = limit_for(runtime, limit) if limit > 0 else None
            job = Job(unique(fields[0]), size, user, max_runtime=longest)
            draft.jobs.append(TraceJob(job, submit, runtime))
            if wait >= 0:
                draft.waits[job.id] = wait
    if draft.jobs and not with_hosts:
        _add_machine(draft, header)
    return draft


def _whole_runs(text: Text, draft: Draft) -> Iterator[tuple[int, list[str]]]:
    """Each job's line. For a job that has only its parts, one is made by adding them up."""
    whole: set[str] = set()
    parts: dict[str, tuple[int, list[str]]] = {}
    for line, row in enumerate(text.lines(), 1):
        fields = row.partition(";")[0].split()
        if not fields or fields[0][0] == "#":
            continue
        if len(fields) < _WIDTH:
            raise text.error(
                line, f"an SWF job has {_WIDTH} fields, but this line has {len(fields)}"
            )
        if fields[10] not in _PARTS:
            whole.add(fields[0])
            yield line, fields
        elif fault := _bad_field(fields):
            raise text.error(line, fault)
        elif first := parts.get(fields[0]):
            first[1][3] = repr(max(float(first[1][3]), 0) + max(float(fields[3]), 0))
            draft.skipped[_PART] += 1
        else:
            parts[fields[0]] = line, fields
    draft.skipped[_PART] += len(whole.intersection(parts))
    yield from (first for job, first in parts.items() if job not in whole)


def _shape(with_memory: bool, fields: tuple[str, ...]) -> Resources | None:
    allocated, used_memory, requested, memory = numbers = tuple(map(float, fields))
    if not math.hypot(*numbers) < MAX_AMOUNT:
        raise ValueError
    cpus = requested if requested > 0 else allocated
    kilobytes_each = max(memory if memory > 0 else used_memory, 0) if with_memory else 0
    return Resources.of(cpus, cpus * kilobytes_each / 1024) if cpus > 0 else None


def _bad_field(fields: list[str]) -> str | None:
    for index, name in _FIELD_NAMES.items():
        try:
            number(re.sub(r"^-(?=\d)", "", fields[index]))
        except InputError as error:
            return f"field {index + 1} ({name}): {error}"
    return None


def _add_machine(draft: Draft, header: dict[str, int]) -> None:
    stated = header.get("maxprocs") or header.get("maxnodes")
    size = Resources.of(stated) if stated else max(row.job.resources for row in draft.jobs)
    draft.hosts.append(Host("machine", size))
    basis = "as the header says" if stated else "as wide as the widest job"
    cpus = size.amounts()["cpus"]
    draft.notes.append(
        f"no hosts given: using one machine of {cpus:g} cpus, {basis}; memory is ignored"
    )
