"""Creates the pods of a launch, and finds out for certain which of them exist."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

import tenacity

from framework.clusters.driver import CallFailedError
from framework.clusters.kubernetes.allocator import Allocator
from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.chores import Chores
from framework.clusters.kubernetes.refusals import Refusals
from framework.clusters.kubernetes.reviews import Reviews
from placement.actions import Launch, Task
from placement.errors import RefusedError
from placement.events import Event, LaunchFailed, TaskUpdated
from placement.model.jobs import Job
from placement.model.lifecycle import Fault, TaskState
from placement.model.offers import port_numbers
from placement.model.resources import total
from placement.wire.kubernetes.admission import as_admitted, read_refusal
from placement.wire.kubernetes.names import pod_name
from placement.wire.kubernetes.pods import Holding
from placement.wire.kubernetes.quantities import with_a_pod
from placement.wire.kubernetes.template import PodTemplate
from placement.wire.kubernetes.variables import needs_secret, write_secret
from placement.wire.mesos.fields import Json

AT_ONCE = 64
"""Creations. An API server and its etcd spend less on each when they get many together."""
_CREATION_TRIES = tenacity.AsyncRetrying(
    stop=tenacity.stop_after_attempt(3),
    wait=tenacity.wait_exponential(0.2, exp_base=5),
    reraise=True,
)


class Launcher:
    """The engine takes any update for a launch's success, so they wait behind a `LaunchFailed`."""

    def __init__(
        self,
        api: Api,
        template: PodTemplate,
        owner: str,
        allocator: Allocator,
        reviews: Reviews,
        refusals: Refusals,
        chores: Chores,
        emit: Callable[[Event], None],
    ) -> None:
        self._api = api
        self._template = template
        self._owner = owner
        self._allocator = allocator
        self._reviews = reviews
        self._refusals = refusals
        self._chores = chores
        self._emit = emit
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._waiting_updates: dict[str, list[TaskUpdated]] = {}
        self.under_way: dict[int, asyncio.Task[None]] = {}
        self.unseen: set[str] = set()
        """Tasks whose pods exist or are being created, and which the watch has yet to show."""

    def tell(self, update: TaskUpdated) -> None:
        if update.task_id in self._waiting_updates:
            self._waiting_updates[update.task_id].append(update)
        else:
            self._emit(update)

    def start(self, launch: Launch, has_pod: Callable[[str], bool]) -> asyncio.Task[None]:
        """Raises `CallFailedError` if nothing was done. Any other outcome is told as events."""
        left = self._allocator.accept(launch.agent_id, launch.offer_ids)
        if left is None:
            raise CallFailedError("an offer is no longer valid", outcome_unknown=False)
        booked, refused = [], {}
        for task in launch.tasks:
            self._waiting_updates[task.id] = []
            asked = total(part.resources for part in task.parts)
            need = with_a_pod(asked)
            if not left.covers(asked):
                self.tell(_invalid(task, launch, "it needs more than was offered"))
            elif not left.covers(need):
                refused[task.id] = "its node has as many pods as it may"
            elif has_pod(task.id):
                refused[task.id] = "a pod from before a restored backup still has its name"
            else:
                left = left.minus(need)
                self._book(
                    task, Holding(launch.agent_id, need, port_numbers(task.parts), ours=True)
                )
                booked.append(task)
        self.under_way[launch.id] = self._chores.start(self._finish(launch, booked, refused))
        return self.under_way[launch.id]

    async def _finish(self, launch: Launch, booked: list[Task], refused: dict[str, str]) -> None:
        await asyncio.gather(*(self._create(task, launch) for task in booked))
        del self.under_way[launch.id]
        if refused:
            self._emit(LaunchFailed(launch.id, next(iter(refused.values())), False, tuple(refused)))
        for task in launch.tasks:
            updates = self._waiting_updates.pop(task.id)
            if task.id in self.unseen:
                updates = [TaskUpdated(task.id, TaskState.STAGING, launch.agent_id)]
            for update in updates:
                self._emit(update)

    async def _create(self, task: Task, launch: Launch) -> None:
        try:
            self._template.admit(task.job)  # It may have been taken under other settings.
            if not (refusal := await self._try_to_create(task, launch)):
                return
            if isinstance(refusal, ApiError):
                await self._reviews.blame(task.job, refusal)
                self._refusals.refuse(task, read_refusal(str(refusal)))
            else:
                self._refusals.refuse(task, "the cluster adds to its pod", instead=refusal)
        except RefusedError as error:
            self.tell(_invalid(task, launch, f"{error.field}: {error.reason}"))
        self._book(task, None)

    async def _try_to_create(self, task: Task, launch: Launch) -> ApiError | Job | None:
        """Returns why not: a refusal, or the job as it should have been placed."""
        verdict = await self._reviews.judge(task)
        if isinstance(verdict, ApiError):
            return verdict
        if (admitted := as_admitted(task.job, verdict)) != task.job:
            return admitted
        pod = self._template.write_pod(task, self._owner, launch.agent_id, launch.grace_seconds)
        try:
            uid = await self._post(task, pod)
        except ApiError as error:
            self._reviews.note_refusal(task, error)
            # A dry run differs only in its node.
            if not isinstance(await self._reviews.judge(task), ApiError):
                self._allocator.shun(launch.agent_id)
            return error
        if needs_secret(task):
            self._chores.start(self._give_variables(task, uid))
        return None

    async def _give_variables(self, task: Task, uid: str | None) -> None:
        """After the pod, which owns them, so that none is ever left behind. The kubelet waits."""
        name = pod_name(self._owner, task.id)

        async def look_and_give() -> None:
            for pod in await self._find(name):
                await self._api.create_secret(write_secret(task, name, pod["metadata"]["uid"]))

        if uid:  # At once, since a kubelet that misses it looks again only seconds later.
            try:
                await self._api.create_secret(write_secret(task, name, uid))
                return
            except ApiError as error:
                self._reviews.note_refusal(task, error)
        await self._chores.keep_trying(f"create the Secret of {name}", look_and_give)

    async def _post(self, task: Task, pod: Json) -> str | None:
        """Returns its uid, if the answer came.

        Raises `ApiError` only if the pod does not exist, and no try can still create it.
        """
        in_doubt = False

        def may_pass(error: BaseException) -> bool:
            nonlocal in_doubt
            if not isinstance(error, ApiError) or error.reason == "AlreadyExists":
                return False
            in_doubt |= error.outcome_unknown
            # Creations that race for a quota's counter meet with a conflict.
            return error.outcome_unknown or error.status == HTTPStatus.CONFLICT

        try:
            async for attempt in _CREATION_TRIES.copy(retry=tenacity.retry_if_exception(may_pass)):
                with attempt:
                    async with self._slots:
                        return str((await self._api.create_pod(pod))["metadata"]["uid"])
        except ApiError as error:
            if error.reason != "AlreadyExists" and not (in_doubt and await self._appears(task)):
                raise
        return None

    async def _find(self, name: str) -> list[Json]:
        found: list[Json] = []
        await self._api.list(self._api.pods, found.append, fieldSelector=f"metadata.name={name}")
        return found

    async def _appears(self, task: Task) -> bool:
        name, found = pod_name(self._owner, task.id), list[Json]()

        async def look() -> None:
            found.extend(await self._find(name))

        if task.id in self.unseen:
            await asyncio.sleep(self._api.timeout)
            await self._chores.keep_trying(f"tell whether {name} was created", look)
        return bool(found) or task.id not in self.unseen

    def _book(self, task: Task, holding: Holding | None) -> None:
        """Before the pod is created, since the watch can show it before the answer comes."""
        self._allocator.set_holding((self._api.namespace, pod_name(self._owner, task.id)), holding)
        if holding:
            self.unseen.add(task.id)
        else:
            self.unseen.discard(task.id)


def _invalid(task: Task, launch: Launch, message: str) -> TaskUpdated:
    return TaskUpdated(
        task.id, TaskState.ERROR, launch.agent_id, message=message, fault=Fault.INVALID
    )
