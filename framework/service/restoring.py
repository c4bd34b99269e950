"""Makes an engine from what is stored."""

from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Connection

from framework.store import accounting, entries, queries
from placement.actions import Action
from placement.engine import Engine
from placement.events import HostCordoned, JobsRecalled, JobsStored, PoolPaused, QuotaSet, ShareSet
from placement.model.lifecycle import JobState
from placement.settings import Settings

Control = ShareSet | QuotaSet | HostCordoned | PoolPaused

_JOBS_RECALLED = 5000
"""From these the engine learns run times again."""

_CONTROLS: dict[str, type[Control]] = {
    "share": ShareSet,
    "quota": QuotaSet,
    "cordon": HostCordoned,
    "pause": PoolPaused,
}


class Restored(NamedTuple):
    engine: Engine
    actions: list[Action]


def restore(db: Connection, settings: Settings, now: float) -> Restored:
    records = queries.unsettled(db)
    gone = {job_id for record in records for job_id in record.awaiting}
    gone.difference_update(record.job.id for record in records)
    # Had a pruned one failed, that would have been stored along with its dependants' failure.
    ended = dict.fromkeys(gone, JobState.SUCCEEDED) | queries.endings(db, gone)
    records += queries.ended_while_awaiting(db, sorted(gone))
    engine = Engine(settings)
    successes = tuple(queries.latest_successes(db, _JOBS_RECALLED))
    recalled = JobsRecalled(successes, accounting.past_usage(db, now))
    events = [*stored_controls(db), recalled, JobsStored(tuple(records), ended)]
    return Restored(engine, [action for event in events for action in engine.handle(event, now)])


def stored_controls(db: Connection) -> list[Control]:
    return [
        TypeAdapter(_CONTROLS[entry["kind"]]).validate_python(entry["fields"])
        for entry in entries.load(db, entries.Kind.CONTROL).values()
    ]


def as_entry(control: Control) -> dict[str, Any]:
    kind = next(name for name, each in _CONTROLS.items() if isinstance(control, each))
    return {"kind": kind, "fields": TypeAdapter(type(control)).dump_python(control, mode="json")}
