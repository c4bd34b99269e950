"""Job records as JSON. A field at its default is left out, so defaults are part of the format."""

import json
import uuid
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic_core import to_json

from placement.model.constraints import Constraint, Group, GroupRule, Operator
from placement.model.jobs import Job, Uri
from placement.model.lifecycle import AttemptState, JobState
from placement.model.records import Attempt, JobRecord, Stop, StopCause
from placement.model.resources import Resources

_Value = TypeVar("_Value", bound=NamedTuple)
_Converters = Mapping[str, Callable[[Any], Any]]

_INSTANCES = uuid.UUID("6f0ffe29-ac4b-4d1c-9a55-0b5e7c1d2e38")
_REQUIRED = object()
_to_ascii = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=asdict).encode


def _to_json(fields: dict[str, Any]) -> str:
    """In ASCII, because a message from a cluster may hold text that no database accepts."""
    try:
        return to_json(fields).decode("ascii")  # Several times faster, where it serves.
    except ValueError:
        return _to_ascii(fields)


class _Form(Generic[_Value]):
    """Writes a named tuple by field name, and reads it back."""

    def __init__(self, kind: type[_Value], *, write: _Converters, read: _Converters) -> None:
        self._kind = kind
        self._defaults = [kind._field_defaults.get(name, _REQUIRED) for name in kind._fields]
        self._write = write
        self._read = read

    def write(self, value: _Value) -> dict[str, Any]:
        fields = zip(value._fields, value, self._defaults, strict=True)
        return _convert({name: it for name, it, default in fields if it != default}, self._write)

    def read(self, fields: dict[str, Any]) -> _Value:
        build: Callable[..., _Value] = self._kind
        return build(**_convert(fields, self._read))


def _convert(fields: dict[str, Any], converters: _Converters) -> dict[str, Any]:
    for name, converter in converters.items():
        if name in fields:
            fields[name] = converter(fields[name])
    return fields


def _each(converter: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda items: tuple(map(converter, items))


def _constraint(fields: dict[str, Any]) -> Constraint:
    return Constraint(**_convert(fields, {"operator": Operator, "values": tuple}))


_RESOURCES = _Form(Resources, write={}, read={"scalars": _each(tuple)})
_STOP = _Form(Stop, write={}, read={"cause": StopCause})
_ATTEMPT = _Form(
    Attempt,
    write={"stop": _STOP.write},
    read={"ports": tuple, "devices": tuple, "state": AttemptState, "stop": _STOP.read},
)
_JOB = _Form(
    Job,
    write={"resources": _RESOURCES.write},
    read={
        "resources": _RESOURCES.read,
        "constraints": _each(_constraint),
        "group": lambda fields: Group(**_convert(fields, {"rule": GroupRule})),
        "after": tuple,
        "after_any": tuple,
        "uris": _each(lambda fields: Uri(**fields)),
        **dict.fromkeys(("env", "labels", "annotations"), _each(tuple)),
    },
)
_RECORD = _Form(
    JobRecord,
    write={"attempts": _each(_ATTEMPT.write)},
    read={"state": JobState, "attempts": _each(_ATTEMPT.read), "awaiting": tuple},
)


def encode_job(job: Job) -> str:
    return _to_json(_JOB.write(job))


def decode_job(text: str) -> Job:
    return _JOB.read(json.loads(text))


def encode_progress(record: JobRecord) -> str:
    """All of a record that can change after submission."""
    fields = _RECORD.write(record)
    job = fields.pop("job")
    fields["priority"] = job.priority
    fields["max_attempts"] = job.max_attempts
    if job.start_by is not None:  # A retry drops it.
        fields["start_by"] = job.start_by
    return _to_json(fields)


def decode_record(job: str, progress: str) -> JobRecord:
    fields = json.loads(progress)
    changed = {"priority": fields.pop("priority"), "max_attempts": fields.pop("max_attempts")}
    changed["start_by"] = fields.pop("start_by", None)
    fields["job"] = _JOB.read(json.loads(job) | changed)
    return _RECORD.read(fields)


def instance_id(task_id: str) -> str:
    """The UUID by which Cook's clients know a task."""
    return str(uuid.uuid5(_INSTANCES, task_id))
