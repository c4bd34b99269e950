"""Runs tasks, and repeats each one's latest status until it is acknowledged, as an agent does."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from framework.clusters.embedded.accounts import find_account
from framework.clusters.embedded.tasks import LocalTask, Status, find_tasks
from framework.clusters.settings import EmbeddedSettings
from placement.actions import Task
from placement.events import TaskUpdated
from placement.model.lifecycle import Fault, TaskState
from placement.model.offers import Part

AGENT_ID = "embedded"
NO_IMAGES = "the embedded host cannot run container images; serve with --master or --kubernetes"

_REDELIVERY_SECONDS = 5
_MAX_NAME_BYTES = 255


@dataclass(slots=True)
class _Entry:
    task: LocalTask
    latest: TaskUpdated | None = None
    due: float = math.inf
    """When `latest` is sent next. Never, once it is acknowledged."""
    ended: bool = False


class Agent:
    def __init__(self, root: Path, settings: EmbeddedSettings) -> None:
        self._root = root
        self._settings = settings
        self._entries = {task.id: _Entry(task) for task in find_tasks(root)}

    @property
    def used(self) -> Iterable[Part]:
        return (entry.task.held for entry in self._entries.values() if not entry.ended)

    def launch(self, task: Task, grace_seconds: float) -> TaskUpdated | None:
        """An update comes back only if the task did not start."""
        if fault := self._fault(task):
            return invalid(task.id, fault)
        account = None
        if self._settings.run_as_owner and not (account := find_account(task.job.user)):
            return invalid(task.id, f"{task.job.user} has no account on this machine")
        local = LocalTask(self._root, task.id)
        try:
            grace_seconds = task.job.grace_or(grace_seconds)
            local.start(task, grace_seconds, self._settings.failover_timeout, account)
        except OSError as error:
            local.forget()
            message = f"cannot start it: {error.strerror}"
            return TaskUpdated(
                task.id, TaskState.DROPPED, AGENT_ID, message=message, fault=Fault.CLUSTER
            )
        self._entries[task.id] = _Entry(local)
        return None

    def kill(self, task_id: str, grace_seconds: float) -> list[TaskUpdated]:
        if entry := self._entries.get(task_id):
            entry.task.kill(grace_seconds)
            return []
        return self.reconcile([task_id])

    def acknowledge(self, task_id: str, uuid: str) -> None:
        entry = self._entries.get(task_id)
        if entry and entry.latest and entry.latest.uuid == uuid:
            entry.due = math.inf
            if entry.ended:
                self._entries.pop(task_id).task.forget()

    def reconcile(self, task_ids: list[str]) -> list[TaskUpdated]:
        """No ids at all asks about every task."""
        return [self._status(task_id) for task_id in task_ids or self._entries]

    def updates(self, now: float) -> list[TaskUpdated]:
        """What has changed since the last call, and what is due again."""
        updates = []
        for entry in self._entries.values():
            if not entry.ended:
                updates += self._poll(entry, now)
            if entry.latest and entry.due <= now:
                updates.append(entry.latest)
                entry.due = now + _REDELIVERY_SECONDS
        return updates

    def _poll(self, entry: _Entry, now: float) -> list[TaskUpdated]:
        task = entry.task
        entry.ended = not task.is_alive()
        updates = []
        if entry.latest is None and task.has_started:
            updates.append(_update(task.id, Status(TaskState.RUNNING, "")))
        if entry.ended:
            updates.append(_update(task.id, task.ending()))
        if updates:
            entry.latest, entry.due = updates[-1], now + _REDELIVERY_SECONDS
        return updates

    def _status(self, task_id: str) -> TaskUpdated:
        entry = self._entries.get(task_id)
        if entry and entry.latest and entry.ended:
            return entry.latest
        if entry is None:
            state = TaskState.UNKNOWN
        else:
            state = TaskState.RUNNING if entry.latest else TaskState.STAGING
        return TaskUpdated(
            task_id, state, AGENT_ID, reason="REASON_RECONCILIATION", fault=Fault.CLUSTER
        )

    def _fault(self, task: Task) -> str | None:
        name = task.id
        plain = name.isprintable() and "/" not in name and name not in ("", ".", "..")
        if not plain or len(name.encode()) > _MAX_NAME_BYTES:
            return "its id cannot be the name of a folder"
        if name in self._entries:
            return "its id is in use"
        if task.job.image:
            return NO_IMAGES
        return None


def invalid(task_id: str, why: str) -> TaskUpdated:
    return TaskUpdated(
        task_id, TaskState.ERROR, AGENT_ID, None, "REASON_TASK_INVALID", why, None, Fault.INVALID
    )


def _update(task_id: str, status: Status) -> TaskUpdated:
    """A task is in each state once, so the state names the update, across restarts too."""
    state, message, exit_code, fault = status
    return TaskUpdated(task_id, state, AGENT_ID, state.value, "", message, exit_code, fault)
