"""Placement rules of your own. Name the class under `plugins` in the settings.

Plugins run inside the engine, so they must be quick and must not block.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Set
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.jobs import Job
from placement.model.resources import NOTHING, Resources

ENTRY_POINTS = "offerpack.plugins"


class ChangeKind(StrEnum):
    HOST_ADDED = "host added"
    """Or its cordon was lifted."""
    HOST_CHANGED = "host changed"
    """Its attributes, size or maintenance."""
    HOST_REMOVED = "host removed"
    LARGER_OFFER = "larger offer"
    TASK_STARTED = "task started"
    TASK_ENDED = "task ended"
    QUOTA_CHANGED = "quota changed"


@dataclass(frozen=True, slots=True)
class Change:
    """Something that may make a parked job placeable."""

    kind: ChangeKind
    host: Host | None = None
    job: Job | None = None
    """The job whose task started or ended."""
    offered: Resources = NOTHING


class Hint:
    """Says which changes could lift a refusal. Without one, any change is taken to."""

    wakes_on: ClassVar[frozenset[ChangeKind]] = frozenset(ChangeKind)

    def hint(self, job: Job, change: Change) -> bool:
        """Could this change make a job that we refused placeable? If in doubt, say yes."""
        return True


class _Plugin(ABC):  # noqa: B024
    def applies_to(self, job: Job) -> bool:
        """Asked once for each job. Jobs that no plugin applies to keep their full speed."""
        return True


class ConstraintPlugin(_Plugin, Hint):
    @abstractmethod
    def refuse(self, job: Job, host: Host) -> str | None:
        """Why the job may not run on the host, or None if it may."""


class FitnessPlugin(_Plugin):
    weight: ClassVar[float] = 1.0

    @abstractmethod
    def score(self, job: Job, host: Host) -> float:
        """From 0 to 1. Times `weight`, it is added to the built-in fitness."""


Plugin = ConstraintPlugin | FitnessPlugin


def load_plugins(names: Iterable[str]) -> tuple[Plugin, ...]:
    return tuple(_load(name) for name in names)


def _load(name: str) -> Plugin:
    from importlib.metadata import EntryPoint, entry_points  # Slow to import, and seldom needed.

    if re.fullmatch(r"[\w.]+:[\w.]+", name):
        source = EntryPoint(name, name, ENTRY_POINTS)
    elif found := entry_points(group=ENTRY_POINTS, name=name):
        source = found[name]
    else:
        raise InputError(
            f"plugins: {name} is neither module:Class nor an entry point in {ENTRY_POINTS}"
        )
    try:
        plugin = source.load()()
    except (Exception, SystemExit) as error:
        raise InputError(f"plugins: cannot load {name}: {type(error).__name__}: {error}") from error
    if not isinstance(plugin, Plugin):
        raise InputError(f"plugins: {name} is neither a ConstraintPlugin nor a FitnessPlugin")
    if isinstance(plugin, ConstraintPlugin):
        if not isinstance(plugin.wakes_on, Set) or not plugin.wakes_on <= {*ChangeKind}:
            raise InputError(f"plugins: {name}: wakes_on must be a set of ChangeKind")
    elif not isinstance(plugin.weight, int | float) or not math.isfinite(plugin.weight):
        raise InputError(f"plugins: {name}: weight must be a finite number")
    return plugin
