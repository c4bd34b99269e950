"""Tells each pod's owner why it waits and when it should start, where `kubectl describe` looks."""

import asyncio
import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Set
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple

from framework.clusters.kubernetes.api import Api, ApiError
from framework.clusters.kubernetes.others.intake import Intake, uids_of
from framework.clusters.kubernetes.times import timestamp
from placement.explain.view import EngineView
from placement.model.phrases import sentence
from placement.model.units import DAY
from placement.wire.kubernetes.others.jobs import waits_for_a_node
from placement.wire.kubernetes.others.writes import (
    QUEUED,
    UNSCHEDULABLE,
    path_of,
    read_wait,
    write_event,
    write_wait,
)
from placement.wire.mesos.fields import Json

log = logging.getLogger(__name__)

_AT_ONCE = 8
_MOST_EVENTS = 50_000
_ASKING_SECONDS = 0.05
"""Of each round. Explaining holds up the engine, so in a long queue jobs take turns."""
_FURTHEST_START = 300 * DAY
"""The date has no year."""
_NUMBERS = re.compile(r"\S*\d\S*( (s|min|h|d)\b)?\s*")


class _Wait(NamedTuple):
    message: str
    gist: str
    """The reason without its figures, which change all the time."""
    start: float | None


class Notices:
    def __init__(self, api: Api, intake: Intake, view: Callable[[], EngineView]) -> None:
        self._api = api
        self._intake = intake
        self._view = view
        self._waits: dict[str, _Wait | None] = {}
        """By job, the longest unexplained first."""
        self._events: deque[tuple[str, Json]] = deque(maxlen=_MOST_EVENTS)
        self._complaint = ""

    def scheduled(self, pod: Json, node: str) -> None:
        name = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
        self.record(pod, "Scheduled", f"Successfully assigned {name} to {node}")

    def record(self, pod: Json, reason: str, note: str) -> None:
        self._events.append(write_event(pod, reason, note, timestamp()))

    async def publish(self, wanting_nodes: Set[str], busy: Callable[[], bool]) -> None:
        """It stops while Bindings wait for the API server. The next round finds what is left."""
        writes = self._writes(wanting_nodes)

        async def work() -> None:
            while not busy() and (write := next(writes, None)):
                await self._write(*write)

        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))

    def explain(self) -> None:
        """One round. A job is explained once it has waited through a whole one."""
        view = self._view()
        waiting = dict.fromkeys(
            job_id
            for job_id in self._intake.jobs
            if (record := view.record(job_id)) and record.live_attempt is None
        )
        waits = self._waits = {key: each for key, each in self._waits.items() if key in waiting}
        until = time.monotonic() + _ASKING_SECONDS
        for job_id in sorted(waits, key=lambda key: waits[key] is not None):
            if time.monotonic() > until:
                break
            waits[job_id] = self._wait_of(job_id, waits.pop(job_id))
        waits |= {job_id: None for job_id in waiting if job_id not in waits}

    def _wait_of(self, job_id: str, last: _Wait | None) -> _Wait | None:
        now = time.time()
        why = self._view().why(job_id, now)
        if why is None:
            return last
        start, gist = why.estimate and why.estimate.start, _NUMBERS.sub("", why.summary)
        if last and last.gist == gist and not _has_moved(last.start, start, now):
            return last
        outlook = ""
        if start and start < now + _FURTHEST_START:
            when = f"{datetime.fromtimestamp(start, UTC):%H:%M UTC on %-d %B}"
            outlook = f" It should start at about {when}."
        return _Wait(f"{why.summary}{outlook} (offerpack why {job_id})", gist, start)

    def _writes(self, wanting_nodes: Set[str]) -> Iterator[tuple[str, str, Json]]:
        """Each is worked out when its turn comes, from the pod as it is then."""
        waits = [(uid, QUEUED, sentence(f"I{why[1:]}")) for uid, why in self._intake.held.items()]
        for job_id, wait in self._waits.items():
            reason = UNSCHEDULABLE if job_id in wanting_nodes else QUEUED
            job = self._intake.jobs.get(job_id)
            if job:
                waits += ((uid, reason, wait.message if wait else "") for uid in uids_of(job))
        for uid, reason, message in waits:
            pod = self._intake.pods.get(uid)
            if pod is None or not waits_for_a_node(pod):
                continue
            shown, said = read_wait(pod)
            # Until it is explained, only an autoscaler needs to hear of it.
            if (shown, said) != (reason, message or said) and (
                message or UNSCHEDULABLE in (shown, reason)
            ):
                patch = write_wait(pod, reason, message or said, timestamp())
                if message and message != said:
                    self.record(pod, "FailedScheduling", message)
                yield "PATCH", f"{path_of(pod)}/status", patch
        for _ in range(len(self._events)):
            yield "POST", *self._events.popleft()

    async def _write(self, method: str, path: str, body: Json) -> None:
        try:
            await self._api.call(method, path, body)
        except ApiError as error:
            overtaken = error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
            if not overtaken and self._complaint != str(error.status):
                self._complaint = str(error.status)
                log.warning("cannot tell a pod's owner of its state: %s", error)


def _has_moved(old: float | None, new: float | None, now: float) -> bool:
    """By over two minutes, and a quarter of the wait."""
    if old is None or new is None:
        return old != new
    return abs(new - old) > max(120, (old - now) / 4)
