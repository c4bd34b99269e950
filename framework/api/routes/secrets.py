"""Secrets, whose values go in and never come out."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from framework.api.access import SignedIn
from framework.api.errors import ForbiddenError
from framework.api.schemas.fields import UserName, VariableName
from framework.api.schemas.secrets import SecretInfo, SecretSpec

router = APIRouter(tags=["secrets"])


async def _owner(
    context: SignedIn,
    user: Annotated[UserName | None, Query(description="By default the caller")] = None,
) -> str:
    if user and not context.caller.may_act_as(user):
        raise ForbiddenError(f"you are {context.caller.user}, and these secrets are {user}'s")
    return user or context.caller.user


_Owner = Annotated[str, Depends(_owner)]


@router.get("/secrets")
async def list_secrets(owner: _Owner, context: SignedIn) -> list[SecretInfo]:
    names = await context.service.secrets.names(owner)
    return [SecretInfo(name=name, set_at=set_at) for name, set_at in names.items()]


@router.put("/secrets/{name}", status_code=204)
async def set_secret(
    name: VariableName, body: SecretSpec, owner: _Owner, context: SignedIn
) -> None:
    """Attempts that start from now on get this value."""
    await context.service.secrets.set(owner, name, body.value)
    context.log_change(f"set secret {name} of {owner}")


@router.delete("/secrets/{name}", status_code=204)
async def delete_secret(name: VariableName, owner: _Owner, context: SignedIn) -> None:
    await context.service.secrets.delete(owner, name)
    context.log_change(f"deleted secret {name} of {owner}")
