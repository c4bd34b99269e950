"""Job records as JSON. A field at its default is left out, so defaults are part of the format."""

import json
import uuid
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from placement.model.jobs import Job
from placement.model.records import JobRecord
from placement.model.resources import NOTHING

_INSTANCES = uuid.UUID("6f0ffe29-ac4b-4d1c-9a55-0b5e7c1d2e38")
_JOB, _RECORD = TypeAdapter(Job), TypeAdapter(JobRecord)
_to_ascii = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=asdict).encode


def encode_job(job: Job) -> str:
    return _to_json(_by_name(job))


def decode_job(text: str) -> Job:
    return _JOB.validate_python(json.loads(text))


def encode_progress(record: JobRecord) -> str:
    """All of a record that can change after submission."""
    job = record.job
    fields = _by_name(record, leaving_out=1)
    fields["priority"] = job.priority
    fields["max_attempts"] = job.max_attempts
    if job.start_by is not None:  # A retry drops it.
        fields["start_by"] = job.start_by
    if job.team:  # It follows its owner.
        fields["team"] = job.team
    if job.overhead != NOTHING:  # A cluster may add to it when it is launched.
        fields["size"] = {"resources": _by_name(job.resources), "overhead": _by_name(job.overhead)}
    if job.workload:  # Its Job's deadline may be put off.
        fields["max_runtime"] = job.max_runtime
    return _to_json(fields)


def decode_record(job: str, progress: str) -> JobRecord:
    fields = json.loads(progress)
    changed = {"priority": fields.pop("priority"), "max_attempts": fields.pop("max_attempts")}
    changed["start_by"] = fields.pop("start_by", None)
    changed["team"] = fields.pop("team", "")
    changed |= fields.pop("size", {})
    if "max_runtime" in fields:
        changed["max_runtime"] = fields.pop("max_runtime")
    return _RECORD.validate_python(fields | {"job": json.loads(job) | changed})


def instance_id(task_id: str) -> str:
    """The UUID by which Cook's clients know a task."""
    return str(uuid.uuid5(_INSTANCES, task_id))


def _by_name(value: Any, leaving_out: int = 0) -> Any:
    """Named tuples as objects: libraries write them as arrays, which a new field would shift."""
    if type(value) is tuple:
        return [_by_name(it) if isinstance(it, tuple) else it for it in value]
    default = value._field_defaults.get
    return {
        name: _by_name(it) if isinstance(it, tuple) else it
        for name, it in zip(value._fields[leaving_out:], value[leaving_out:], strict=True)
        if it != default(name, ...)
    }


def _to_json(fields: dict[str, Any]) -> str:
    """In ASCII, because a message from a cluster may hold text that no database accepts."""
    try:
        return to_json(fields).decode("ascii")  # Several times faster, where it serves.
    except ValueError:
        return _to_ascii(fields)
