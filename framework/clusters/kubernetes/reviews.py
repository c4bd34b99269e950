"""Asks the API server, by dry runs, whether it would take a task's pod and what it would add."""

import asyncio
import logging
import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from operator import itemgetter

from framework.clusters.kubernetes.api import Api, ApiError
from placement.actions import Task
from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.wire.kubernetes import admission
from placement.wire.kubernetes.admission import Additions, Excess
from placement.wire.kubernetes.names import try_of
from placement.wire.kubernetes.template import TRIAL, PodTemplate
from placement.wire.kubernetes.variables import needs_secret, write_secret

log = logging.getLogger(__name__)

_AT_ONCE = 16
_ADMISSION_STANDS, _REFUSAL_STANDS = 30.0, 0.5
_EXCESS_STANDS = 3600.0

Verdict = Additions | ApiError


def likeness(job: Job) -> Hashable:
    """Equal for jobs whose pods admission is expected to treat alike."""
    return job.user, job.image, job.resources.minus(job.overhead), job.gang, bool(job.outputs)


def _key(task: Task) -> Hashable:
    return try_of(task) if task.job.gang > 1 else (likeness(task.job), needs_secret(task))


def _holds_for_all(verdict: Verdict) -> bool:
    """Of like pods. A quota looks only at sizes, but a policy may object to one job's name."""
    is_refusal = isinstance(verdict, ApiError)
    return not is_refusal or bool(admission.read_excess(admission.read_refusal(str(verdict))))


@dataclass(slots=True)
class _Review:
    verdict: asyncio.Future[Verdict]
    made_at: float

    @property
    def admits(self) -> bool:
        answered = self.verdict.done() and not self.verdict.cancelled()
        return answered and isinstance(self.verdict.result(), Additions)

    def stands(self, now: float) -> bool:
        seconds = _ADMISSION_STANDS if self.admits else _REFUSAL_STANDS
        return not self.verdict.done() or now < self.made_at + seconds


class Reviews:
    """One dry run serves all like pods for a while, so it adds little to a sweep's launch."""

    def __init__(self, api: Api, template: PodTemplate, owner: str) -> None:
        self._api = api
        self._template = template
        self._owner = owner
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._reviews: dict[Hashable, _Review] = {}
        self._excesses: dict[Hashable, tuple[Excess, ApiError, float]] = {}
        """Of gangs. A dry run cannot show that a quota has room for all members."""

    async def judge(self, task: Task) -> Verdict:
        key = _key(task)
        review = self._reviews.get(key)
        if review and review.stands(time.monotonic()):
            if task.job.gang > 1 and review.admits:  # Its first members now use the quota.
                review.made_at = time.monotonic()
            verdict = await asyncio.shield(review.verdict)
            return (
                verdict if task.job.gang > 1 or _holds_for_all(verdict) else await self._ask(task)
            )
        review = self._reviews[key] = _Review(asyncio.Future(), time.monotonic())
        try:
            review.verdict.set_result(await self._ask(task))
        finally:
            review.verdict.cancel()  # Unless it is set.
        review.made_at = time.monotonic()
        return review.verdict.result()

    async def blame(self, job: Job, error: ApiError) -> None:
        """Raises `RefusedError` if the fault is the job's own."""
        refusal = admission.read_refusal(str(error))
        if admission.is_malformed(error.status, refusal):
            # A broken webhook spoils every pod, the trial's too.
            trial = await self.judge(self._template.trial())
            if isinstance(trial, ApiError) and trial.status == error.status:
                return
        elif not admission.is_out_of_range(refusal):
            return
        raise RefusedError(job.id, "its pod was refused", refusal)

    def note_refusal(self, task: Task, error: ApiError) -> None:
        """Of a pod or Secret that was to be created, whatever its dry run said."""
        job = task.job
        self._reviews.pop(_key(task), None)
        if job.gang > 1 and (excess := admission.read_excess(admission.read_refusal(str(error)))):
            self._excesses[likeness(job)] = excess, error, time.monotonic() + _EXCESS_STANDS

    def doubt(self) -> None:
        """Admission may have changed, for a kubelet has turned a pod away."""
        self._reviews.clear()

    def expire(self, now: float) -> None:
        self._reviews = {key: each for key, each in self._reviews.items() if each.stands(now)}
        self._excesses = {key: each for key, each in self._excesses.items() if now < each[2]}

    async def _ask(self, task: Task) -> Verdict:
        template = self._template
        pod, keeper = template.write_pod(task, self._owner, TRIAL, 1), template.keeper
        try:
            async with self._slots:
                await self._check_quota(task.job)
                admitted = await self._api.try_pod(pod)
                if needs_secret(task):
                    secret = write_secret(task, *itemgetter("name", "uid")(admitted["metadata"]))
                    await self._api.create_secret(secret, dryRun="All")
        except ApiError as error:
            refusal = admission.read_refusal(str(error))
            if admission.wants_confinement(refusal) and template.confine(task.job.user):
                log.info("no job runs as root, since the namespace's Pod Security forbids it")
                return await self._ask(task)
            if task.job.outputs:
                template.keeper = template.keeper.most(admission.keeper_for(refusal))
            return error if template.keeper == keeper else await self._ask(task)
        additions = admission.read_additions(pod, admitted)
        known = template.selection.rules.selection
        return additions._replace(selection=tuple(s for s in additions.selection if s not in known))

    async def _check_quota(self, job: Job) -> None:
        if likeness(job) not in self._excesses:
            return
        excess, error, _ = self._excesses[likeness(job)]
        path = f"/api/v1/namespaces/{self._api.namespace}/resourcequotas/{excess.quota}"
        quota = {}
        with suppress(ApiError):  # If it has not gone, the next try finds that out.
            quota = await self._api.read(path)
        if not excess.fits(quota, job.gang):
            self._excesses[likeness(job)] = excess, error, time.monotonic() + _EXCESS_STANDS
            words = f"{error}; it needs room for all {job.gang:,} members"
            raise ApiError(words, HTTPStatus.FORBIDDEN)
