"""Binds the pods of a launch, follows them as tasks, and deletes those that must stop."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http import HTTPStatus

from framework.clusters.kubernetes.allocator import Allocator
from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.chores import Chores
from framework.clusters.kubernetes.launcher import AT_ONCE
from framework.clusters.kubernetes.others.intake import Intake
from framework.clusters.kubernetes.others.notices import Notices
from framework.clusters.kubernetes.others.survey import Survey
from framework.clusters.kubernetes.others.volumes import Volumes
from placement.actions import Task
from placement.events import Event, KillRequested, RefusalsLifted, TasksRefused, TaskUpdated
from placement.model.jobs import Job
from placement.model.lifecycle import Fault, TaskState
from placement.model.records import JobRecord
from placement.wire.kubernetes.nodes import Node
from placement.wire.kubernetes.others.catalog import HeldError
from placement.wire.kubernetes.others.endings import disruption_of, read_ending
from placement.wire.kubernetes.others.jobs import waits_for_a_node
from placement.wire.kubernetes.others.writes import path_of, write_binding
from placement.wire.kubernetes.outcomes import Ending, has_ended
from placement.wire.kubernetes.pods import Holding
from placement.wire.mesos.fields import Json

_RETRY_SECONDS = 0.5
_REFUSED_SECONDS = 5
_BOOKED = ""
"""No namespace. A booking stands beside its pod, which holds nothing until it is bound."""


@dataclass(slots=True, eq=False)
class _Member:
    task_id: str
    job: Job
    uid: str
    node: str
    bound: bool = False
    sent: bool = False
    """Its Binding may take effect at any moment."""
    on_bound: Callable[[Json], None] | None = None
    """What stops it, if it was killed meanwhile."""
    leaving: bool = False


class Binder:
    """A task runs from the moment when its pod is bound. A gang is bound only once all is ready."""

    def __init__(
        self,
        api: Api,
        chores: Chores,
        allocator: Allocator,
        intake: Intake,
        volumes: Volumes,
        notices: Notices,
        tell: Callable[[Event], None],
    ) -> None:
        self._api = api
        self._chores = chores
        self._allocator = allocator
        self._intake = intake
        self._volumes = volumes
        self._notices = notices
        self._tell = tell
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._tasks: dict[str, _Member] = {}
        self._by_uid: dict[str, _Member] = {}
        self._gathering: dict[str, dict[_Member, None]] = {}
        self._reporting: set[str] = set()
        """The nodes whose kubelets are heard from."""
        self.unbound: set[_Member] = set()

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._tasks

    def is_busy(self) -> bool:
        return self._slots.locked()

    def take(self, task: Task, node: str) -> None:
        """Each host has a launch of its own, so a gang's members come one by one."""
        member = self._add(task.id, task.job, task.member, node)
        self._book(member, task.member)
        self._tell(TaskUpdated(task.id, TaskState.STAGING, node))
        gathered = self._gathering.setdefault(task.job.id, {})
        gathered[member] = None
        if len(gathered) == task.job.gang:
            self._chores.start(self._bind_all([*self._gathering.pop(task.job.id)]))

    def resume(self, record: JobRecord, survey: Survey, stragglers_until: float) -> None:
        """Pick up a job that an earlier session launched, before any room is offered."""
        assert record.job.workload
        members, pods = [], record.job.workload.pods
        for attempt in (each for each in record.latest if each.live):
            member = self._add(attempt.task_id, record.job, attempt.member, attempt.agent_id)
            members.append(member)
            pod = self._intake.pods.get(member.uid)
            if pod is None and attempt.started_at is not None:
                member.bound, gone = True, "its pod was removed while no server watched"
                self._end(member, Ending(TaskState.KILLED, Fault.EVICTED, "", gone))
            elif pod is None:
                self._fail([member], "its pod was deleted")
            elif not waits_for_a_node(pod):
                self.note(pod, deleted=False)
            elif not self._allocator.has_room(member.node, record.job.size_of(attempt.member)):
                self._fail([member], "its room was taken while no server watched")
            elif refusal := pods[attempt.member].rules.refusal(survey.nodes[member.node]):
                self._fail([member], f"its node now {refusal}")
            else:
                self._book(member, attempt.member)
                member.sent = True
        if not self.unbound.isdisjoint(members):
            self._chores.start(self._finish(record, members, stragglers_until))

    def note(self, pod: Json, *, deleted: bool) -> None:
        member = self._by_uid.get(pod["metadata"]["uid"])
        if member is None or (waits_for_a_node(pod) and not deleted):
            return
        if pod["spec"].get("nodeName") != member.node:
            self._fail([member], "its pod was deleted, or bound by someone else")
            return
        if not member.bound:
            member.bound = True
            self._unbook(member)
            self.tell_again(member.task_id)
            if member.on_bound:
                member.on_bound(pod)
        leaving = deleted or "deletionTimestamp" in pod["metadata"]
        if leaving and not (member.leaving or disruption_of(pod) or has_ended(pod)):
            self._tell(KillRequested(member.job.id, "its pod was deleted", member.task_id))
        member.leaving = leaving
        # On a dead node nobody confirms its end, and its successor may need its part of a quota.
        if deleted or has_ended(pod) or (leaving and member.node not in self._reporting):
            self._end(member, read_ending(pod))

    def set_node(self, name: str, node: Node | None) -> None:
        if node and not node.silent:
            self._reporting.add(name)
        elif name in self._reporting:
            self._reporting.remove(name)
            for member in [each for each in self._tasks.values() if each.node == name]:
                if member.leaving:
                    self.note(self._intake.pods[member.uid], deleted=False)

    def tell_again(self, task_id: str) -> None:
        member = self._tasks[task_id]
        state = TaskState.RUNNING if member.bound else TaskState.STAGING
        self._tell(TaskUpdated(task_id, state, member.node))

    def kill(self, task_id: str, stop: Callable[[Json], None]) -> None:
        """A pod that has not been bound is left as it is, and waits again."""
        member = self._tasks[task_id]
        if member.bound:
            stop(self._intake.pods[member.uid])
        elif member.sent:
            member.on_bound = stop
        else:
            self._fail([member], "it was stopped before it was bound")

    async def _finish(self, record: JobRecord, members: list[_Member], until: float) -> None:
        """A gang that is partly bound is completed. Any other job is placed afresh."""
        ended = [each.started_at is not None for each in record.latest if not each.live]
        while not any(ended + [each.bound for each in members]):
            if time.monotonic() >= until:
                self._fail(members, "the server stopped before it was bound")
                return
            await asyncio.sleep(_RETRY_SECONDS)
        whole = all(ended + [each.bound or each in self.unbound for each in members])
        if whole and not any(each.stop for each in record.latest):
            await asyncio.gather(*map(self._bind, members))
        else:
            await asyncio.sleep(until - time.monotonic())
            self._fail(members, "its gang cannot be completed")

    async def _bind_all(self, members: list[_Member]) -> None:
        def stands() -> bool:
            return all(each in self.unbound for each in members)

        pods = [self._intake.pods.get(each.uid) for each in members]
        try:
            if not all(pod and waits_for_a_node(pod) for pod in pods):
                raise HeldError("a pod was deleted, or bound by someone else")
            places = [(pod, each.node) for pod, each in zip(pods, members, strict=True) if pod]
            await self._volumes.provide(places, stands)
            if len(members) > 1:  # Admission may refuse one member, and then none is bound.
                await asyncio.gather(*(self._post(*each, "", dryRun="All") for each in places))
        except HeldError as error:
            self._fail(members, str(error))
        except ApiError as error:
            await self._refuse(members, f"its Binding was refused: {error}")
        if stands():
            for member in members:
                member.sent = True
            await asyncio.gather(*map(self._bind, members))
        else:
            self._fail(members, "another member was stopped before it was bound")

    async def _bind(self, member: _Member) -> None:
        """Only the watch says that it is bound. A conflict may be with our own earlier try."""
        give_up_at, refusal = math.inf, ""
        while member in self.unbound and time.monotonic() < give_up_at:
            pod = self._intake.pods[member.uid]
            try:
                await self._post(pod, member.node, member.job.id)
                self._notices.scheduled(pod, member.node)
                return
            except ApiError as error:
                refusal = f"its Binding was refused: {error}"
                if error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                    give_up_at = min(give_up_at, time.monotonic() + self._api.timeout)
                elif 0 < error.status < HTTPStatus.TOO_MANY_REQUESTS:
                    break
            await asyncio.sleep(_RETRY_SECONDS)
        if member in self.unbound:
            await self._refuse([member], refusal)

    async def _refuse(self, members: list[_Member], reason: str) -> None:
        """If that is the whole job, it waits outside the queue for a while, with no attempt."""
        job = members[0].job
        if len(members) < job.gang or not self.unbound.issuperset(members):
            self._fail(members, reason)
            return
        for member in members:
            self._forget(member)
        self._tell(TasksRefused(tuple(each.task_id for each in members), reason))
        await asyncio.sleep(_REFUSED_SECONDS)
        self._tell(RefusalsLifted((job.id,)))

    async def _post(self, pod: Json, node: str, job_id: str, **query: str) -> None:
        async with self._slots:
            binding = write_binding(pod, node, job_id)
            query["fieldValidation"] = "Ignore"  # That spares the API server a stricter parse.
            await self._api.call("POST", f"{path_of(pod)}/binding", binding, **query)

    def _add(self, task_id: str, job: Job, rank: int, node: str) -> _Member:
        assert job.workload
        member = _Member(task_id, job, job.workload.pods[rank].uid, node)
        self._tasks[task_id] = self._by_uid[member.uid] = member
        self.unbound.add(member)
        return member

    def _book(self, member: _Member, rank: int) -> None:
        holding = Holding(member.node, member.job.size_of(rank), ours=True)
        self._allocator.set_holding((_BOOKED, member.uid), holding)

    def _unbook(self, member: _Member) -> None:
        self.unbound.discard(member)
        self._allocator.set_holding((_BOOKED, member.uid), None)

    def _fail(self, members: Iterable[_Member], reason: str) -> None:
        for member in [each for each in members if each in self.unbound]:
            self._end(member, Ending(TaskState.DROPPED, Fault.CLUSTER, "", reason))

    def _end(self, member: _Member, ending: Ending) -> None:
        self._forget(member)
        state, fault, reason, message, exit_code = ending
        self._tell(
            TaskUpdated(member.task_id, state, member.node, None, reason, message, exit_code, fault)
        )

    def _forget(self, member: _Member) -> None:
        self._unbook(member)
        del self._tasks[member.task_id], self._by_uid[member.uid]
        gathered = self._gathering.get(member.job.id, {})
        gathered.pop(member, None)
        if not gathered:
            self._gathering.pop(member.job.id, None)
        self._intake.reconsider_job(member.job.id)
