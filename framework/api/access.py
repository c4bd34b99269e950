"""Who is calling, and what they may do. The API, Cook's API and the dashboard all ask here."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query
from starlette.requests import HTTPConnection

from framework.api.errors import ForbiddenError
from framework.api.schemas.fields import UserName
from framework.api.schemas.jobs import JobInfo
from framework.service.errors import UnavailableError
from framework.service.service import Service
from framework.settings import ServiceSettings
from placement.model.jobs import Job
from placement.model.records import JobRecord

_log = logging.getLogger("offerpack.changes")


@dataclass(frozen=True, slots=True)
class Caller:
    user: str
    """The owner of the jobs that they submit. The operator chooses it in HTTP Basic."""
    operator: bool

    @property
    def kill_reason(self) -> str:
        return "killed by the operator" if self.operator else f"killed by {self.user}"

    def may_act_as(self, user: str) -> bool:
        return self.operator or user == self.user

    def require_owner(self, records: Iterable[JobRecord]) -> None:
        for record in records:
            if not self.may_act_as(record.job.user):
                raise ForbiddenError(
                    f"job {record.job.id} belongs to {record.job.user}, and you are {self.user}"
                )


@dataclass(frozen=True, slots=True)
class Context:
    """What a route works with."""

    service: Service
    settings: ServiceSettings
    caller: Caller

    def log_change(self, what: str) -> None:
        """Every route that changes something says what, once it is done: "paused pool gpu"."""
        user = self.caller.user
        who = f"the operator (as {user})" if self.caller.operator else user
        _log.info("%s %s", who, what, extra={"user": user})

    def shown(self, records: Iterable[JobRecord]) -> list[JobInfo]:
        """The jobs, without command, environment and URIs unless they are the caller's."""
        jobs = [JobInfo.of(each, private=self.caller.may_act_as(each.job.user)) for each in records]
        with suppress(UnavailableError):  # While the engine is being restored.
            borrowing = self.service.view.borrowing(job.id for job in jobs)
            for job in jobs:
                job.borrowed = job.id in borrowing
        return jobs

    def require_may_run(self, jobs: Iterable[Job]) -> None:
        caller, cluster = self.caller, self.service.cluster
        if caller.operator:
            return
        if reason := cluster.forbids(caller.user):
            raise ForbiddenError(reason)
        for job in jobs:
            if job.user != caller.user:
                raise ForbiddenError(f"only the operator may run a job as {job.user}")
            if job.image and cluster.forbids_images:
                raise ForbiddenError(f"job {job.id}: image: {cluster.forbids_images}")


async def _context(request: HTTPConnection) -> Context:
    service: Service = request.app.state.service
    return Context(service, service.own_settings, request.state.caller)


SignedIn = Annotated[Context, Depends(_context)]


async def _operator(context: SignedIn) -> Context:
    if not context.caller.operator:
        raise ForbiddenError("this needs the operator's token")
    return context


AsOperator = Annotated[Context, Depends(_operator)]


async def _owner(
    context: SignedIn,
    user: Annotated[UserName | None, Query(description="By default the caller")] = None,
) -> str:
    if user and not context.caller.may_act_as(user):
        raise ForbiddenError(f"you are {context.caller.user}, and may not act for {user}")
    return user or context.caller.user


Owner = Annotated[str, Depends(_owner)]
"""Of the secrets or uploads that a request is about."""
