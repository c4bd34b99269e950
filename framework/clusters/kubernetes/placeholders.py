"""Keeps an unschedulable pod for each member of the submitted jobs that need new nodes."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterable
from http import HTTPStatus

from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.times import timestamp
from placement.model.jobs import Job
from placement.wire.kubernetes import names
from placement.wire.kubernetes.others.writes import UNSCHEDULABLE, path_of, read_wait, write_wait
from placement.wire.kubernetes.placeholders import placeholder_names, write_placeholder
from placement.wire.kubernetes.template import PodTemplate
from placement.wire.mesos.fields import Json

log = logging.getLogger(__name__)

_MOST = 1000
"""More follow as those start. A gang is shown whole, even if it goes past this."""
_AT_ONCE = 16
_REFUSED_SECONDS = 30


class Placeholders:
    """A failed write needs no retry of its own, since the next round finds the same difference."""

    def __init__(self, api: Api, template: PodTemplate, owner: str, scheduler: str) -> None:
        self._api = api
        self._template = template
        self._owner = owner
        self._scheduler = scheduler
        self._pods: dict[str, Json] = {}
        self._shown: dict[str, list[str]] = {}
        """By job, the names that it should have."""
        self._writing = asyncio.Lock()
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._refused_until: dict[str, float] = {}
        """By job."""
        self._away_until = 0.0

    def note(self, pod: Json, *, deleted: bool) -> None:
        metadata = pod["metadata"]
        whose = metadata["namespace"], metadata["labels"].get(names.OWNER_LABEL)
        if whose == (self._api.namespace, self._owner):
            self._pods[metadata["name"]] = pod
            if deleted:
                del self._pods[metadata["name"]]

    async def show(self, jobs: Iterable[Job], pool_attribute: str) -> None:
        """These, and no others."""
        now, count, shown = time.monotonic(), 0, dict[Job, list[str]]()
        self._refused_until = {key: at for key, at in self._refused_until.items() if at > now}
        for job in jobs if now > self._away_until else ():
            if count < _MOST and job.id not in self._refused_until:
                shown[job] = placeholder_names(job, self._owner)
                count += len(shown[job])
        self._shown |= {job.id: members for job, members in shown.items()}
        async with self._writing:
            unwanted = self._pods.keys() - {name for each in shown.values() for name in each}
            writes: list[Awaitable[None]] = [*map(self._delete, unwanted)]
            for job, members in shown.items():
                if job.id in self._shown:
                    writes += self._writes_for(job, members, pool_attribute)
            await asyncio.gather(*writes)
            self._shown = {job.id: self._shown[job.id] for job in shown if job.id in self._shown}

    def make_way(self) -> None:
        """They count against the namespace's quota, which a job that has a node needs more."""
        self._away_until = time.monotonic() + _REFUSED_SECONDS

    async def withdraw(self, jobs: Iterable[Job]) -> None:
        """Before their pods take the new room, or an autoscaler would add as much again."""
        if shown := [job.id for job in jobs if job.id in self._shown]:
            async with self._writing:
                members = [name for job_id in shown for name in self._shown.get(job_id, ())]
                await asyncio.gather(*map(self._delete, members))
                for job_id in shown:
                    self._shown.pop(job_id, None)

    def _writes_for(self, job: Job, members: list[str], pool_key: str) -> list[Awaitable[None]]:
        """They are marked only once all exist, so that a gang is seen whole."""
        if absent := [name for name in members if name not in self._pods]:
            pod = write_placeholder(self._template, job, self._owner, self._scheduler, pool_key)
            return [self._create(job, pod, name) for name in absent]
        pods = (self._pods[name] for name in members)
        return [self._mark(job, pod) for pod in pods if read_wait(pod)[0] != UNSCHEDULABLE]

    async def _create(self, job: Job, pod: Json, name: str) -> None:
        named = pod | {"metadata": pod["metadata"] | {"name": name}}
        error = await self._write("POST", self._api.pods, named)
        if error and error.status != HTTPStatus.CONFLICT and job.id not in self._refused_until:
            self._refused_until[job.id] = time.monotonic() + _REFUSED_SECONDS
            log.warning("job %s cannot be shown to the autoscaler: %s", job.id, error)

    async def _mark(self, job: Job, pod: Json) -> None:
        message = f"It stands for job {job.id}, which waits for a node."
        patch = write_wait(pod, UNSCHEDULABLE, message, timestamp())
        await self._write("PATCH", f"{path_of(pod)}/status", patch)

    async def _delete(self, name: str) -> None:
        await self._write("DELETE", f"{self._api.pods}/{name}", {})

    async def _write(self, method: str, path: str, body: Json) -> ApiError | None:
        try:
            async with self._slots:
                await self._api.call(method, path, body)
        except ApiError as error:
            return error
        return None
