"""Our own pods, from their first sighting to their removal, as status updates."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import tenacity

from framework.clusters.kubernetes.api import Api
from framework.clusters.kubernetes.chores import Chores
from framework.clusters.kubernetes.logs import PodLogs
from framework.clusters.kubernetes.meetings import Meetings
from framework.clusters.kubernetes.settings import KubernetesSettings
from placement.events import TaskUpdated
from placement.model.lifecycle import Fault, TaskState
from placement.wire.kubernetes.nodes import Node
from placement.wire.kubernetes.outcomes import DELETED, NODE_REMOVED, Ending, Snag, Trouble
from placement.wire.kubernetes.pods import TaskPod

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 30
_SILENCE_NOTICED_SECONDS = 60  # By then, Kubernetes has marked a dead node as such.
_LOG_TRIES = tenacity.AsyncRetrying(
    retry=tenacity.retry_if_exception_type(ConnectionError),
    stop=tenacity.stop_after_attempt(6),
    wait=tenacity.wait_exponential(max=15),
    reraise=True,
)
_NOBODY_WILL_END_IT = (Snag.NODE_REMOVED, Snag.DELETED, Snag.DELETED_BY_FORCE)


@dataclass(slots=True)
class _Task:
    pod: TaskPod
    start_by: float
    told: TaskState | None = None
    trouble: Trouble | None = None
    due_at: float = math.inf
    """When its trouble has lasted too long, or its end is told again."""
    given_up: bool = False
    ending: Ending | None = None
    acknowledged: bool = False
    deadline_set: bool = False


class Tasks:
    """An end is told until it is acknowledged. Only then does its pod lose our finalizer."""

    def __init__(
        self,
        api: Api,
        logs: PodLogs,
        chores: Chores,
        settings: KubernetesSettings,
        tell: Callable[[TaskUpdated], None],
    ) -> None:
        self._api = api
        self._logs = logs
        self._chores = chores
        self._settings = settings
        self._tell = tell
        self._meetings = Meetings(api, chores)
        self._tasks: dict[str, _Task] = {}
        self._timed: dict[str, _Task] = {}
        self._on_node: dict[str, dict[str, _Task]] = {}
        self._is_silent: dict[str, bool] = {}

    def pod_of(self, task_id: str) -> TaskPod | None:
        task = self._tasks.get(task_id)
        return task.pod._replace(ending=task.ending) if task else None

    def set_node(self, name: str, node: Node | None) -> None:
        before = self._is_silent.pop(name, None)
        if node:
            self._is_silent[name] = node.silent
        if before != self._is_silent.get(name):
            for task in self._on_node.get(name, {}).values():
                self._judge(task)

    def set_pod(self, pod: TaskPod) -> None:
        task = self._tasks.get(pod.task_id)
        before = (task.pod.has_log, task.pod.deleting) if task else None
        if task is None:
            start_by = time.monotonic() + self._settings.start_timeout
            task = self._tasks[pod.task_id] = _Task(pod, start_by)
            self._on_node.setdefault(pod.node, {})[pod.task_id] = task
        task.pod = pod
        if pod.has_log and before != (True, pod.deleting) and not (task.ending or _over(pod)):
            self._chores.start(self._logs.follow(pod))
        self._meetings.note(pod)
        self._judge(task)

    def remove_pod(self, pod: TaskPod) -> None:
        """If its end has not been told, someone has taken our finalizer off."""
        self.set_pod(pod._replace(ending=pod.ending or DELETED, deleting=True, has_log=False))
        del self._tasks[pod.task_id], self._on_node[pod.node][pod.task_id]
        if not self._on_node[pod.node]:
            del self._on_node[pod.node]
        self._timed.pop(pod.task_id, None)
        self._logs.close(pod.task_id)
        self._meetings.forget(pod)

    def expire(self, now: float) -> None:
        for task in [each for each in self._timed.values() if each.due_at <= now]:
            if task.ending:
                self._end(task, task.ending)
            elif task.trouble:
                task.given_up = True
                self._set_timer(task, math.inf)
                self._chores.start(self._give_up(task, task.trouble))

    def all(self) -> list[tuple[str, str]]:
        return [(task_id, task.pod.node) for task_id, task in self._tasks.items()]

    def tell_again(self, task_id: str) -> None:
        task = self._tasks[task_id]
        if task.ending:
            self._tell(_last_update(task.pod, task.ending))
        elif task.told:
            self._tell(TaskUpdated(task_id, task.told, task.pod.node))

    async def stop(self, pod: TaskPod, grace_seconds: int | None) -> None:
        """Raises `ApiError`."""
        if pod.has_log:
            self._chores.start(self._logs.follow(pod._replace(deleting=True)))
            await self._logs.until_followed(pod.task_id)
        await self._api.delete_pod(pod.name, grace_seconds)

    def acknowledge(self, task_id: str, uid: str) -> None:
        task = self._tasks.get(task_id)
        if task and task.ending and task.pod.uid == uid and not task.acknowledged:
            task.acknowledged = True
            self._set_timer(task, math.inf)
            self._chores.start(self._clean_up(task))

    def _judge(self, task: _Task) -> None:
        pod = task.pod
        if task.ending or task.given_up:
            return
        if pod.ending:
            if pod.started and task.told is not TaskState.RUNNING and not pod.deleting:
                self._move(task, TaskState.RUNNING)  # It began and ended between two reports.
            self._end(task, pod.ending)
            return
        silent = self._is_silent.get(pod.node)
        is_kept = pod.outlived and not pod.deleting  # For as long as its outputs take.
        self._watch_trouble(task, None if is_kept else _trouble(pod, silent))
        if silent is not False:
            self._move(task, TaskState.UNREACHABLE)
        elif pod.deleting or is_kept:
            self._move(task, TaskState.KILLING)
        else:
            # A member that still waits for the others is under the engine's deadline for gangs.
            begun = pod.started and (pod.member is None or pod.member.addresses)
            self._move(task, TaskState.RUNNING if begun else TaskState.STAGING)
            self._tighten_deadline(task)

    def _move(self, task: _Task, state: TaskState) -> None:
        if task.told is not state:
            task.told = state
            self._tell(TaskUpdated(task.pod.task_id, state, task.pod.node))

    def _end(self, task: _Task, ending: Ending) -> None:
        task.ending = ending
        self._set_timer(task, time.monotonic() + _REPEAT_SECONDS)
        self._tell(_last_update(task.pod, ending))

    def _watch_trouble(self, task: _Task, trouble: Trouble | None) -> None:
        if trouble is None:
            self._set_timer(task, math.inf)
        elif task.trouble is None or task.trouble.snag is not trouble.snag:
            now = time.monotonic()
            patience = {
                Snag.STARTING: task.start_by - now,
                Snag.UNABLE_TO_START: 0,
                Snag.DELETED: trouble.grace_seconds + _SILENCE_NOTICED_SECONDS,
            }.get(trouble.snag, self._settings.stuck_after)
            self._set_timer(task, now + patience)
        task.trouble = trouble

    def _set_timer(self, task: _Task, at: float) -> None:
        task.due_at = at
        if at < math.inf:
            self._timed[task.pod.task_id] = task
        else:
            self._timed.pop(task.pod.task_id, None)

    def _tighten_deadline(self, task: _Task) -> None:
        """Take the time allowed for starting off the pod's deadline, now that it runs."""
        pod = task.pod
        if pod.deadline and not task.deadline_set:
            task.deadline_set = True
            accepted, started = map(datetime.fromisoformat, pod.deadline[2:])
            seconds = max(int((started - accepted).total_seconds()), 0) + pod.deadline.allowed + 1
            if seconds < pod.deadline.seconds:
                patch = {"spec": {"activeDeadlineSeconds": seconds}}
                call = partial(self._api.patch_pod, pod.name, pod.uid, patch)
                self._chores.start(
                    self._chores.keep_trying(f"set the deadline of {pod.name}", call)
                )

    async def _give_up(self, task: _Task, trouble: Trouble) -> None:
        """Delete first, so that the pod cannot start after its job has been run elsewhere."""
        own = None if task.pod.outlived else task.pod.grace  # Outputs may be on their way.
        grace = 0 if trouble.snag in _NOBODY_WILL_END_IT else own
        await self._chores.keep_trying(
            f"delete {task.pod.name}", partial(self.stop, task.pod, grace)
        )
        if self._tasks.get(task.pod.task_id) is task:
            self._end(task, trouble.ending)
        else:
            self._tell(_last_update(task.pod, trouble.ending))

    async def _clean_up(self, task: _Task) -> None:
        name, uid = task.pod.name, task.pod.uid
        await self._save_log(task)
        await self._meetings.until_told(task.pod)
        await self._chores.keep_trying(f"release {name}", partial(self._api.release_pod, name, uid))
        if task.pod.ending:  # If not, it was given up on, and is being deleted already.
            await self._chores.keep_trying(f"delete {name}", partial(self._api.delete_pod, name, 0))

    async def _save_log(self, task: _Task) -> None:
        try:
            async for attempt in _LOG_TRIES.copy():
                with attempt:
                    async with self._chores.slots:
                        await self._logs.fetch(task.pod._replace(ending=task.ending))
        except ConnectionError as error:
            log.warning("the log of %s could not be kept: %s", task.pod.task_id, error)


def _over(pod: TaskPod) -> bool:
    """Its log will not grow, and stays until we delete the pod."""
    return pod.ending is not None and not pod.deleting


def unknown_task(task_id: str, node: str) -> TaskUpdated:
    return TaskUpdated(
        task_id, TaskState.UNKNOWN, node, message="it has no pod", fault=Fault.CLUSTER
    )


def _trouble(pod: TaskPod, silent: bool | None) -> Trouble | None:
    """`silent` is None if the node does not exist. The engine decides how long silence may last."""
    snag = pod.trouble and pod.trouble.snag
    if snag in (Snag.OUTLIVED, Snag.DELETED_BY_FORCE):
        return pod.trouble
    if silent is None:
        return NODE_REMOVED
    return None if silent else pod.trouble


def _last_update(pod: TaskPod, ending: Ending) -> TaskUpdated:
    state, fault, reason, message, exit_code = ending
    return TaskUpdated(pod.task_id, state, pod.node, pod.uid, reason, message, exit_code, fault)
