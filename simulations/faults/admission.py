"""A cluster that refuses tasks for a while, as Kubernetes's policies and quotas do."""

from collections.abc import Callable
from dataclasses import replace
from random import Random

from placement.actions import Launch, Task
from placement.events import Event, RefusalsLifted, TasksRefused
from placement.model.constraints import Constraint
from placement.model.jobs import Job
from simulations.cluster.clock import Clock
from simulations.faults.plan import STORM_SECONDS

_LONGEST_SPELL = 60
_GATHER_SECONDS = 1
_ADDED = Constraint.parse("hostname~h*")
"""Every host meets it, so that no job is left without one."""


class Admission:
    def __init__(self, clock: Clock, random: Random, tell: Callable[[Event], None]) -> None:
        self._clock = clock
        self._random = random
        self._tell = tell
        self._refuses: Callable[[Task], bool] = lambda task: False
        self._adds = False
        self._until = 0.0
        self._gathering: dict[str, list[Task]] = {}

    def begin_spell(self) -> None:
        """It refuses all, one user's, or some members of each gang; or it adds to what it takes."""
        random = self._random
        self._adds = random.random() < 0.25
        self._refuses = random.choice(
            (
                lambda task: True,
                lambda task: task.job.user == "ann",
                lambda task: task.member > 0 or random.random() < 0.5,
            )
        )
        self._until = min(self._clock.now + random.uniform(0, _LONGEST_SPELL), STORM_SECONDS)

    def admit(self, launch: Launch) -> Launch:
        """The launch without the tasks that it refuses."""
        if self._clock.now >= self._until:
            return launch
        admitted = []
        for task in launch.tasks:
            if _ADDED not in task.job.constraints if self._adds else self._refuses(task):
                self._refuse(task)
            else:
                admitted.append(task)
        return replace(launch, tasks=tuple(admitted))

    def end_session(self) -> None:
        self._gathering.clear()

    def _refuse(self, task: Task) -> None:
        """As a driver does, it waits a moment for the rest of a gang."""
        self._gathering.setdefault(task.job.id, []).append(task)
        delay = _GATHER_SECONDS if task.job.gang > 1 else 0
        self._clock.at(self._clock.now + delay, self._tell_refused, task.job)

    def _tell_refused(self, job: Job) -> None:
        if not (task_ids := tuple(task.id for task in self._gathering.pop(job.id, ()))):
            return
        if self._adds:
            admitted = job._replace(constraints=(*job.constraints, _ADDED))
            self._tell(TasksRefused(task_ids, "the cluster adds to it", admitted))
        else:
            self._tell(TasksRefused(task_ids, "it is not allowed just now"))
            lift_at = max(self._until, self._clock.now)
            self._clock.at(lift_at, self._tell, RefusalsLifted((job.id,)))
