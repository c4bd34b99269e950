"""Deletes someone else's pod, and first says why where its controller and its owner look."""

import math
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.chores import Chores
from framework.clusters.kubernetes.others.notices import Notices
from framework.clusters.kubernetes.times import timestamp
from placement.actions import Kill
from placement.explain.view import EngineView
from placement.model.records import Stop, StopCause, job_id_of
from placement.wire.kubernetes.others.catalog import Catalog
from placement.wire.kubernetes.others.jobs import has_deadline_within
from placement.wire.kubernetes.others.writes import path_of, write_disruption
from placement.wire.mesos.fields import Json

_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)
"""The last two mean that another pod has its name now."""


class Evictions:
    def __init__(
        self,
        api: Api,
        chores: Chores,
        catalog: Catalog,
        notices: Callable[[], Notices],
        view: Callable[[], EngineView],
    ) -> None:
        self._api = api
        self._chores = chores
        self._catalog = catalog
        self._notices = notices
        self._view = view
        self._under_way: set[str] = set()

    def stop(self, kill: Kill, pod: Json) -> None:
        record = self._view().record(job_id_of(kill.task_id))
        attempts = record.latest if record else ()
        stop = next((each.stop for each in attempts if each.task_id == kill.task_id), None)
        if not (record and stop) or "deletionTimestamp" in pod["metadata"]:
            return
        limit = record.job.max_runtime or math.inf
        if stop.cause is StopCause.LIMIT and has_deadline_within(pod, limit, self._catalog):
            return  # The cluster ends it, and leaves its log to be read.
        self.delete(pod, stop, math.ceil(kill.grace_seconds))

    def delete(self, pod: Json, stop: Stop | None = None, grace_seconds: int | None = None) -> None:
        if pod["metadata"]["uid"] not in self._under_way:
            self._under_way.add(pod["metadata"]["uid"])
            self._chores.start(self._delete(pod, stop, grace_seconds))

    async def _delete(self, pod: Json, stop: Stop | None, grace_seconds: int | None) -> None:
        path, uid = path_of(pod), pod["metadata"]["uid"]
        reason, message = "Killed", stop.reason if stop else "its job was killed"
        if stop and stop.cause not in (StopCause.USER, StopCause.LIMIT):
            reason, message = "Preempted", self._account_of(stop)
            marking = write_disruption(pod, f"offerpack: {message}", timestamp())
            mark = partial(self._call, "PATCH", f"{path}/status", marking)
            await self._chores.keep_trying(f"mark {path} as preempted", mark)
        options = {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_seconds}
        await self._chores.keep_trying(
            f"delete {path}", partial(self._call, "DELETE", path, options)
        )
        self._notices().record(pod, reason, f"{reason} by offerpack: {message}")
        self._under_way.discard(uid)

    def _account_of(self, stop: Stop) -> str:
        if not stop.for_job:
            return stop.reason
        claimant = self._view().record(stop.for_job)
        name = f" ({claimant.job.name})" if claimant and claimant.job.name else ""
        return f"for job {stop.for_job}{name} of {stop.for_user}; {stop.reason}"

    async def _call(self, method: str, path: str, body: Json) -> None:
        try:
            await self._api.call(method, path, body)
        except ApiError as error:
            if error.status not in _GONE:
                raise
