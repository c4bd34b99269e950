"""A typed client for the HTTP API. It imports neither the server nor numpy."""

from framework.api.schemas.requests import (
    ConstraintSpec,
    GroupSpec,
    JobSpec,
    QuotaSpec,
    ShareSpec,
    UriSpec,
)
from framework.api.schemas.teams import GuaranteeSpec, TeamSpec
from framework.client.calls import JobFailedError
from framework.client.client import Client
from framework.client.connection import ApiError, UnreachableError
from framework.client.executor import Executor

__all__ = [
    "ApiError",
    "Client",
    "ConstraintSpec",
    "Executor",
    "GroupSpec",
    "GuaranteeSpec",
    "JobFailedError",
    "JobSpec",
    "QuotaSpec",
    "ShareSpec",
    "TeamSpec",
    "UnreachableError",
    "UriSpec",
]
