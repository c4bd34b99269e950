"""`sacct --json`, of Slurm 21.08 to 25.05, as the records that `sacct -P` would have printed."""

import re
from collections.abc import Iterator
from typing import Any

from placement.errors import InputError
from simulations.traces.cells import as_text
from simulations.traces.json_values import JsonObject, json_objects_under, rewritten
from simulations.traces.sacct_rows import Record
from simulations.traces.text import Text

_START = re.compile(r'^\s*\{\s*"(?:jobs|meta|errors|warnings)"\s*:\s*[\[{]', re.MULTILINE)
_JOBS = re.compile(r'"jobs"\s*:\s*\[')
_MAX_JOB = 64 << 20
"""A job holds all its steps."""
_NO_VALUE = (2**32 - 2, 2**32 - 1, 2**64 - 2, 2**64 - 1)
"""Slurm's marks for unset and infinite, which older versions print as numbers."""
_PER_CPU_FLAG = 2**63


def is_sacct_json(text: Text) -> bool:
    start = _START.search(text.head)
    return bool(start and "{" not in text.head[: start.start()] and _JOBS.search(text.head))


def json_records(text: Text) -> Iterator[tuple[int, Record]]:
    return rewritten(text, json_objects_under("jobs", text, _MAX_JOB), _record)


def _record(job: JsonObject) -> Record:
    times = job.get("time")
    if not isinstance(times, dict) or "submission" not in times or "job_id" not in job:
        raise InputError("expected a job of sacct --json, with job_id and time.submission")
    array, task = _value(job, "array", "job_id"), _value(job, "array", "task_id")
    state = _value(job, "state", "current")
    allocated = _tres(job, "allocated")
    record = {
        "jobid": f"{array}_{task}" if array and task is not None else _value(job, "job_id"),
        "user": job.get("user") or _value(job, "association", "user"),
        "account": job.get("account") or _value(job, "association", "account"),
        "submit": _value(times, "submission") or None,
        "state": state[0] if state and isinstance(state, list) else state,
        "partition": job.get("partition"),
        "nodelist": job.get("nodes"),
        "nnodes": _value(job, "allocation_nodes"),
        "alloccpus": allocated.get("cpu"),
        "reqcpus": _value(job, "required", "CPUs"),
        "reqmem": _memory(job),
        "timelimitraw": _value(times, "limit"),
        "reqtres": _in_one_cell(_tres(job, "requested")),
        "alloctres": _in_one_cell(allocated),
    }
    for field, key in (("start", "start"), ("end", "end"), ("elapsedraw", "elapsed")):
        if key in times:
            record[field] = _value(times, key) or None
    return {field: as_text(value).strip() for field, value in record.items()}


def _value(entry: Any, *path: str) -> Any:
    """Since 23.02, a number that may be missing is `{"set": …, "infinite": …, "number": …}`."""
    for key in path:
        entry = entry.get(key) if isinstance(entry, dict) else None
    if isinstance(entry, dict) and "number" in entry:
        entry = entry["number"] if entry.get("set", True) and not entry.get("infinite") else None
    if isinstance(entry, float) and entry.is_integer():  # As jq and pandas rewrite large numbers.
        entry = int(entry)
    return None if entry in _NO_VALUE else entry


def _tres(job: JsonObject, side: str) -> dict[str, Any]:
    try:
        return {
            "/".join(filter(None, (item["type"], item.get("name")))): _value(item, "count")
            for item in _value(job, "tres", side) or ()
        }
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"tres.{side}: expected a list of type, name and count") from None


def _in_one_cell(amounts: dict[str, Any]) -> str:
    return ",".join(f"{name}={count}" for name, count in amounts.items() if count is not None)


def _memory(job: JsonObject) -> str | None:
    if per_cpu := _value(job, "required", "memory_per_cpu"):
        return f"{per_cpu}c"
    amount = _value(job, "required", "memory_per_node") or _value(job, "required", "memory")
    if isinstance(amount, int) and not 0 <= amount < _PER_CPU_FLAG:
        return f"{amount % _PER_CPU_FLAG}c"
    return f"{amount}n" if amount else None
