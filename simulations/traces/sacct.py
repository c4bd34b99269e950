"""Slurm's accounting records as jobs."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from sys import intern
from typing import TypeVar

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources
from placement.model.units import format_amount
from simulations.traces import cells
from simulations.traces.notation import epoch_seconds, parse_date
from simulations.traces.sacct_cuts import Cuts
from simulations.traces.sacct_json import json_records
from simulations.traces.sacct_rows import (
    CPU_FIELDS,
    ID_FIELDS,
    TRES_FIELDS,
    Layout,
    Record,
    text_records,
)
from simulations.traces.sinfo import gres_gpus
from simulations.traces.text import Text
from simulations.traces.trace import NO_RUN_TIME, Draft, TraceJob, UniqueNames, limit_for

T = TypeVar("T")

_NEEDED = {
    "Submit": {"submit"},
    "Elapsed": {"elapsed", "elapsedraw", "end"},
    "NCPUS": {*CPU_FIELDS, *TRES_FIELDS},
}
_COMMAND = (
    "sacct -aXP -o "
    "JobID,User,Account,Partition,Submit,Start,Elapsed,State,NNodes,AllocTRES,Timelimit"
)
_NO_VALUE = frozenset(
    {"", "unknown", "none", "n/a", "invalid", "partition_limit", "unlimited", "0?", "?"}
)
_NO_START = frozenset({"", "unknown", "none", "n/a"})
_UNFINISHED = ("RUNNING", "SUSPENDED")
_PER_CPU_FLAG = 2**31
"""Some versions of Slurm print memory per cpu as memory per node, with this bit set."""


def read_sacct(text: Text, layout: Layout, with_hosts: bool) -> Draft:
    if missing := [name for name, fields in _NEEDED.items() if fields.isdisjoint(layout.fields)]:
        raise InputError(f"{text.name}: sacct's {' and '.join(missing)} is missing; run {_COMMAND}")
    draft = Draft("sacct", dated=True)
    return _read_jobs(text, text_records(text, layout, draft.skipped), draft, with_hosts)


def read_sacct_json(text: Text, with_hosts: bool) -> Draft:
    return _read_jobs(text, json_records(text), Draft("sacct", dated=True), with_hosts)


def _read_jobs(
    text: Text, records: Iterable[tuple[int, Record]], draft: Draft, with_hosts: bool
) -> Draft:
    nodes: dict[str, int] = {}
    cuts = Cuts()
    changes: list[tuple[float, bool, Resources]] = []
    shape, label, unique = cache(Resources.of), cache(cells.label), UniqueNames()
    for line, record in records:
        try:
            reason = cuts.mend(record) or _why_unusable(record)
            if reason or (runtime := _runtime(record)) <= 0:
                draft.skipped[reason or NO_RUN_TIME] += 1
                continue
            submit = _read(record, _moment, "submit") or 0.0
            width = _nodes(record)
            job = Job(
                unique(cells.label(record.get("jobid") or record["jobidraw"])),
                shape(*_amounts(record, width)),
                label(record.get("user") or record.get("uid") or Job._field_defaults["user"]),
                max_runtime=limit_for(runtime, _limit(record)),
                team=label(account) if (account := record.get("account")) else "",
            )
            start = _read(record, _moment, "start")
        except InputError as error:
            raise text.error(line, error) from None
        if not job.resources.cpus:
            draft.skipped["no processors"] += 1
            continue
        draft.jobs.append(TraceJob(job, submit, runtime))
        if start:  # A change of the clocks can put it before the submission.
            draft.waits[job.id] = max(start - submit, 0)
        if partition := record.get("partition"):
            draft.partitions[job.id] = intern(partition)
        start = start or submit
        changes += (start, True, job.resources), (start + runtime, False, job.resources)
        if width > 1:
            nodes[job.id] = width
    draft.nodes = nodes
    draft.notes += cuts.notes()
    if draft.jobs and not with_hosts:
        _add_machine(draft, changes)
    return draft


def _why_unusable(record: Record) -> str | None:
    if not any(record.get(field, "")[:1].isdigit() for field in ID_FIELDS):
        return "no job id"
    state = record.get("state", "").upper()
    unstarted = "start" in record and record["start"].lower() in _NO_START
    if unstarted or state == "PENDING" or record.get("nodelist") == "None assigned":
        return "never started"
    if state.startswith(_UNFINISHED):
        return "still running"
    return "no submit time" if record["submit"].lower() in _NO_VALUE else None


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
    if record.get("elapsed") or record.get("elapsedraw"):
        return _read(record, _duration, "elapsedraw", "elapsed") or 0.0
    start, end = _read(record, _moment, "start"), _read(record, _moment, "end")
    return end - start if start and end else 0.0


def _limit(record: Record) -> float | None:
    minutes = _read(record, cells.number, "timelimitraw")
    return minutes * 60 if minutes else _read(record, _duration, "timelimit")


def _nodes(record: Record) -> int:
    given = _read(record, _count, "nnodes", "allocnodes") or _tres(record, "node")
    return int(given or _read(record, _count, "reqnodes") or 1)


def _amounts(record: Record, nodes: int) -> tuple[float, float, float, float]:
    """Cpus, memory, disk and gpus over all its nodes: what it was given, or else asked for."""
    given = _read(record, _count, "ncpus", "alloccpus")
    cpus = given or _tres(record, "cpu") or _read(record, _count, "reqcpus") or 0
    memory = _tres(record, "mem") or _read(record, partial(_memory, cpus, nodes), "reqmem")
    gpus = _tres(record, "gres/gpu") or _read(record, gres_gpus, "allocgres", "reqgres")
    return cpus, memory or 0, 0, gpus or nodes * (_read(record, gres_gpus, "gres") or 0)


def _tres(record: Record, name: str) -> float:
    return _read(record, partial(_tres_amount, name), *TRES_FIELDS) or 0


@lru_cache(4096)
def _tres_amount(name: str, cell: str) -> float:
    amounts = dict(item.partition("=")[::2] for item in cell.split(","))
    if name in amounts:
        return cells.size(amounts[name]) if name == "mem" else _count(amounts[name])
    return sum(_count(amount) for kind, amount in amounts.items() if kind.startswith(f"{name}:"))


def _memory(cpus: float, nodes: int, cell: str) -> float:
    """`n` means per node and `c` per cpu. With neither, it is the total."""
    megabytes = cells.size(cell.rstrip("nc"))
    if megabytes >= _PER_CPU_FLAG:
        return (megabytes - _PER_CPU_FLAG) * cpus
    return megabytes * {"c": cpus, "n": nodes}.get(cell[-1], 1)


def _count(cell: str) -> float:
    """Slurm writes 2048 as `2K`."""
    return round(cells.number(cell[:-1]) * 1024) if cell.endswith("K") else cells.plain_count(cell)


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
