"""Slurm's accounting records, as `sacct` prints them."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import islice
from typing import NamedTuple, TypeVar

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources
from placement.model.units import format_amount
from simulations.traces import cells
from simulations.traces.columns import squeeze
from simulations.traces.notation import epoch_seconds, parse_date
from simulations.traces.tables import first_lines, split_line
from simulations.traces.text import Text
from simulations.traces.trace import NO_RUN_TIME, Draft, TraceJob, UniqueNames, limit_for

T = TypeVar("T")
Record = dict[str, str]

_XDMOD_FIELDS = (
    "jobid jobidraw cluster partition qos account group gid user uid submit eligible start end "
    "elapsed exitcode state nnodes ncpus reqcpus reqmem reqtres alloctres timelimit "
    "nodelist jobname"
)
_XDMOD_ROW = re.compile(r"\d[^|]*(?:\|[^|]*){9}\|(?:\d{4}-\d\d-\d\dT[^|]*|\d{9,})(?:\|[^|]*){15}")
_ID_FIELDS = ("jobid", "jobidraw")
_CPU_FIELDS = ("ncpus", "alloccpus", "reqcpus")
_NEEDED = {
    "Submit": {"submit"},
    "Elapsed": {"elapsed", "elapsedraw", "end"},
    "NCPUS": {*_CPU_FIELDS, "alloctres", "reqtres"},
}
_COMMAND = (
    "sacct -aXP -o JobID,User,Submit,Start,Elapsed,State,NNodes,NCPUS,ReqMem,ReqTRES,Timelimit"
)
_NO_VALUE = frozenset(
    {"", "unknown", "none", "n/a", "invalid", "partition_limit", "unlimited", "0?"}
)
_UNFINISHED = ("RUNNING", "SUSPENDED")
_PER_CPU_FLAG = 2**31
"""Some versions of Slurm print memory per cpu as memory per node, with this bit set."""


class Layout(NamedTuple):
    lines_above: int
    fields: list[str]
    split: Callable[[str], list[str]]


def sacct_layout(text: Text) -> Layout | None:
    """How to cut the rows, if this is sacct's output."""
    lines = list(first_lines(text))
    for (number, line), (_, below) in zip(lines, [*lines[1:], (0, "")], strict=False):
        if _XDMOD_ROW.match(line):
            fields = _XDMOD_FIELDS.split()
            return Layout(number - 1, fields, partial(_split_parsable, fields))
        if "jobid" not in squeeze(line):
            continue
        for delimiter in "|,;\t ":
            fields = list(map(squeeze, split_line(line, delimiter)))
            if not _is_header(set(fields)):
                continue
            if delimiter == "|" and '"' not in line:
                return Layout(number, fields, partial(_split_parsable, fields))
            if delimiter != " ":
                return Layout(number, fields, partial(split_line, delimiter=delimiter))
            if below.startswith("-"):
                spans = [slice(*rule.span()) for rule in re.finditer("-+", below)]
                cut = partial(_split_aligned, spans)
                return Layout(number + 1, list(map(squeeze, cut(line))), cut)
    return None


def read_sacct(text: Text, layout: Layout, with_hosts: bool) -> Draft:
    nodes: dict[str, int] = {}
    draft = Draft("sacct", nodes=nodes, dated=True)
    changes: list[tuple[float, bool, Resources]] = []
    shape, user_name, unique = cache(Resources.of), cache(cells.label), UniqueNames()
    for line, record in _records(text, layout):
        try:
            runtime = _runtime(record)
            if reason := _why_unusable(record, runtime):
                draft.skipped[reason] += 1
                continue
            submit = _read(record, _moment, "submit") or 0.0
            width = int(
                _read(record, _count, "nnodes", "allocnodes", "reqnodes")
                or _tres(record, "node")
                or 1
            )
            job = Job(
                unique(cells.label(record.get("jobid") or record["jobidraw"])),
                shape(*_amounts(record, width)),
                user_name(record.get("user") or record.get("uid") or Job._field_defaults["user"]),
                max_runtime=limit_for(runtime, _limit(record)),
            )
            start = _read(record, _moment, "start") or submit
        except InputError as error:
            raise text.error(line, error) from None
        if not job.resources.cpus:
            draft.skipped["no processors"] += 1
            continue
        draft.jobs.append(TraceJob(job, submit, runtime))
        changes += (start, True, job.resources), (start + runtime, False, job.resources)
        if width > 1:
            nodes[job.id] = width
    if draft.jobs and not with_hosts:
        _add_machine(draft, changes)
    return draft


def _is_header(fields: set[str]) -> bool:
    ours = {"runtime", "mem"}
    slurms = {"elapsed", "elapsedraw", "exitcode", "reqmem", *_NEEDED["NCPUS"]}
    return bool(fields.intersection(_ID_FIELDS) and fields & slurms and not fields & ours)


def _split_parsable(fields: list[str], line: str) -> list[str]:
    """sacct does not escape a `|` in a job's name, so extra cells belong to that."""
    row = line.split("|")
    extra = len(row) - len(fields)
    for free_text in ("jobname", "submitline", "comment", "constraints"):
        if extra > 0 and free_text in fields:
            at = fields.index(free_text)
            return [*row[:at], "|".join(row[at : at + extra + 1]), *row[at + extra + 1 :]]
    return row


