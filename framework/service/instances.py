"""Tells a task of a job that came through Cook's API which instance it is, as Cook does."""

from dataclasses import replace

from framework.store.codec import instance_id
from placement.actions import Launch, Task
from placement.explain.view import EngineView

COOK_ANNOTATION = "cook"


def with_instance_variables(launch: Launch, view: EngineView) -> Launch:
    if not any(task.job.annotations for task in launch.tasks):
        return launch
    return replace(launch, tasks=tuple(_told(task, view) for task in launch.tasks))


def _told(task: Task, view: EngineView) -> Task:
    if COOK_ANNOTATION not in dict(task.job.annotations):
        return task
    record = view.record(task.job.id)
    earlier = sum(attempt.task_id != task.id for attempt in record.attempts) if record else 0
    variables = ("COOK_INSTANCE_UUID", instance_id(task.id)), ("COOK_INSTANCE_NUM", str(earlier))
    return task._replace(env=task.env + variables)
