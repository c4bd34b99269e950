"""Decides: no I/O, clock, thread or unseeded randomness.

The names below and the modules `events`, `actions`, `plugins` and `settings` are public.
Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from placement.errors import InputError, RefusedError
from placement.model.constraints import Constraint, Group, GroupRule
from placement.model.hosts import Host
from placement.model.jobs import Job, Uri
from placement.model.lifecycle import AttemptState, JobState, TaskState
from placement.model.offers import Offer, Part
from placement.model.records import Attempt, JobRecord
from placement.model.resources import Resources

if TYPE_CHECKING:
    from placement.engine import Engine
    from placement.planning.pack import Packing, pack
    from placement.settings import Settings

__all__ = [
    "Attempt",
    "AttemptState",
    "Constraint",
    "Engine",
    "Group",
    "GroupRule",
    "Host",
    "InputError",
    "Job",
    "JobRecord",
    "JobState",
    "Offer",
    "Packing",
    "Part",
    "RefusedError",
    "Resources",
    "Settings",
    "TaskState",
    "Uri",
    "pack",
]

# Imported on first use, so that clients start without numpy and numba.
_HEAVY = {
    "Engine": "engine",
    "Packing": "planning.pack",
    "Settings": "settings",
    "pack": "planning.pack",
}


def __getattr__(name: str) -> object:
    if name not in _HEAVY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HEAVY[name]}"), name)
