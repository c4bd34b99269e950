"""Makes an engine from what is stored."""

from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Connection

from framework.store import accounting, entries, queries
from placement.actions import Action
from placement.engine import Engine
from placement.errors import InputError
from placement.events import (
    HostCordoned,
    JobsRecalled,
    JobsStored,
    PoolPaused,
    QuotaSet,
    ShareSet,
    TeamSet,
)
from placement.model.lifecycle import JobState
from placement.queue.vacancies import KEPT_SECONDS
from placement.settings import Settings
from placement.teams import TeamOrders, check_teams

Control = ShareSet | QuotaSet | TeamSet | HostCordoned | PoolPaused

_JOBS_RECALLED = 5000
"""From these the engine learns run times again."""

_CONTROLS: dict[str, type[Control]] = {
    "share": ShareSet,
    "quota": QuotaSet,
    "team": TeamSet,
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
    victims = tuple(queries.pods_in_preemptions(db, now - KEPT_SECONDS))
    recalled = JobsRecalled(successes, accounting.past_usage(db, now), victims)
    events = [*stored_controls(db), recalled, JobsStored(tuple(records), ended)]
    return Restored(engine, [action for event in events for action in engine.handle(event, now)])


def stored_controls(db: Connection) -> list[Control]:
    return [
        TypeAdapter(_CONTROLS[entry["kind"]]).validate_python(entry["fields"])
        for entry in entries.load(db, entries.Kind.CONTROL).values()
    ]


def stored_team_orders(db: Connection) -> TeamOrders:
    orders = (each for each in stored_controls(db) if isinstance(each, TeamSet))
    return {(order.pool, order.name): order.team for order in orders if order.team}


def check_stored_teams(db: Connection, settings: Settings) -> None:
    """Raises `InputError` if the stored orders do not fit these settings."""
    check_teams(settings, {})
    try:
        check_teams(settings, stored_team_orders(db))
    except InputError as error:
        advice = "counting what `offerpack team` has set; change that first, under the old settings"
        raise InputError(f"{error}, {advice}") from None


def as_entry(control: Control) -> dict[str, Any]:
    kind = next(name for name, each in _CONTROLS.items() if isinstance(control, each))
    return {"kind": kind, "fields": TypeAdapter(type(control)).dump_python(control, mode="json")}
