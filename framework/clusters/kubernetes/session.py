"""One list of the nodes and pods, and the watches that follow it until either breaks."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from framework.clusters.driver import Call, CallFailedError
from framework.clusters.kubernetes.allocator import Allocator
from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.chores import Chores
from framework.clusters.kubernetes.demand import Demand
from framework.clusters.kubernetes.engine_link import EngineLink
from framework.clusters.kubernetes.launcher import Launcher
from framework.clusters.kubernetes.logs import PodLogs
from framework.clusters.kubernetes.others.scheduler import PodScheduler
from framework.clusters.kubernetes.refusals import Refusals
from framework.clusters.kubernetes.reviews import Reviews
from framework.clusters.kubernetes.settings import KubernetesSettings
from framework.clusters.kubernetes.tasks import Tasks, unknown_task
from placement.actions import Acknowledge, Decline, Fence, Kill, Launch, Reconcile, Revive, Suppress
from placement.events import Event, KillRequested, TasksRefused, TaskUpdated
from placement.model.lifecycle import TaskState
from placement.wire.kubernetes.admission import read_excess
from placement.wire.kubernetes.names import pod_name
from placement.wire.kubernetes.nodes import read_node
from placement.wire.kubernetes.others.catalog import CUSTOM_KINDS, Kind
from placement.wire.kubernetes.placeholders import is_placeholder
from placement.wire.kubernetes.pods import is_ours, pod_key, read_holding, read_task_pod
from placement.wire.kubernetes.selection import Selection
from placement.wire.kubernetes.template import PodTemplate
from placement.wire.mesos.fields import MALFORMED, Json, describe

log = logging.getLogger(__name__)

_NODES, _PODS = "/api/v1/nodes", "/api/v1/pods"
_TICK_SECONDS = 0.2
_GATHER_SECONDS = 0.02  # Many changes to a node then make one offer.
_NEW_KIND_SECONDS = 3
_LAUNCH_WAIT_SECONDS = 1


class Session:
    """Nothing outlives it, so a restart, a broken watch and an expired one are all one case."""

    def __init__(
        self,
        api: Api,
        template: PodTemplate,
        logs: PodLogs,
        settings: KubernetesSettings,
        owner: str,
        stragglers_until: float,
        engine: EngineLink,
    ) -> None:
        """Until `stragglers_until`, a pod that an earlier session asked for may still appear."""
        self._api = api
        self._logs = logs
        self._owner = owner
        self._engine = engine
        self._stragglers_until = stragglers_until
        self._events: list[Event] = []
        self._stirred = asyncio.Event()
        self._end: str | None = None
        self._missing: dict[str, str] = {}
        self._chores = Chores()
        selection = template.selection
        if settings.scheduler_names:  # Each job's own rules then narrow its nodes.
            selection = Selection(settings.node_selector, {"tolerations": [{"operator": "Exists"}]})
        self._allocator = Allocator(selection, settings.ports)
        self._reviews = Reviews(api, template, owner)
        self._refusals = Refusals(self._reviews, self._emit)
        self._launcher = Launcher(
            api,
            template,
            owner,
            self._allocator,
            self._reviews,
            self._refusals,
            self._chores,
            self._emit,
        )
        self._tasks = Tasks(api, logs, self._chores, settings, self._tell)
        self.pod_of = self._tasks.pod_of
        self._demand = Demand(api, template, owner, settings, engine)
        self._others: PodScheduler | None = None
        if settings.scheduler_names:
            rules = template.rules_in(api.namespace)
            self._others = PodScheduler(
                api, settings, self._chores, self._allocator, engine, rules, self._emit
            )

    @property
    def launching(self) -> bool:
        return bool(self._launcher.under_way or (self._others and self._others.binder.unbound))

    async def open(self) -> None:
        """Raises `ApiError`."""
        for kind in Kind if self._others else ():
            if not await self._follow_kind(kind):
                self._chores.start(self._await_kind(kind))
        await self._follow(_NODES, self._note_node)
        await self._follow(_PODS, self._note_pod)
        self._chores.start(self._tick())
        self._chores.start(self._refusals.keep_asking())

    async def run(self, deliver: Callable[[Event], None]) -> str:
        """Returns why it ended."""
        if self._others:
            self._others.resume(self._stragglers_until)
        elif self._engine.attached:  # Their pods are left as they are, for another scheduler.
            for record in self._engine.view().workloads():
                self._emit(KillRequested(record.job.id, "kubernetes.scheduler_names is now empty"))
        self._chores.start(self._demand.keep_showing(self._others))
        while self._end is None:
            self._stirred.clear()
            for event in self._take_events():
                deliver(event)
            await asyncio.sleep(_GATHER_SECONDS)
            await self._stirred.wait()
        return self._end

    def drop(self, reason: str) -> None:
        self._end = self._end or reason
        self._stirred.set()

    async def close(self) -> None:
        await self._chores.close()

    async def send(self, call: Call) -> None:
        self._stirred.set()
        match call:
            case Launch():
                await self._launch(call)
            case Fence():
                await self._fence(call)
            case Decline():
                self._allocator.decline(call.offer_ids, time.monotonic() + call.refuse_seconds)
            case Suppress():
                self._allocator.suppress()
            case Revive():
                self._allocator.revive()
            case Kill() if self._others and call.task_id in self._others.binder:
                self._others.kill(call)
            case Kill():
                await self._kill(call)
            case Acknowledge():
                self._tasks.acknowledge(call.task_id, call.uuid)
            case Reconcile():
                self._reconcile(call.tasks or self._tasks.all())

    async def _launch(self, call: Launch) -> None:
        to_bind = [task for task in call.tasks if task.job.workload]
        call = replace(call, tasks=tuple(task for task in call.tasks if not task.job.workload))
        await self._demand.placeholders.withdraw(task.job for task in call.tasks)
        creating = self._launcher.start(call, lambda task_id: self.pod_of(task_id) is not None)
        if self._others:
            for task in to_bind:
                self._others.binder.take(task, call.agent_id)
        for task in call.tasks:
            self._logs.discard(task.id)
        # Long enough to keep launches to the API server's pace. A slow one must not hold up kills.
        await asyncio.wait([creating], timeout=_LAUNCH_WAIT_SECONDS)

    async def _fence(self, call: Fence) -> None:
        self._allocator.decline(call.offer_ids, 0)
        if creating := self._launcher.under_way.get(call.launch_id):
            await asyncio.wait([creating], timeout=self._api.timeout)
            if call.launch_id in self._launcher.under_way:
                raise CallFailedError("its pods are still being created", outcome_unknown=True)

    async def _kill(self, call: Kill) -> None:
        pod, grace = self.pod_of(call.task_id), math.ceil(call.grace_seconds)
        try:
            if pod and not pod.ending:
                await self._tasks.stop(pod, grace)
            elif call.task_id in self._launcher.unseen:
                await self._api.delete_pod(pod_name(self._owner, call.task_id), grace)
            else:
                self._reconcile([(call.task_id, call.agent_id)])
        except ApiError as error:
            raise CallFailedError(str(error), outcome_unknown=error.outcome_unknown) from None

    def _reconcile(self, tasks: Iterable[tuple[str, str]]) -> None:
        for task_id, node in tasks:
            if self.pod_of(task_id):
                self._tasks.tell_again(task_id)
            elif self._others and task_id in self._others.binder:
                self._others.binder.tell_again(task_id)
            elif task_id in self._launcher.unseen:
                self._tell(TaskUpdated(task_id, TaskState.STAGING, node))
            else:
                self._missing[task_id] = node

    def _take_events(self) -> Iterator[Event]:
        """Updates come first, so that a task has ended before its room is offered."""
        now = time.monotonic()
        if self._missing and now >= self._stragglers_until:
            missing, self._missing = self._missing, {}
            self._events += (unknown_task(*each) for each in missing.items())
        events, self._events = self._events, []
        yield from events
        if self._others:
            yield from self._others.events()
        yield from self._allocator.events(now)

    def _emit(self, event: Event) -> None:
        if isinstance(event, TasksRefused) and read_excess(event.reason):
            self._demand.placeholders.make_way()
        self._events.append(event)
        self._stirred.set()

    def _tell(self, update: TaskUpdated) -> None:
        if update.state is TaskState.DROPPED:  # The kubelet counts something that we do not.
            self._allocator.shun(update.agent_id)
            self._reviews.doubt()
        self._launcher.tell(update)

    def _note_node(self, item: Json, deleted: bool = False) -> None:
        with _passing_over_malformed("node"):
            node = read_node(item)
            for listener in (self._allocator, self._tasks, self._others):
                if listener:
                    listener.set_node(node.host.name, None if deleted else node)
        self._stirred.set()

    def _note_pod(self, item: Json, deleted: bool = False) -> None:
        with _passing_over_malformed("pod"):
            ours = is_ours(item, self._api.namespace, self._owner)
            holding = None if deleted else read_holding(item, ours=ours)
            if is_placeholder(item):
                self._demand.placeholders.note(item, deleted=deleted)
            elif self._others:
                holding = self._others.note_pod(item, holding, deleted=deleted)
            self._allocator.set_holding(pod_key(item), holding)
            if ours:
                pod = read_task_pod(item)
                self._launcher.unseen.discard(pod.task_id)
                self._missing.pop(pod.task_id, None)
                (self._tasks.remove_pod if deleted else self._tasks.set_pod)(pod)
        self._stirred.set()

    def _note_other(self, kind: Kind, item: Json, deleted: bool = False) -> None:
        assert self._others
        with _passing_over_malformed(kind.resource):
            self._others.note(kind, item, deleted=deleted)
        self._stirred.set()

    async def _follow(self, path: str, note: Callable[..., None]) -> None:
        version = await self._api.list(path, note)
        self._chores.start(self._watch(path, version, note))

    async def _follow_kind(self, kind: Kind) -> bool:
        """False if the cluster does not have it."""
        try:
            await self._follow(kind, partial(self._note_other, kind))
        except ApiError as error:
            if kind in CUSTOM_KINDS and error.status == HTTPStatus.NOT_FOUND:
                return False
            raise
        return True

    async def _await_kind(self, kind: Kind) -> None:
        while True:
            await asyncio.sleep(_NEW_KIND_SECONDS)
            with suppress(ApiError):
                if await self._follow_kind(kind):
                    return

    async def _watch(self, path: str, version: str, note: Callable[[Json, bool], None]) -> None:
        cause = "it failed"
        try:
            await self._api.watch(path, version, note)
        except ApiError as error:
            cause = str(error)
        finally:
            self.drop(f"the watch on {path.rpartition('/')[2]} ended: {cause}")

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._tasks.expire(time.monotonic())
            self._allocator.expire(time.monotonic())
            self._reviews.expire(time.monotonic())
            self._refusals.expire(time.monotonic())
            self._stirred.set()


@contextmanager
def _passing_over_malformed(kind: str) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        log.warning("passed over a %s that cannot be read: %s", kind, describe(error))
