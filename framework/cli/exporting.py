"""A server's history as a job trace. It holds no names, commands or environments."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import IO, Any

from framework.api.schemas.jobs import JobInfo
from placement.model.lifecycle import JOB_ENDS, JobState
from simulations.results.files import cell

Row = dict[str, Any]

_ALWAYS = ("job", "user", "submit", "runtime", "cpus", "mem")


def trace_rows(newest_first: Iterable[JobInfo]) -> tuple[list[Row], Counter[str]]:
    """Oldest first and timed from the first, with the jobs that have no run time counted by why."""
    rows, left_out = [], Counter[str]()
    for job in newest_first:
        last = job.attempts[-1] if job.attempts else None
        if job.state not in JOB_ENDS or (last and last.ended_at is None):
            left_out["have not ended"] += 1
        elif last is None or last.ended_at is None:
            left_out["never ran"] += 1
        else:
            rows.append(_row(job, last.ended_at - (last.started_at or last.launched_at)))
    rows.reverse()
    origin = min((row["submit"] for row in rows), default=0)
    ids = {row["job"] for row in rows}
    for row in rows:
        row["submit"] = round(row["submit"] - origin, 3)
        row["after"] = [job_id for job_id in row["after"] if job_id in ids] or None
    return [
        {name: value for name, value in row.items() if value is not None} for row in rows
    ], left_out


def _row(job: JobInfo, runtime: float) -> Row:
    """None stands for the default."""
    group = job.group
    return {
        "job": job.id,
        "user": job.user,
        "submit": job.submitted_at,
        "runtime": round(max(runtime, 0), 3),
        "cpus": job.cpus,
        "mem": job.mem,
        "disk": job.disk or None,
        "gpus": job.gpus or None,
        "ports": job.ports or None,
        "scalars": job.resources or None,
        "priority": job.priority,
        "pool": job.pool,
        "max_runtime": job.max_runtime,
        "fails": job.state is JobState.FAILED or None,
        "max_attempts": job.max_attempts if job.max_attempts > 1 else None,
        "backfill": None if job.backfill else False,
        "exclusive": job.exclusive or None,
        "constraints": [str(test) for test in job.constraints if not test.soft] or None,
        "prefer": [str(test) for test in job.constraints if test.soft] or None,
        "group": group and group.id,
        "group_rule": group and group.rule.value,
        "group_attribute": group and group.attribute,
        "after": job.after,
    }


def write_json(rows: Sequence[Row], out: IO[str]) -> None:
    json.dump(rows, out, indent=2)
    out.write("\n")


def write_csv(rows: Sequence[Row], out: IO[str]) -> None:
    """With only the columns that some row uses."""
    columns = list(dict.fromkeys([*_ALWAYS, *(name for row in rows for name in row)]))
    out.write(",".join(columns) + "\n")
    for row in rows:
        values = (row.get(name, "") for name in columns)
        texts = (value if isinstance(value, str) else json.dumps(value) for value in values)
        out.write(",".join(map(cell, texts)) + "\n")
