"""Without `-P`, sacct cuts a value to its column and ends it with `+`. This saves what it can."""

import re
from collections import Counter

from placement.model.phrases import counted
from simulations.traces.sacct_rows import CPU_FIELDS, NODE_FIELDS, TRES_FIELDS, Record

_UNKNOWN = "gpus and memory may be unknown"
_CONSEQUENCES = {
    "jobid": ("JobID", "jobs and their steps may look alike"),
    "user": ("User", "names are cut and several users may count as one"),
    "account": ("Account", "names are cut and several teams may count as one"),
    "reqtres": ("ReqTRES", _UNKNOWN),
    "alloctres": ("AllocTRES", _UNKNOWN),
    "reqgres": ("ReqGRES", "gpus are unknown"),
    "allocgres": ("AllocGRES", "gpus are unknown"),
    "gres": ("GRES", "gpus are unknown"),
    "partition": ("Partition", "jobs may run in any"),
    "reqmem": ("ReqMem", "memory may be unknown"),
    **dict.fromkeys(("timelimit", "timelimitraw"), ("Timelimit", "limits may be missing")),
    **dict.fromkeys(("elapsed", "elapsedraw"), ("Elapsed", "run times may be missing")),
    **dict.fromkeys(("submit", "start", "end"), ("a date", "times may be missing")),
    **dict.fromkeys((*CPU_FIELDS, *NODE_FIELDS), ("a count", "sizes may be missing")),
}
_NOT_OF_STEPS = ("user", "uid", "group", "gid", "partition", "qos", "timelimit", "reqtres")
"""sacct leaves these blank for a job's steps."""
_TO_THE_MINUTE = re.compile(r"(\d+-\d\d:\d\d)[:\d]*\+")


class Cuts:
    """Mends the records of one log, in their order, and counts what was cut."""

    def __init__(self) -> None:
        self._rows: Counter[tuple[str, str]] = Counter()
        self._job_above = ""

    def mend(self, record: Record) -> str | None:
        """Leave only what is certain in the record. Returns why it must be skipped, if it must."""
        job_id = record.get("jobid") or record.get("jobidraw", "")
        if "." in job_id or "." in record.get("jobidraw", ""):
            return "job step"
        if job_id.endswith("+") and (reason := self._why_no_job(record, job_id[:-1])):
            return reason
        self._job_above = job_id
        for field, cell in record.items():
            if cell.endswith("+") and field in _CONSEQUENCES:
                record[field] = self._salvage(record, field, cell)
        return None

    def notes(self) -> list[str]:
        return [
            f"warning: {field} is cut short in {counted(rows, 'row')}, so {consequence}; "
            "run sacct with -P"
            for (field, consequence), rows in self._rows.items()
        ]

    def _why_no_job(self, record: Record, start_of_id: str) -> str | None:
        if record.get("jobidraw", "").isdigit() or not self._job_above.startswith(start_of_id):
            return None  # A step comes straight after its job.
        telling = [record[field] for field in _NOT_OF_STEPS if field in record]
        # Until it dropped the suffix `n` or `c`, Slurm gave steps a ReqMem too.
        if not record.get("reqmem", "n").endswith(("n", "c")):
            telling.append(record["reqmem"])
        if any(telling):
            return None
        if telling or record.get("jobname") in ("batch", "extern"):
            return "job step"
        self._rows[_CONSEQUENCES["jobid"]] += 1
        return "its id is cut, and it may be a job step"

    def _salvage(self, record: Record, field: str, cell: str) -> str:
        if field == "jobid":
            return raw if (raw := record.get("jobidraw", "")).isdigit() else cell
        if field == "user" and record.get("uid", "").isdigit():
            return cell + record["uid"]
        if minutes := _TO_THE_MINUTE.fullmatch(cell):
            return f"{minutes[1]}:00"
        if field.startswith("timelimit") and cell[0].isalpha():
            return ""
        self._rows[_CONSEQUENCES[field]] += 1
        if field in TRES_FIELDS:
            return cell.rpartition(",")[0]
        return cell if field in ("user", "account") else "?" if field == "start" else ""
