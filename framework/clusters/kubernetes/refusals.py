"""Jobs whose pods were refused: tells the engine so, and tells it when they may try again."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice

from framework.clusters.kubernetes.api import ApiError
from framework.clusters.kubernetes.reviews import Reviews, likeness
from placement.actions import Task
from placement.events import Event, RefusalsLifted, TasksRefused
from placement.model.jobs import Job
from placement.wire.kubernetes.names import try_of

_GATHER_SECONDS = 1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.6, 5.0
_LONGEST_WAIT = 3600
"""Then all of a line try again, for its sample may be the only one left to refuse, or be killed."""
_FIGURES = re.compile(r"\d+")


@dataclass(slots=True)
class _Line:
    """Like jobs that were refused in like words, oldest first. One dry run speaks for all."""

    sample: Task
    moved_at: float = field(default_factory=time.monotonic)
    jobs: dict[str, None] = field(default_factory=dict)
    pace: int = 1
    """How many go at once. It doubles until one comes back, since a quota may have little room."""


@dataclass(slots=True)
class _Gathering:
    tasks: list[Task]
    reason: str
    instead: Job | None
    due_at: float = math.inf


class Refusals:
    def __init__(self, reviews: Reviews, emit: Callable[[Event], None]) -> None:
        self._reviews = reviews
        self._emit = emit
        self._lines: dict[Hashable, _Line] = {}
        self._gathering: dict[str, _Gathering] = {}
        self._pause = _FIRST_PAUSE

    def refuse(self, task: Task, reason: str, instead: Job | None = None) -> None:
        """A gang's members come one by one. Refused together, they leave no attempt behind."""
        key = try_of(task)
        refused = self._gathering.setdefault(key, _Gathering([], reason, instead))
        refused.tasks.append(task)
        refused.due_at = time.monotonic() + _GATHER_SECONDS
        if len(refused.tasks) == task.job.gang:
            self._tell(self._gathering.pop(key))

    def expire(self, now: float) -> None:
        for key in [key for key, each in self._gathering.items() if each.due_at <= now]:
            self._tell(self._gathering.pop(key))

    async def keep_asking(self) -> None:
        while True:
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE) if self._lines else _FIRST_PAUSE
            for key, line in list(self._lines.items()):
                if time.monotonic() > line.moved_at + _LONGEST_WAIT:
                    self._lift(key, line, len(line.jobs))
                elif not isinstance(await self._reviews.judge(line.sample), ApiError):
                    self._lift(key, line, line.pace)

    def _tell(self, refused: _Gathering) -> None:
        sample = refused.tasks[0]
        ids = tuple(task.id for task in refused.tasks)
        self._emit(TasksRefused(ids, refused.reason, refused.instead))
        if not refused.instead:
            key = likeness(sample.job), _FIGURES.sub("", refused.reason)
            line = self._lines.setdefault(key, _Line(sample))
            line.sample, line.jobs[sample.job.id] = sample, None
            line.pace = max(line.pace - 1, 1)

    def _lift(self, key: Hashable, line: _Line, count: int) -> None:
        lifted = tuple(islice(line.jobs, count))
        for job_id in lifted:
            del line.jobs[job_id]
        line.pace, line.moved_at = 2 * line.pace, time.monotonic()
        self._pause = _FIRST_PAUSE
        self._emit(RefusalsLifted(lifted))
        # To the back, so that each user's line has its turn at going first.
        del self._lines[key]
        if line.jobs:
            self._lines[key] = line