def _split_aligned(spans: list[slice], line: str) -> list[str]:
    return [line[span] for span in spans]


def _records(text: Text, layout: Layout) -> Iterator[tuple[int, Record]]:
    above, fields, split = layout
    if missing := [name for name, sources in _NEEDED.items() if sources.isdisjoint(fields)]:
        raise InputError(f"{text.name}: sacct's {' and '.join(missing)} is missing; run {_COMMAND}")
    for number, line in islice(enumerate(text.lines(), 1), above, None):
        row = [cell.strip() for cell in split(line)]
        if not any(row) or line[0] in "#`-" or squeeze(row[0]) == fields[0] != "":
            continue
        if len(row) < len(fields) or any(row[len(fields) :]):
            raise text.error(number, f"the row has {len(row)} fields, not {len(fields)}")
        yield number, dict(zip(fields, row, strict=False))


def _why_unusable(record: Record, runtime: float) -> str | None:
    if not any(record.get(field, "")[:1].isdigit() for field in _ID_FIELDS):
        return "no job id"
    if any("." in record.get(field, "") for field in _ID_FIELDS):
        return "job step"
    state = record.get("state", "").upper()
    unstarted = "start" in record and record["start"].lower() in _NO_VALUE
    if unstarted or state == "PENDING" or record.get("nodelist") == "None assigned":
        return "never started"
    if state.startswith(_UNFINISHED):
        return "still running"
    if record["submit"].lower() in _NO_VALUE:
        return "no submit time"
    return NO_RUN_TIME if runtime <= 0 else None


def _read(record: Record, parse: Callable[[str], T], *fields: str) -> T | None:
    """The first of these fields that has a value other than zero."""
    for field in fields:
        cell = record.get(field, "")
        if cell.lower() not in _NO_VALUE:
            try:
                if value := parse(cell):
                    return value
            except InputError as error:
                raise InputError(f"{field}: {error}") from None
    return None


def _runtime(record: Record) -> float:
    if "elapsed" in record or "elapsedraw" in record:
        return _read(record, _duration, "elapsedraw", "elapsed") or 0.0
    start, end = _read(record, _moment, "start"), _read(record, _moment, "end")
    return end - start if start and end else 0.0


def _limit(record: Record) -> float | None:
    minutes = _read(record, cells.number, "timelimitraw")
    return minutes * 60 if minutes else _read(record, _duration, "timelimit")


def _amounts(record: Record, nodes: int) -> tuple[float, float, float, float]:
    """Cpus, memory, disk and gpus, over all of the job's nodes."""
    cpus = _read(record, _count, *_CPU_FIELDS) or _tres(record, "cpu")
    memory = _tres(record, "mem") or _read(record, partial(_memory, cpus, nodes), "reqmem")
    per_node = _read(record, _gres_gpus, "reqgres", "allocgres") or 0
    return cpus, memory or 0, 0, _tres(record, "gres/gpu") or per_node * nodes


def _tres(record: Record, name: str) -> float:
    return _read(record, partial(_tres_amount, name), "reqtres", "alloctres") or 0


@lru_cache(4096)
def _tres_amount(name: str, cell: str) -> float:
    amounts = dict(item.partition("=")[::2] for item in cell.split(","))
    if name in amounts:
        return cells.size(amounts[name]) if name == "mem" else _count(amounts[name])
    return sum(_count(amount) for kind, amount in amounts.items() if kind.startswith(f"{name}:"))


def _gres_gpus(cell: str) -> float:
    return sum(
        int(count or 1) for count in re.findall(r"gpu(?::[a-z][^:,]*)?(?::(\d{1,6}))?", cell)
    )


def _memory(cpus: float, nodes: int, cell: str) -> float:
    """`n` means per node and `c` per cpu. With neither, it is the total."""
    megabytes = cells.size(cell.rstrip("nc"))
    if megabytes >= _PER_CPU_FLAG:
        return (megabytes - _PER_CPU_FLAG) * cpus
    return megabytes * {"c": cpus, "n": nodes}.get(cell[-1], 1)


def _count(cell: str) -> float:
    """Slurm writes 2048 as `2K`."""
    return round(cells.number(cell[:-1]) * 1024) if cell.endswith("K") else cells.count(cell)


def _duration(cell: str) -> float:
    """In sacct's output, two parts are minutes and seconds."""
    return cells.duration(f"0:{cell}" if cell.count(":") == 1 else cell)


def _moment(cell: str) -> float:
    return cells.number(cell) if cell.isdigit() else epoch_seconds(parse_date(cell))


def _add_machine(draft: Draft, changes: list[tuple[float, bool, Resources]]) -> None:
    """The log does not describe the cluster, but it was at least as large as its busiest moment."""
    used = peak = NOTHING
    for _, starts, resources in sorted(changes):
        used = used.plus(resources) if starts else used.minus(resources)
        if not peak.covers(used):
            peak = peak.most(used)
    draft.hosts.append(Host("machine", peak))
    size = ", ".join(format_amount(name, n) for name, n in peak.amounts().items() if n)
    draft.notes.append(f"no hosts given: using one machine as large as the log's peak use ({size})")
