"""Secrets, as they are set and listed."""

from typing import Annotated

from pydantic import Field

from framework.api.schemas.fields import Argument, Reply, RequestBody


class SecretSpec(RequestBody):
    value: Annotated[Argument, Field(min_length=1, max_length=16_000, repr=False)]


class SecretInfo(Reply):
    name: str
    set_at: float
