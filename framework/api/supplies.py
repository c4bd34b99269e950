"""Checks, at submission, that what a job's tasks are to be given is there to give."""

from collections.abc import Sequence

from framework.api.access import Context
from framework.api.errors import passing_failures
from placement.errors import RefusedError
from placement.model.jobs import Job
from placement.model.units import format_duration


async def require_supplies(context: Context, jobs: Sequence[Job]) -> None:
    service, longest = context.service, context.settings.limits.grace
    for job in jobs:
        if job.grace_or(0) > longest:
            reason = f"it may be at most {format_duration(longest)}, by limits.grace"
            raise RefusedError(job.id, "grace", reason)
    for job in {(job.user, job.secrets): job for job in jobs if job.secrets}.values():
        for name in sorted({*job.secrets} - (await service.secrets.names(job.user)).keys()):
            reason = f"{job.user} has no secret {name}; give it with `offerpack secret set {name}`"
            raise RefusedError(job.id, "secrets", reason)
    for job in {(job.user, job.upload): job for job in jobs if job.upload}.values():
        with passing_failures():
            if not await service.depot.has_upload(job.user, job.upload):
                raise RefusedError(job.id, "upload", f"{job.user} has not uploaded it")
