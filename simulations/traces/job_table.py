"""Our own job files: CSV and JSON Lines."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from placement.errors import InputError
from placement.model.constraints import Constraint, Group, GroupRule
from placement.model.jobs import Job, Uri
from placement.model.resources import MILLI
from placement.model.units import quote
from simulations.traces import cells
from simulations.traces.columns import RESOURCE_COLUMNS, Column, squeeze
from simulations.traces.notation import epoch_seconds, is_date, is_day_first, parse_date
from simulations.traces.sheet import Sheet
from simulations.traces.tables import Rows
from simulations.traces.text import Text
from simulations.traces.trace import NO_RUN_TIME, Draft, TraceJob, limit_for


def _constraints(cell: str, *, soft: bool = False) -> tuple[Constraint, ...]:
    return tuple(Constraint.parse(item, soft=soft) for item in cells.items(cell))


def _group_rule(cell: str) -> GroupRule:
    if cell.lower() not in tuple(GroupRule):
        raise InputError(f"{quote(cell)} is not one of {', '.join(GroupRule)}")
    return GroupRule(cell.lower())


def _group_id(cell: str) -> str:
    if cell.startswith("{"):
        raise InputError("give its id here, and the rest as group_rule and group_attribute")
    return cells.label(cell)


def _at_least_one(cell: str) -> int:
    if not (count := cells.count(cell)):
        raise InputError("a job needs at least 1")
    return count


def _expected_runtime(cell: str) -> float | None:
    return cells.duration(cell) or None


def _field(name: str, parse: Any = cells.label, *aliases: str, **options: Any) -> Column:
    """A column for the field of Job that has the same name."""
    return Column(name, parse, Job._field_defaults[name], aliases=aliases, **options)


_time = partial(Column, parse=cells.duration, numeric=True, units=cells.duration)
_job_ids = partial(cells.items, separator="[;,]")

_GPU_TRACE_HEADINGS = ("numgpu", "gpunum", "gpurequest")
_WITHOUT_A_COLUMN = (
    "annotations",
    "start_by",
    "grace",
    "upload",
    "outputs",
    "secrets",
    "workload",
    "overhead",
)
_UNSTATED = {"cpus": MILLI, "mem": 0}
"""Public gpu traces often leave these out."""

JOB_COLUMNS = (
    Column("job", required=True, aliases=("id", "job_id")),
    *(
        replace(column, default=_UNSTATED.get(column.name, column.default))
        for column in RESOURCE_COLUMNS
    ),
    Column("node_num", cells.count, 1, aliases=("num_nodes",), numeric=True),
    _time("submit", required=True, aliases=("submit_time", "submitted", "submitted_at", "arrival")),
    _time("runtime", aliases=("duration",)),
    Column("fails", cells.truth, False),
    _field("user", cells.label, "owner", "username"),
    _field("team"),
    _field("borrow", cells.truth),
    _field("command", cells.free_text, "cmd"),
    _field("name", cells.label, "job_name"),
    _field("priority", cells.integer, "prio", numeric=True),
    _field("pool"),
    _field(
        "max_runtime", cells.limit, "time_limit", "walltime", numeric=True, units=cells.duration
    ),
    _field("expected_runtime", _expected_runtime, numeric=True, units=cells.duration),
    _field("max_attempts", _at_least_one, "attempts", numeric=True),
    _field("free_retries", cells.truth),
    _field("backfill", cells.truth),
    _field("exclusive", cells.truth),
    _field("constraints", _constraints, "constraint"),
    Column("prefer", partial(_constraints, soft=True), ()),
    _field("group", _group_id),
    Column("group_rule", _group_rule, GroupRule.ANY),
    Column("group_attribute", default="hostname"),
    Column("group_minimum", cells.count, 0, numeric=True),
    Column("group_soft", cells.truth, False),
    Column("group_max_running", cells.count, 0, numeric=True),
    _field("gang", _at_least_one, "gang_size", "worker_num", numeric=True),
    _field("gang_unique", cells.truth),
    _field("gang_same"),
    _field("gang_soft", cells.truth),
    _field("after", _job_ids, "depends_on"),
    _field("after_any", _job_ids),
    _field("env", cells.pairs),
    _field("uris", lambda cell: tuple(map(Uri, cells.items(cell)))),
    _field("image"),
    _field("labels", cells.pairs),
)


def read_job_table(text: Text, format_name: str, batches: Iterable[Rows], timed: bool) -> Draft:
    draft = Draft(format_name)
    sheet = Sheet(text, JOB_COLUMNS)
    clock = _Submissions()
    ignored: dict[str, None] = {}
    notes: dict[str, None] = {}
    for rows in batches:
        sheet.load(rows)
        notes.update(dict.fromkeys(_check_headings(sheet, timed)))
        ignored.update(dict.fromkeys(sheet.others))
        if "node_num" in sheet:
            draft.nodes = draft.nodes or {}
            draft.nodes.update(zip(sheet.values("job"), sheet.values("node_num"), strict=True))
        if not timed:
            jobs = _jobs(sheet, [limit or None for limit in sheet.values("max_runtime")])
            draft.jobs += [TraceJob(job, 0.0, 0.0) for job in jobs]
            continue
        runtimes = sheet.values("runtime")
        limits = map(limit_for, [time or 0.0 for time in runtimes], sheet.values("max_runtime"))
        jobs = _jobs(sheet, list(limits))
        found = zip(jobs, clock.read(sheet), runtimes, sheet.values("fails"), strict=True)
        draft.jobs += [TraceJob._make(row) for row in found if row[2] is not None]
        draft.skipped[NO_RUN_TIME] += runtimes.count(None)
    draft.dated = clock.dated
    draft.notes += notes
    if not sheet.unit("submit") and _look_like_spreadsheet_days(draft.jobs):
        raise InputError(
            f"{text.name}: submit looks like a spreadsheet's day numbers; format the column as "
            "dates, or head it 'submit (s)' if they are seconds"
        )
    if ignored:
        draft.notes.append(f"ignored columns: {', '.join(map(quote, ignored))}")
    return draft


def _look_like_spreadsheet_days(jobs: Sequence[TraceJob]) -> bool:
    """A spreadsheet keeps a date of this century as a count of days from 1900."""
    return all(36_526 < row.submit < 55_000 for row in jobs) and any(row.submit % 1 for row in jobs)


def _check_headings(sheet: Sheet, timed: bool) -> list[str]:
    """Returns what the user should know of the columns that are missing."""
    of_gpu_trace = squeeze(sheet.heading("gpus")) in _GPU_TRACE_HEADINGS
    for heading, name in sheet.misspellings().items():
        if not of_gpu_trace or name in ("job", "submit", "runtime", *_UNSTATED):
            raise sheet.header_error(
                f"unknown column {quote(heading)}; did you mean {name}? If not, rename it"
            )
    sizes = () if of_gpu_trace else _UNSTATED
    sheet.require(("job", *sizes, *(("submit", "runtime") if timed else ())))
    assumed = {"cpus": "each job gets 1 cpu", "mem": "memory is ignored"}
    return [
        *(f"no column for {name}: {assumed[name]}" for name in assumed if name not in sheet),
        *(
            f"warning: no job has gpus; if {quote(heading)} counts them, name it gpus"
            for heading in sheet.unread_gpus()
        ),
    ]


def _jobs(sheet: Sheet, limits: list[float | None]) -> list[Job]:
    fields: dict[str, Sequence[Any]] = {
        "id": sheet.keys("job"),
        "resources": sheet.resources(),
        "max_runtime": limits,
        **{name: [Job._field_defaults[name]] * len(limits) for name in _WITHOUT_A_COLUMN},
    }
    if "prefer" in sheet:
        both = zip(sheet.values("constraints"), sheet.values("prefer"), strict=True)
        fields["constraints"] = [hard + soft for hard, soft in both]
    if "group" in sheet:
        parts = ("rule", "attribute", "minimum", "soft", "max_running")
        groups = zip(
            sheet.values("group"), *(sheet.values(f"group_{p}") for p in parts), strict=True
        )
        fields["group"] = [
            Group(name, rule, attribute, minimum, soft, max_running=cap) if name else None
            for name, rule, attribute, minimum, soft, cap in groups
        ]
    columns = [fields[name] if name in fields else sheet.values(name) for name in Job._fields]
    return list(map(Job._make, zip(*columns, strict=True)))


class _Submissions:
    """Reads the `submit` column, which holds times of one kind throughout."""

    _SECONDS = "a number of seconds"

    def __init__(self) -> None:
        self._kind: str | None = None
        self._day_first: bool | None = None

    @property
    def dated(self) -> bool:
        return self._kind not in (None, self._SECONDS)

    def read(self, sheet: Sheet) -> list[float]:
        if self._day_first is None and self._kind != self._SECONDS:
            self._day_first = is_day_first(sheet.cells("submit"))
        return sheet.values("submit", self._parse)

    def _parse(self, cell: str) -> float:
        if is_date(cell):
            moment = parse_date(cell, self._day_first)
            kind = f"a date {'with' if moment.tzinfo else 'without'} a time zone"
            seconds = epoch_seconds(moment)
        else:
            kind, seconds = self._SECONDS, cells.duration(cell)
        self._kind = self._kind or kind
        if kind != self._kind:
            raise InputError(f"{quote(cell)} is {kind}, but the first row has {self._kind}")
        return seconds
