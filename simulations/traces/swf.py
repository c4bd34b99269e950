"""The Standard Workload Format of the Parallel Workloads Archive."""

import math
import re
from functools import cache
from operator import itemgetter

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import Resources
from simulations.traces.cells import MAX_AMOUNT, number
from simulations.traces.text import Text
from simulations.traces.trace import NO_RUN_TIME, Draft, TraceJob, UniqueNames, limit_for

_WIDTH = 18
_FIELD_NAMES = {
    1: "submit time",
    3: "run time",
    4: "allocated processors",
    6: "used memory",
    7: "requested processors",
    8: "requested time",
    9: "requested memory",
}
_used_fields = itemgetter(*_FIELD_NAMES)
_FIRST_JOB = re.compile(r"^[ \t]*[^;#\s].*", re.MULTILINE)
_NUMBERS = re.compile(r"\s*\d+(?:\s+-?[\d.]+){10,}\s*(?:;.*)?")
_HEADER = re.compile(
    r"^[ \t]*;[ \t]*(Version|Computer|MaxJobs|MaxProcs|MaxNodes) *:[ \t]*(\d*)", re.I | re.M
)


def is_swf(text: Text) -> bool:
    first = _FIRST_JOB.search(text.head)
    return bool(_HEADER.search(text.head) or (first and _NUMBERS.fullmatch(first[0])))


def read_swf(text: Text, with_hosts: bool) -> Draft:
    """Memory counts only on the caller's hosts: the header does not say how much there was."""
    draft = Draft("swf")
    shape, user_name, unique = cache(Resources.of), cache(_user_name), UniqueNames()
    for line, row in enumerate(text.lines(), 1):
        fields = row.partition(";")[0].split()
        if not fields or fields[0][0] == "#":
            continue
        try:
            submit, runtime, size, limit, kilobytes = _numbers(fields)
        except InputError as error:
            raise text.error(line, error) from None
        if runtime <= 0:
            draft.skipped[NO_RUN_TIME] += 1
        elif size <= 0:
            draft.skipped["no processors"] += 1
        elif submit < 0:
            draft.skipped["no submit time"] += 1
        else:
            job = Job(
                unique(fields[0]),
                shape(size, size * kilobytes / 1024 if with_hosts and kilobytes > 0 else 0),
                user_name(fields[11]),
                max_runtime=limit_for(runtime, limit if limit > 0 else None),
            )
            draft.jobs.append(TraceJob(job, submit, runtime))
    if draft.jobs and not with_hosts:
        _add_machine(draft, text.head)
    return draft


def _numbers(fields: list[str]) -> tuple[float, float, float, float, float]:
    """Submit time, run time, processors, limit, and KB for each processor."""
    if len(fields) < _WIDTH:
        raise InputError(f"an SWF job has {_WIDTH} fields, but this line has {len(fields)}")
    try:
        numbers = tuple(map(float, _used_fields(fields)))
    except ValueError:
        numbers = (math.nan,)
    if not math.hypot(*numbers) < MAX_AMOUNT:
        _name_bad_field(fields)
    submit, runtime, allocated, used_memory, requested, limit, memory = numbers
    size = requested if requested > 0 else allocated
    return submit, runtime, size, limit, memory if memory > 0 else used_memory


def _name_bad_field(fields: list[str]) -> None:
    for index, name in _FIELD_NAMES.items():
        try:
            number(re.sub(r"^-(?=\d)", "", fields[index]))
        except InputError as error:
            raise InputError(f"field {index + 1} ({name}): {error}") from None


def _user_name(field: str) -> str:
    return Job._field_defaults["user"] if field == "-1" else field


def _add_machine(draft: Draft, head: str) -> None:
    header = {name.lower(): int(value[:12] or 0) for name, value in _HEADER.findall(head)}
    stated = header.get("maxprocs") or header.get("maxnodes")
    size = Resources.of(stated) if stated else max(row.job.resources for row in draft.jobs)
    draft.hosts.append(Host("machine", size))
    basis = "as the header says" if stated else "as wide as the widest job"
    cpus = size.amounts()["cpus"]
    draft.notes.append(
        f"no hosts given: using one machine of {cpus:g} cpus, {basis}; memory is ignored"
    )
